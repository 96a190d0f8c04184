"""Whether more users get a common list, or a short one. These are the witnesses' signs, with another reference.

Each sign is read both ways round: of the candidate's list against the baseline's, and of the baseline's against the
candidate's. A retrain changes many lists, but shows each sign about as often one way as the other.
"""

from typing import NamedTuple

import numpy as np

from recstress.analyze.comparing.changes import Change, Changes, Kind, hits_on, net_share
from recstress.analyze.comparing.paired_lists import PairedLists
from recstress.analyze.lists.reference import Items, Marks, Pairs
from recstress.analyze.loading.frames import Records
from recstress.analyze.witnesses import signs
from recstress.analyze.witnesses.likeness import commonest_items, crowd_sizes, item_counts, made_of, usual_length
from recstress.analyze.witnesses.testimony import as_told

_CROWD_SHARE = 0.01  # of the askers
_CROWD_GROWTH = 4  # times as large as the crowd that the asker is in on the other side
_COMMONER = 1.5  # times as common as the items of the list on the other side


class _Side(NamedTuple):
    """One side's lists, and what each has in common with the others of that side."""

    lists: list[Items]
    popular: set[int]
    few_items: Marks
    crowds: np.ndarray
    commonness: np.ndarray  # in how many lists each of its items is, on average

    @classmethod
    def of(cls, records: Records, rows: np.ndarray, seqs: np.ndarray) -> "_Side":
        store = records.evidence.lists
        lists = list(store.packed(rows))
        length = usual_length(lists)
        target = records.folder.whole.scenario.target_named(records.target)
        askers = as_told(target, store.users[rows], store.current_items[rows], seqs)
        counts = item_counts(lists)
        return cls(
            lists,
            popular=commonest_items(lists, length + 1),
            few_items=made_of(lists, commonest_items(lists, 3 * length)),
            crowds=crowd_sizes(lists, askers.users.tolist(), askers.current_items.tolist()),
            commonness=np.array([sum(counts[item] for item in items) / len(items) for items in lists]),
        )


class _Marks(NamedTuple):
    common: Marks
    popular: Marks  # those of the common lists that are made of the side's commonest items
    short: Marks


def _marks(side: _Side, reference: _Side, least_crowd: float) -> _Marks:
    commoner = side.commonness >= _COMMONER * reference.commonness
    unpaired = {
        signs.FEW_ITEMS: side.few_items & commoner,
        signs.SHARED: side.crowds >= np.maximum(least_crowd, _CROWD_GROWTH * reference.crowds),
    }
    nothing = [0] * len(side.lists)
    circumstances = signs.Circumstances(nothing, reference.lists, nothing, unpaired, side.popular)
    shown = signs.paired_signs(Pairs(side.lists, reference.lists), circumstances)
    padded = shown["padded"] & commoner
    replaced = shown[signs.LACKS_HALF] & (unpaired[signs.FEW_ITEMS] | unpaired[signs.SHARED])
    of_like_length = ~shown["cut"] & ~Pairs(reference.lists, side.lists).is_cut()
    common = (replaced | padded) & of_like_length
    return _Marks(common, popular=common & (side.few_items | padded), short=shown["cut"])


class ListKinds:
    def __init__(self, sample: PairedLists) -> None:
        self._sample = sample
        seqs = sample.requests["seq"].to_numpy()
        before = _Side.of(sample.baseline, sample.rows_before, seqs)
        after = _Side.of(sample.other, sample.rows, seqs)
        least_crowd = max(signs.CROWD, _CROWD_SHARE * sample.askers)
        self._ahead = _marks(after, before, least_crowd)
        self._back = _marks(before, after, least_crowd)
        self.marks: dict[str, Marks] = {Kind.COMMON_LISTS: self._ahead.common, Kind.SHORT_LISTS: self._ahead.short}
        # The requests of which neither list is common or short, so that something else explains how they differ.
        self.ordinary = ~(self._ahead.common | self._ahead.short | self._back.common | self._back.short)

    def changes(self, margin: float) -> Changes:
        popular = bool(self._ahead.popular.sum() > self._ahead.common.sum() / 2)
        return {
            Kind.COMMON_LISTS: self._change(self._back.common, self._ahead.common, margin, popular),
            Kind.SHORT_LISTS: self._change(self._back.short, self._ahead.short, margin),
        }

    def _change(self, reverse: Marks, marks: Marks, margin: float, popular: bool = False) -> Change:
        """To matter, it must also be twice as common as the reverse."""
        sample = self._sample
        found = net_share(sample.stretches, reverse, marks, sample.weights)
        margin = max(margin, found.baseline)
        if found.difference <= margin:
            return Change(found, margin)
        pattern = sample.pattern(marks)
        return Change(found, margin, pattern.words if pattern else None, hits_on(sample.requests[marks]), popular)
