"""How far a target's lists moved from its baseline's, request by request, and for whom they moved most."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy import stats

from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.lists.reference import Marks, Pairs
from recstress.analyze.loading.frames import Records
from recstress.analyze.statistics import id_shards
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.statistics.tally import Ratio
from recstress.records.folder import requests_to

_MOST_ITEMS = 2_000_000  # in the lists that are compared
_FEWEST_USERS = 5
_NAMED = 10  # users
_STRAYS = 0.001  # a fallback may hold a few items that the index lacks
_CHANCE = 1e-4
_LEAST_PERSONAL = 0.25  # by which a typical user's lists overlap their own baseline's more than anyone's
# Of that margin, what a user has kept whose lists moved all the way, or half as far.
_MOVED_FAR = 0.25
_MOVED_HALFWAY = 0.6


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


class _Shard(NamedTuple):
    name: str
    members: Marks  # by user
    log_chance: float  # of so many of the moved users being in it


def movement(baseline: Records, other: Records) -> Movement | None:
    """None unless both were sent the same requests."""
    requests = _answered_by_both(baseline, other)
    if requests is None:
        return None
    requests = _of_some_users(requests, other)
    if requests.empty:
        return None
    requests["overlap"] = _against_baseline(requests, baseline, other).overlap()
    mismatched = requests.assign(row_before=np.random.default_rng(0).permutation(requests["row_before"].to_numpy()))
    unrelated = _against_baseline(mismatched, baseline, other).overlap().mean()
    overlap = Ratio(other.stretch_at(requests["due_s"]), requests["overlap"])
    return Movement(
        pairs=len(requests),
        overlap=overlap.value,
        interval=overlap.interval,
        identical=float((requests["signature"] == requests["signature_before"]).mean()),
        group=_group(requests[requests["user"] != NO_KEY], unrelated, other),
    )


def _answered_by_both(baseline: Records, other: Records) -> pd.DataFrame | None:
    """The requests for which both gave a list, with the `user` of each. The baseline's columns end in `_before`."""
    columns = ["seq", "row", "signature", "due_s"]
    if baseline.score and other.score:
        columns.append("credited")
    requests = other.scored.listed.requests[columns].merge(
        baseline.scored.listed.requests[columns], on="seq", suffixes=("", "_before")
    )
    lists, rows = other.evidence.lists, requests["row"].to_numpy()
    lists_before, rows_before = baseline.evidence.lists, requests["row_before"].to_numpy()
    same_users = np.array_equal(lists.users[rows], lists_before.users[rows_before])
    same_items = np.array_equal(lists.current_items[rows], lists_before.current_items[rows_before])
    if requests.empty or not same_users or not same_items:
        return None
    return requests.assign(user=lists.users[rows])


def _of_some_users(requests: pd.DataFrame, records: Records) -> pd.DataFrame:
    """So few that their lists can be compared. Each known user who is kept has all their requests."""
    items = int(records.evidence.lists.lengths[requests["row"].to_numpy()].sum())
    step = 1 + items // _MOST_ITEMS
    users = requests["user"].to_numpy()
    drawn_by = np.where(users == NO_KEY, requests["seq"].to_numpy(np.uint64), users)
    return requests.iloc[np.flatnonzero(drawn_by % step == 0)].copy()


def _against_baseline(requests: pd.DataFrame, baseline: Records, other: Records) -> Pairs:
    """The target's list for each request, with the baseline's as the reference."""
    return Pairs(
        lists=other.evidence.lists.packed(requests["row"].to_numpy()),
        references=baseline.evidence.lists.packed(requests["row_before"].to_numpy()),
    )


def _group(requests: pd.DataFrame, unrelated: float, records: Records) -> Group | None:
    """`unrelated` is the overlap of a list with the baseline's list for any other request."""
    users = requests.groupby("user", sort=False).agg(overlap=("overlap", "mean"), row=("row", "first"))
    margin = users["overlap"].median() - unrelated
    if users.empty or margin < _LEAST_PERSONAL:
        return None
    kept = ((users["overlap"] - unrelated) / margin).to_numpy()
    moved_far = kept < _MOVED_FAR
    if moved_far.sum() < _FEWEST_USERS:
        return None
    all_ids = records.source.table(["user"], requests_to(records.target))["user"]
    ids = all_ids.take(users["row"].to_numpy()).to_pylist()
    shard = _shard_of(ids, moved_far)
    # A retrain moves some users far too, but then it moves more of them half as far.
    moved_halfway = ~moved_far & (kept < _MOVED_HALFWAY)
    if not shard and moved_far.sum() < 2 * moved_halfway.sum():
        return None

    members = shard.members if shard else moved_far
    hits = None
    if "credited" in requests:
        theirs = requests[requests["user"].isin(users.index[members])]
        hits = [int(theirs["credited_before"].sum()), int(theirs["credited"].sum())]
    return Group(
        users=int(members.sum()),
        share=float(members.mean()),
        overlap=float(users["overlap"][members].mean()),
        others_overlap=float(users["overlap"][~members].mean()),
        pattern=shard.name if shard else None,
        examples=[ids[place] for place in np.flatnonzero(members & moved_far)[:_NAMED]],
        hits=hits,
    )


def _shard_of(ids: list[str], moved: Marks) -> _Shard | None:
    """The remainder that most of the moved users' numbers leave, if it is beyond chance."""
    numbered, numbers = id_shards.numbered(ids)
    if not moved[numbered].any():
        return None

    def likeliest(count: int) -> _Shard:
        remainder = int(np.bincount(numbers[moved[numbered]] % count).argmax())
        members = np.zeros(len(ids), bool)
        members[numbered] = numbers % count == remainder
        log_chance = stats.hypergeom.logsf((members & moved).sum() - 1, len(ids), moved.sum(), members.sum())
        return _Shard(id_shards.name(count, remainder), members, float(log_chance))

    shard = min(map(likeliest, id_shards.COUNTS), key=lambda each: each.log_chance)
    could_be_chance = shard.log_chance > np.log(_CHANCE / id_shards.SEARCHED)
    fits_badly = (shard.members & moved).sum() < 0.5 * max(moved.sum(), shard.members.sum())
    return None if could_be_chance or fits_badly else shard


def newer_than_offered(baseline: Records, other: Records) -> float | None:
    """The share of the baseline's items that came out after all that the target offers, as with a stale index."""
    before, after = baseline.evidence, other.evidence
    if before.foreign or after.foreign or not len(before.lists.items) or not len(after.lists.items):
        return None
    weights = after.lists.times_offered()
    newest = np.quantile(after.item_added_ms, 1 - _STRAYS, weights=weights, method="inverted_cdf")
    return float(np.average(before.item_added_ms > newest, weights=before.lists.times_offered()))
