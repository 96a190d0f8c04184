"""Holding a figure against a limit. The gates of a run, of an early stop and of a comparison are all checked here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

import pandas as pd

from recstress.analyze.measures import gated_by
from recstress.analyze.measures.measure import Measure
from recstress.scenario.gates import Limits
from recstress.verdict import Verdict


class Outcome(Enum):
    HELD = auto()
    MAY_BE_CHANCE = auto()
    MAY_BE_THE_HARNESS = auto()
    MISSED = auto()

    @property
    def verdict(self) -> Verdict:
        if self is Outcome.HELD:
            return Verdict.PASS
        return Verdict.FAIL if self is Outcome.MISSED else Verdict.INCONCLUSIVE


@dataclass(frozen=True)
class Limit:
    measure: Measure
    bound: float  # in the measure's unit

    @classmethod
    def on_value(cls, measure: Measure, setting: float) -> Self:
        """A scenario gives every time in seconds."""
        return cls(measure, round(setting * 1000, 6) if measure.unit == "ms" else setting)

    @classmethod
    def on_difference(cls, measure: Measure, margin: float) -> Self:
        """For a difference from a baseline, which may be worse by the margin."""
        return cls(measure, -margin if measure.higher_is_better else margin)

    def holds(self, figure: float) -> bool:
        return figure >= self.bound if self.measure.higher_is_better else figure <= self.bound

    def check(self, figure: float, beyond_chance: bool, best_case: Callable[[], float | None]) -> Outcome:
        """A miss counts only if it is beyond chance, and stays a miss with the harness's own delays taken out.

        `best_case` gives the figure without those delays, or None if there is then nothing to hold against the target.
        """
        if self.holds(figure):
            return Outcome.HELD
        if not beyond_chance:
            return Outcome.MAY_BE_CHANCE
        best = best_case()
        if best is None or self.holds(best):
            return Outcome.MAY_BE_THE_HARNESS
        return Outcome.MISSED

    def misses(self, requests: pd.DataFrame) -> int:
        """How many of these requests miss it. For a measure with `per_request`."""
        assert self.measure.per_request
        return int(self.measure.per_request.misses(requests, self.bound).sum())

    def misses_allowed(self, requests: int) -> int:
        """Among so many requests. For a measure with `per_request`."""
        assert self.measure.per_request
        return math.ceil(self.measure.per_request.share_allowed(self.bound) * requests)


def given_limits(settings: Limits) -> list[Limit]:
    return [Limit.on_value(gated_by(gate), setting) for gate, setting in settings.given().items()]
