"""How far a target's lists moved from its baseline's, request by request, and for whom they moved most."""

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy import stats

from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.loading.frames import Records
from recstress.analyze.statistics import shards
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.statistics.tally import Ratio
from recstress.records.folder import requests_to

_MOST_ITEMS = 2_000_000  # in the lists that are compared
_FEWEST_USERS, _NAMED = 5, 10
_STRAYS = 0.001  # a fallback may hold a few items that the index lacks
_CHANCE = 1e-4


class Group(Struct, frozen=True):
    """Users whose lists are no nearer to their baseline's than to anyone's, while other users' lists are near."""

    users: int
    share: float  # of all known users
    overlap: float
    others_overlap: float
    pattern: str | None  # what their ids have in common
    examples: list[str]
    hits: list[int] | None  # on their requests: the baseline's, and the target's


class Movement(Struct, frozen=True):
    pairs: int
    overlap: float  # the mean share of a list that is in the baseline's list for the same request
    interval: Interval
    identical: float
    group: Group | None


def movement(baseline: Records, other: Records) -> Movement | None:
    """None unless both were sent the same requests."""
    columns = [
        "seq",
        "row",
        "signature",
        "due_s",
    ]
    if baseline.score and other.score:
        columns.append("credited")
    ours, theirs = (
        each.scored.listed.requests[columns].rename(columns={"credited": "hits"}) for each in (other, baseline)
    )
    pairs = ours.merge(theirs, on="seq", suffixes=("", "_before"))
    lists, before = other.evidence.lists, baseline.evidence.lists
    rows, rows_before = pairs["row"].to_numpy(), pairs["row_before"].to_numpy()
    same = (lists.users[rows] == before.users[rows_before]) & (
        lists.current_items[rows] == before.current_items[rows_before]
    )
    if pairs.empty or not same.all():
        return None
    # By user, so that each one who is kept has all their requests.
    step = 1 + int(lists.lengths[rows].sum()) // _MOST_ITEMS
    pairs = pairs.assign(user=lists.users[rows])[
        (lists.users[rows] | (pairs["seq"].to_numpy("u8") * (lists.users[rows] == NO_KEY))) % step == 0
    ]
    if pairs.empty:
        return None
    rows, rows_before = pairs["row"].to_numpy(), pairs["row_before"].to_numpy()
    pairs["overlap"] = lists.overlaps(rows, before, rows_before)
    unrelated = lists.overlaps(rows, before, np.random.default_rng(0).permutation(rows_before)).mean()
    mean = Ratio(other.block_at(pairs["due_s"]), pairs["overlap"])
    identical = float((pairs["signature"] == pairs["signature_before"]).mean())
    return Movement(
        len(pairs), mean.value, mean.interval, identical, _group(pairs[pairs["user"] != NO_KEY], unrelated, other)
    )


def _group(pairs: pd.DataFrame, unrelated: float, records: Records) -> Group | None:
    users = pairs.groupby("user", sort=False).agg(overlap=("overlap", "mean"), row=("row", "first"))
    typical = users["overlap"].median()
    if not typical - unrelated >= 0.25:
        return None
    kept = ((users["overlap"] - unrelated) / (typical - unrelated)).to_numpy()
    apart = kept < 0.25
    if apart.sum() < _FEWEST_USERS:
        return None
    ids = records.source.table(["user"], requests_to(records.target))["user"].take(users["row"].to_numpy()).to_pylist()
    pattern, members = _shard(ids, apart)
    # A retrain moves some users far too, but then it moves more of them half as far.
    if not pattern and apart.sum() < 2 * ((kept >= 0.25) & (kept < 0.6)).sum():
        return None
    theirs = pairs[pairs["user"].isin(users.index[members])]
    return Group(
        users=int(members.sum()),
        share=float(members.mean()),
        overlap=float(users["overlap"][members].mean()),
        others_overlap=float(users["overlap"][~members].mean()),
        pattern=pattern,
        examples=[ids[place] for place in np.flatnonzero(members & apart)[:_NAMED]],
        hits=[int(theirs["hits_before"].sum()), int(theirs["hits"].sum())] if "hits" in pairs else None,
    )


def _shard(ids: list[str], apart: np.ndarray) -> tuple[str | None, np.ndarray]:
    """The remainder that most of these users' numbers leave, if it is beyond chance; and all the users who leave it."""
    known, numbers = shards.numbered(ids)
    if not apart[known].any():
        return None, apart

    def likeliest(count: int) -> tuple[float, str, np.ndarray]:
        remainder, inside = int(np.bincount(numbers[apart[known]] % count).argmax()), np.zeros(len(ids), bool)
        inside[known] = numbers % count == remainder
        chance = stats.hypergeom.logsf((inside & apart).sum() - 1, len(ids), apart.sum(), inside.sum())
        return float(chance), shards.name(count, remainder), inside

    chance, pattern, inside = min(map(likeliest, shards.COUNTS), key=lambda shard: shard[0])
    if chance > np.log(_CHANCE / shards.SEARCHED) or (inside & apart).sum() < 0.5 * max(apart.sum(), inside.sum()):
        return None, apart
    return pattern, inside


def newer_than_offered(baseline: Records, other: Records) -> float | None:
    """The share of the baseline's items that came out after all that the target offers, as with a stale index."""
    before, after = (each.evidence for each in (baseline, other))
    if before.foreign or after.foreign or not len(before.lists.items) or not len(after.lists.items):
        return None
    weights = after.lists.times_offered()
    newest = np.quantile(after.item_added_ms, 1 - _STRAYS, weights=weights, method="inverted_cdf")
    return float(np.average(before.item_added_ms > newest, weights=before.lists.times_offered()))
