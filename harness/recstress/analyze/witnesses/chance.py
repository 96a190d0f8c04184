"""Whether the loaded witnesses show a sign more often than the calm ones, and by how much."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from recstress.analyze.witnesses.likeness import Marks

Z = 1.96
_PERMUTATIONS = 4000


class Rate(NamedTuple):
    """A share, with the ends of its interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, share: float, count: float, z: float = Z) -> "Rate":
        """Wilson's interval."""
        if not count:
            return cls(0, 0, 1)
        middle = (share + z**2 / (2 * count)) / (1 + z**2 / count)
        reach = z * np.sqrt(max(share * (1 - share), 0) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
        return cls(share, min(float(middle - reach), share), max(float(middle + reach), share))

    @classmethod
    def among(cls, marks: Marks, z: float = Z) -> "Rate":
        return cls.of(float(marks.mean()) if len(marks) else 0, len(marks), z)

    def beyond(self, usual: "Rate") -> "Rate":
        """The share that was harmed, if every harmed list shows the sign and the others show it as usual."""
        if usual.value >= 1:
            return Rate(0, 0, 1)
        value = (self.value - usual.value) / (1 - usual.value)
        weight = 1 - max(value, 0)
        below = np.hypot(self.value - self.low, weight * (usual.high - usual.value)) / (1 - usual.value)
        above = np.hypot(self.high - self.value, weight * (usual.value - usual.low)) / (1 - usual.value)
        return Rate(*np.clip([value, value - below, max(value, 0) + above], 0, 1).tolist())


def one_sided(marked: float, count: float, usual_marked: float, usual_count: float) -> float:
    """Fisher's test: the chance of so many marks or more in the first group, if the groups are alike."""
    marked, count, usual_marked, usual_count = map(round, (marked, count, usual_marked, usual_count))
    return float(stats.hypergeom.sf(marked - 1, count + usual_count, marked + usual_marked, count))


def in_clusters(marks: Marks, usual: Marks) -> float:
    """The same for a sign that witnesses get together, as by sharing a list. Each then counts as half."""
    return one_sided(marks.sum() / 2, len(marks) / 2, usual.sum() / 2, len(usual) / 2)


def over_all_signs(loaded: Marks, calm: Marks) -> np.ndarray:
    """A p-value for each sign, given as a column, that allows for all of them having been tried.

    It is the share of random relabellings of the witnesses in which some sign is at least as clear.
    """
    both = np.concatenate([loaded, calm]).astype(np.float32)
    counts, totals = np.arange(len(loaded) + 1)[:, None], both.sum(axis=0).astype(int)
    chances = stats.hypergeom.pmf(counts, len(both), totals, len(loaded))[::-1].cumsum(axis=0)[::-1]
    signs = np.arange(both.shape[1])
    seen = chances[loaded.sum(axis=0), signs]
    if seen.min() > 0.05:
        return np.ones(len(signs))
    labels = np.random.default_rng(0).permuted(np.tile(np.arange(len(both)) < len(loaded), (_PERMUTATIONS, 1)), axis=1)
    least = np.sort(chances[(labels.astype(np.float32) @ both).round().astype(int), signs].min(axis=1))
    by_relabelling = (1 + np.searchsorted(least, seen * (1 + 1e-9), side="right")) / (1 + _PERMUTATIONS)
    return np.asarray(np.minimum(by_relabelling, seen * len(signs)))
