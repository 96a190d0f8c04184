"""How a figure differs from its baseline's. `run`, `compare` and the studies all work that out here."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Margins, Measure, Unknown
from recstress.analyze.statistics.intervals import STRETCHES, Interval, interval_of, reach_of
from recstress.analyze.statistics.tally import OTHER_WEIGHTS, WEIGHTS, Share, Tally

Tallies = dict[str, Tally | Unknown]  # by measure
_SMOOTH = np.random.default_rng(0).exponential(size=WEIGHTS.shape)  # the weights of a Bayesian bootstrap


class Difference(Struct, frozen=True):
    baseline: float
    value: float
    difference: float
    interval: list[float]
    real: bool


class RelativeChange(NamedTuple):
    """A difference as a share of the baseline's figure."""

    value: float | None = None  # None where it cannot be told
    interval: Interval = None


@dataclass(frozen=True)
class TallyPair:
    """One figure, of a baseline and of what is held against it."""

    before: Tally
    after: Tally
    paired: bool = False  # both met the same plan, so the same stretches are drawn and the plan's own swings cancel

    def _resampled(self) -> tuple[np.ndarray, np.ndarray]:
        return self.before.resampled(WEIGHTS), self.after.resampled(WEIGHTS if self.paired else OTHER_WEIGHTS)

    def difference(self) -> Difference:
        before, after = self._resampled()
        difference = self.after.value - self.before.value
        low, high = interval_of(after - before, difference)
        if low <= 0 <= high and isinstance(self.after, Share) and abs(difference) > 1 / STRETCHES:
            # It is more than one stretch can hold, so it is no short burst, and no resample may leave all of it out.
            low, high = interval_of(self.after.resampled(_SMOOTH) - self.before.resampled(_SMOOTH), difference)
        return Difference(self.before.value, self.after.value, difference, [low, high], real=low > 0 or high < 0)

    @property
    def relative(self) -> float:
        return self.after.value / self.before.value - 1

    def relative_change(self) -> RelativeChange:
        before, after = self._resampled()
        usable = before > 0
        return RelativeChange(self.relative, interval_of(after[usable] / before[usable] - 1, self.relative))

    def relative_change_in_rest(self) -> RelativeChange:
        """For shares that are lost, the change in what is left. It takes the two intervals to be independent."""
        before = 1 - self.before.value
        after = 1 - self.after.value
        if not before:
            return RelativeChange()
        change = after / before - 1
        reach = math.hypot(reach_of(self.before.interval), reach_of(self.after.interval)) / before
        return RelativeChange(change, [max(change - reach, -1), change + reach])

    @property
    def apart(self) -> bool:
        """Whether the two intervals do not even touch, which asks more than that the difference is real."""
        if not self.before.interval or not self.after.interval:
            return False
        before_low, before_high = self.before.interval
        after_low, after_high = self.after.interval
        return after_high < before_low or after_low > before_high


class Standing(NamedTuple):
    better: list[Measure]
    worse: list[Measure]


class Comparison(Struct, frozen=True):
    target: str
    baseline: str
    twins: bool
    cause: str | None
    measures: dict[str, Difference]

    @property
    def standing(self) -> Standing:
        """From the differences that are beyond chance, and at least half as large as what would fail a release."""
        standing = Standing(better=[], worse=[])
        for name, found in self.measures.items():
            measure = MEASURES[name]
            if not measure.margin or not found.real:
                continue
            if abs(found.difference) > measure.margin(Margins(), found.baseline) / 2:
                is_better = (found.difference > 0) == measure.higher_is_better
                side = standing.better if is_better else standing.worse
                side.append(measure)
        return standing


def tallies(records: Records) -> Tallies:
    """All that a comparison needs of one target."""
    return {name: measure.read(records) for name, measure in MEASURES.items() if measure.compared}


def differences(baseline: Tallies, other: Tallies, paired: bool) -> dict[str, Difference]:
    """For each measure that both have."""
    found = {}
    for name, before in baseline.items():
        after = other[name]
        if isinstance(before, Unknown) or isinstance(after, Unknown):
            continue
        if MEASURES[name].always_shown or before.value or after.value:
            found[name] = TallyPair(before, after, paired).difference()
    return found


def cause(found: dict[str, Difference]) -> str | None:
    """What a real difference in expected CTR is mostly down to: `lists`, `errors` or `latency`."""
    if "ctr" not in found or not found["ctr"].real:
        return None
    sign = np.sign(found["ctr"].difference)
    return max(("lists", "errors", "latency"), key=lambda source: sign * found[f"ctr_from_{source}"].difference)
