"""The regression gate: is a target worse than its baseline, beyond chance and by enough to matter?"""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from recstress.analyze.differences import Comparison, Difference, Tallies, cause, differences, tallies
from recstress.analyze.frames import Records
from recstress.analyze.measure import Margins, Measure
from recstress.analyze.measures import MEASURES
from recstress.analyze.target import TargetSummary
from recstress.records.folder import RunFolder
from recstress.scenario.model import Scenario
from recstress.verdict import Verdict

PLAN = ("load", "mix", "world", "assignment", "cold_start")
WORLD = (*PLAN, "seed", "clicks")


class Side(NamedTuple):
    label: str
    folder: RunFolder
    target: str
    summary: TargetSummary


class RegressionGate(Struct, frozen=True):
    name: str
    margin: float
    large: bool
    verdict: Verdict


class GatedComparison(Comparison, frozen=True):
    gates: list[RegressionGate]


def changed(first: Scenario, second: Scenario, keys: tuple[str, ...]) -> list[str]:
    """A file counts by its name alone, since each CI job has a folder of its own."""
    settings = [first.settings(), second.settings()]
    for each in settings:
        for table, key in (("load", "log"), ("world", "catalogue"), ("world", "users")):
            each[table][key] = Path(each[table].get(key, "")).name
    return [key for key in keys if settings[0][key] != settings[1][key]]


class Baseline:
    """Read once, for any number of targets."""

    def __init__(self, side: Side) -> None:
        self._side, self._tallies = side, tallies(Records.of(side.folder, side.target))

    def compare(self, side: Side, margins: Margins | None) -> GatedComparison:
        base, records = self._side, Records.of(side.folder, side.target)
        found, gates = self._differences(tallies(records), records.scenario), []
        if margins:
            best = self._differences(tallies(records.best_case), records.scenario)
            gates = [
                _gate(measure, measure.margin(margins, found[name].baseline), found[name], best[name])
                for name, measure in MEASURES.items()
                if measure.margin and name in found
            ]
        twins = side.folder is base.folder and records.scenario.are_twins(base.target, side.target)
        return GatedComparison(side.label, base.label, twins, cause(found), found, gates)

    def _differences(self, other: Tallies, scenario: Scenario) -> dict[str, Difference]:
        found = differences(self._tallies, other, paired=not changed(self._side.folder.scenario, scenario, PLAN))
        if changed(self._side.folder.scenario, scenario, WORLD):  # with other readers, CTR would differ for any target
            return {name: each for name, each in found.items() if not name.startswith("ctr")}
        return found


def _gate(measure: Measure, margin: float, found: Difference, best: Difference) -> RegressionGate:
    sign = -1 if measure.higher_is_better else 1
    large, at_best = (sign * each.difference > margin for each in (found, best))
    if not (large and found.real):
        return RegressionGate(measure.name, margin, large, Verdict.PASS)
    return RegressionGate(measure.name, margin, large, Verdict.FAIL if at_best and best.real else Verdict.INCONCLUSIVE)
