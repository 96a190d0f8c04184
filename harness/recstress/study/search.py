"""The highest dose that passes, be it a rate, a delay or a share: double until one does not, then close in."""

from collections.abc import Callable
from dataclasses import dataclass

PRECISION = 1.08


@dataclass
class Search:
    """Doses are above 0. What it has found stands even if a trial raises."""

    lowest: float
    highest: float
    precision: float = PRECISION  # it ends once `missed` is at most so many times `passed`
    passed: float | None = None  # the highest dose that did
    missed: float | None = None  # the lowest that did not

    def run(self, start: float, passes: Callable[[float], bool]) -> None:
        dose: float | None = min(max(start, self.lowest), self.highest)
        while dose:
            if passes(dose):
                self.passed = dose
            else:
                self.missed = dose
            dose = self._next_dose()

    def ladder(self, count: int) -> list[float]:
        """For a trial that can try several doses in a row: the highest that are still open, in rising order."""
        top = self.missed / self.precision if self.missed else self.highest
        doses = (top / self.precision**step for step in reversed(range(count)))
        return [dose for dose in doses if dose >= self.lowest and dose > (self.passed or 0)]

    def _next_dose(self) -> float | None:
        passed, missed = self.passed, self.missed
        if passed and missed:
            if missed <= passed * self.precision:
                return None
            between = float(f"{(passed * missed) ** 0.5:.3g}")
            return between if passed < between < missed else None
        if passed and passed < self.highest:
            return min(2 * passed, self.highest)
        if missed and missed / 2 >= self.lowest:
            return missed / 2
        return None
