"""The share of the catalogue that was in some list."""

import numpy as np

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_LIST, SAME_TRAFFIC, Measure, Unknown
from recstress.analyze.statistics.intervals import STRETCHES, Interval
from recstress.analyze.statistics.tally import WEIGHTS, Tally

FOREIGN = Unknown("its items are not those of the catalogue; set catalogue under [world]")
_MOST_ITEMS = 5000  # on which the resamples are worked out


class _Coverage:
    def __init__(self, stretches: np.ndarray, size: int) -> None:
        """`stretches` has, for each item that was shown, a bit for each stretch of the run in which it was."""
        self.value = len(stretches) / size
        self._resampled_items = stretches[:: 1 + len(stretches) // _MOST_ITEMS]

    @property
    def interval(self) -> Interval:
        return list(np.clip(np.quantile(self.resampled(WEIGHTS), [0.025, 0.975]), 0, 1))

    def resampled(self, weights: np.ndarray) -> np.ndarray:
        """A resample always lacks some items, so only its spread is taken."""
        if not len(self._resampled_items):
            return np.zeros(len(weights))
        drawn = ((weights > 0) @ (1 << np.arange(STRETCHES))).astype(np.int32)
        kept = ((drawn[:, None] & self._resampled_items) > 0).mean(axis=1)
        return np.asarray(self.value * (1 + kept - kept.mean()))


def _read(records: Records) -> Tally | Unknown:
    listed = records.listed
    lists = records.evidence.lists
    if listed.requests.empty:
        return NO_LIST
    if records.evidence.foreign:
        return FOREIGN
    stretches = np.zeros(len(lists.items), np.int32)
    for places, slots in lists.in_batches(listed.requests["row"].to_numpy()):
        stretch_bits = (1 << listed.stretches[places]).astype(np.int32)
        np.bitwise_or.at(stretches, slots.codes, stretch_bits[slots.owner])
    shown = (stretches > 0) & (lists.in_catalogue >= 0)
    return _Coverage(stretches[shown], len(records.folder.catalogue))


MEASURES = [
    Measure(
        "coverage",
        "coverage",
        "share",
        _read,
        higher_is_better=True,
        flattered_by_seen_items=True,
        gate="coverage",
        margin=lambda margins, baseline: margins.lists_share * baseline,
        rests_on=SAME_TRAFFIC,
        of_lists=True,
        grows=True,
    )
]
