"""Whether part of the catalogue is gone: items that the baseline ranks high, and that the candidate does not offer.

An exploring slot shows any item now and then. So an item counts as offered only if both sides give it to the same
asker, or the candidate gives it about as often. A retrain drops some items too, but it takes up as many others.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze.comparing.changes import Change, Changes, Kind, net_share
from recstress.analyze.comparing.differences import Difference
from recstress.analyze.comparing.paired_lists import PairedLists
from recstress.analyze.lists.keys import keys_of, pair_keys, places_in
from recstress.analyze.lists.reference import Marks
from recstress.analyze.loading.frames import Records
from recstress.records.own_columns import titles_of

_STRAYS = 0.05  # of the lists that have an item on one side, those that may have it on the other too
_EXPLORED = 0.5  # as often as one side offers an item, the other may offer it to other askers
_OVER_THE_REVERSE = 1.5  # times the share of the items that were taken up, which is added to the margin
_SURELY = 3  # standard errors
_SURELY_NEW = 2.5
_NEW_MARGIN = 1 / 3  # of the margin, since few slots go to the newest items
_CHANCE = 1e-4
_TURNOVER = 0.15  # of the newest items, that a retrain may drop if it drops fewer than so many of the others
_NAMED = 3


class _Offers(NamedTuple):
    """An entry for each slot of one side's lists."""

    request: np.ndarray  # its place in the sample
    key: np.ndarray
    best: Marks  # it is in the first half of its list
    added_ms: np.ndarray

    @classmethod
    def of(cls, records: Records, rows: np.ndarray) -> "_Offers":
        lists = records.evidence.lists
        slots = lists.slots(rows)
        best = slots.position < lists.lengths[rows][slots.owner] / 2
        return cls(slots.owner, lists.items[slots.codes], best, records.evidence.item_added_ms[slots.codes])

    @property
    def of_each_request(self) -> np.ndarray:
        return pair_keys(self.request.astype(np.uint64), self.key)


def _is_gone(offered: pd.Series, by_the_other: pd.Series, by_both: pd.Series) -> pd.Series:
    return (offered > 0) & (by_both <= _STRAYS * offered) & (by_the_other <= _EXPLORED * offered)


def _by_chance(found: Difference, slots_lost: pd.Series, errors: float) -> float:
    """The difference that a retrain could give. Items come and go whole, so that is a toss of a coin for each.

    `slots_lost` is by item, and is below 0 for one that was taken up. A few popular items must not decide alone.
    """
    weights = np.sign(slots_lost) * np.sqrt(slots_lost.abs())
    found_errors = weights.sum() / max(float(np.linalg.norm(weights)), 1)
    return float(found.difference * errors / max(found_errors, 1))


def _counts(before: _Offers, after: _Offers, requests: Marks) -> pd.DataFrame:
    """By item, how often each side offers it for these requests, and how often both do."""
    in_both = np.isin(before.of_each_request, after.of_each_request)
    sides = [
        pd.DataFrame({"before": True, "best_before": before.best, "both": in_both}),
        pd.DataFrame({"after": True, "best_after": after.best}),
    ]
    sums = []
    for slots, offers in zip(sides, (before, after), strict=True):
        sums.append(slots.mul(requests[offers.request], axis=0).groupby(offers.key).sum())
    return pd.concat(sums, axis=1).fillna(0)


class LostItems:
    def __init__(self, sample: PairedLists, ordinary: Marks) -> None:
        """A list that became common or short lacks its items for that reason. Only the others are `ordinary`."""
        self._sample = sample
        self._before = _Offers.of(sample.baseline, sample.rows_before)
        self._after = _Offers.of(sample.other, sample.rows)
        self._ordinary = ordinary
        self._items = items = _counts(self._before, self._after, ordinary)
        self._gone = _is_gone(items["before"], items["after"], items["both"]) & (items["best_before"] > 0)
        self._taken_up = _is_gone(items["after"], items["before"], items["both"])
        self._newest = self._newest_gone()

    @property
    def marks(self) -> dict[str, Marks]:
        """By kind, the requests for which the baseline's list has such an item."""
        chosen = {Kind.LOST_ITEMS: self._gone, Kind.LOST_NEW_ITEMS: self._newest}
        return {kind: self._slots_with(items, self._before) > 0 for kind, items in chosen.items()}

    def changes(self, margin: float) -> Changes:
        changes: Changes = {Kind.LOST_ITEMS: self._of_any_age(margin)}
        if self._newest.any():
            changes[Kind.LOST_NEW_ITEMS] = self._of_the_newest(margin * _NEW_MARGIN)
        return changes

    def _slots_with(self, chosen: pd.Series, offers: _Offers, only_best: bool = False) -> np.ndarray:
        """For each request, how many slots of that side's list hold one of these items."""
        held = chosen.to_numpy()[places_in(self._items.index.to_numpy(), offers.key)] & self._ordinary[offers.request]
        if only_best:
            held &= offers.best
        return np.bincount(offers.request, held, len(self._sample.requests))

    def _of_any_age(self, margin: float) -> Change:
        best_slots = np.bincount(self._before.request, self._before.best)
        gone = self._slots_with(self._gone, self._before, only_best=True) / best_slots
        taken_up = self._slots_with(self._taken_up, self._after, only_best=True)
        taken_up = taken_up / np.bincount(self._after.request, self._after.best)
        found = net_share(self._sample.stretches, taken_up, gone, best_slots)
        weights = self._items["best_before"] * self._gone - self._items["best_after"] * self._taken_up
        margin = max(margin + _OVER_THE_REVERSE * found.baseline, _by_chance(found, weights, _SURELY))
        examples = self._names(self._gone) if found.difference > margin else []
        return Change(found, margin, lost=int(self._gone.sum()), examples=examples)

    def _newest_gone(self) -> pd.Series:
        """The items that came out after some time, if they are gone as a whole, as from a stale index."""
        keys = np.concatenate([self._before.key, self._after.key])
        added_ms = pd.Series(np.concatenate([self._before.added_ms, self._after.added_ms])).groupby(keys).max()
        added_ms = added_ms.reindex(self._items.index)
        since = self._items.groupby(added_ms).sum().sort_index(ascending=False).cumsum()
        since = since[np.isfinite(since.index)].iloc[:-1]  # the oldest are not new, and may be all that there are
        gone = since[_is_gone(since["before"], since["after"], since["both"])]
        if gone.empty or self._sample.baseline.evidence.foreign or self._sample.other.evidence.foreign:
            return pd.Series(False, self._items.index)
        return added_ms.ge(float((gone["before"] - gone["after"]).idxmax()))

    def _of_the_newest(self, margin: float) -> Change:
        slots = np.bincount(self._before.request)
        before = self._slots_with(self._newest, self._before) / slots
        after = self._slots_with(self._newest, self._after) / slots
        found = net_share(self._sample.stretches, after, before, slots)
        newest = self._items[self._newest]
        lost = self._newest & (self._items["before"] > self._items["after"])
        # Where few older items are gone, a few of the newest in a row are already beyond chance.
        older_gone = self._gone[~self._newest & (self._items["best_before"] > 0)]
        is_steady = older_gone.sum() < _TURNOVER * len(older_gone)
        if not is_steady or _TURNOVER ** lost.sum() > _CHANCE:
            margin = max(margin, _by_chance(found, newest["before"] - newest["after"], _SURELY_NEW))
        examples = self._names(lost) if found.difference > margin else []
        return Change(found, margin, lost=int(lost.sum()), examples=examples)

    def _names(self, chosen: pd.Series) -> list[str]:
        """Of those that the baseline offers most."""
        keys = self._items["before"][chosen].nlargest(_NAMED).index.to_numpy()
        offered = self._sample.as_recorded(["items"], before=True)["items"].combine_chunks().flatten().unique()
        ids = offered.take(places_in(keys_of(offered), keys)).to_pylist()
        titles = titles_of(self._sample.baseline.folder, ids)
        return [titles.get(item, item) for item in ids]
