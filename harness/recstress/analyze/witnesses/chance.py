"""Whether the loaded witnesses show a sign more often than the calm ones, and by how much."""

from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Marks
from recstress.analyze.statistics.distributions import hypergeometric, hypergeometric_at_least

Z = 1.96
CLUSTERED = 0.5  # what a witness counts for, if it gets a sign together with others
_RELABELLINGS = 4000
_WORTH_RELABELLING = 0.05  # the chance of the clearest sign by itself, at most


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
        share = float(marks.mean()) if len(marks) else 0
        return cls.of(share, len(marks), z)

    def beyond(self, usual: "Rate") -> "Rate":
        """The share that was harmed, if every harmed list shows the sign and the others show it as usual."""
        if usual.value >= 1:
            return Rate(0, 0, 1)
        value = (self.value - usual.value) / (1 - usual.value)
        unharmed = 1 - max(value, 0)  # the doubt about the usual rate matters only for these
        below = np.hypot(self.value - self.low, unharmed * (usual.high - usual.value)) / (1 - usual.value)
        above = np.hypot(self.high - self.value, unharmed * (usual.value - usual.low)) / (1 - usual.value)
        return Rate(*np.clip([value, value - below, max(value, 0) + above], 0, 1).tolist())


def excess(marks: Marks, usual: Marks, z: float = Z) -> Rate:
    """The share that was harmed, from the marks of a group and those of its control."""
    return Rate.among(marks, z).beyond(Rate.among(usual, z))


def chance_of_counts(marked: float, count: float, usual_marked: float, usual_count: float) -> float:
    """Fisher's test: the chance of so many marks or more in the first group, if the groups are alike."""
    marked, count, usual_marked, usual_count = map(round, (marked, count, usual_marked, usual_count))
    return hypergeometric_at_least(marked, count + usual_count, marked + usual_marked, count)


def chance_of_marks(marks: Marks, usual: Marks) -> float:
    return chance_of_counts(marks.sum(), len(marks), usual.sum(), len(usual))


def chance_in_clusters(marks: Marks, usual: Marks) -> float:
    """The same for a sign that witnesses get together, as by sharing a list."""
    counts = (marks.sum(), len(marks), usual.sum(), len(usual))
    return chance_of_counts(*(CLUSTERED * count for count in counts))


def chances_over_all_signs(loaded: Marks, calm: Marks) -> np.ndarray:
    """A p-value for each sign, given as a column, that allows for all of them having been tried.

    It is the share of random relabellings of the witnesses in which some sign is at least as clear.
    """
    both = np.concatenate([loaded, calm]).astype(np.float32)
    signs = np.arange(both.shape[1])
    # Fisher's test as a table, with a row for each number of marks in the loaded group and a column for each sign.
    possible_counts = np.arange(len(loaded) + 1)[:, None]
    exactly = hypergeometric(possible_counts, len(both), both.sum(axis=0).astype(int), len(loaded))
    at_least = exactly[::-1].cumsum(axis=0)[::-1]
    observed = at_least[loaded.sum(axis=0), signs]
    if observed.min() > _WORTH_RELABELLING:
        return np.ones(len(signs))

    is_loaded = np.arange(len(both)) < len(loaded)
    relabelled = np.random.default_rng(0).permuted(np.tile(is_loaded, (_RELABELLINGS, 1)), axis=1)
    counts = (relabelled.astype(np.float32) @ both).round().astype(int)
    clearest = np.sort(at_least[counts, signs].min(axis=1))
    as_clear = np.searchsorted(clearest, observed * (1 + 1e-9), side="right")
    by_relabelling = (1 + as_clear) / (1 + _RELABELLINGS)
    by_bonferroni = observed * len(signs)  # which can go below what so many relabellings can show
    return np.asarray(np.minimum(by_relabelling, by_bonferroni))
