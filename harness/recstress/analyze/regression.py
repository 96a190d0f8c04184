"""The regression gate: is a target worse than its baseline, beyond chance and by enough to matter?"""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from recstress.analyze.differences import Comparison, Difference, Tallies, cause, differences, tallies
from recstress.analyze.frames import Records
from recstress.analyze.measure import PLAN, WORLD, Margins, Measure, Unknown
from recstress.analyze.measures import MEASURES, gated_by
from recstress.analyze.target import TargetSummary
from recstress.records.folder import RunFolder
from recstress.scenario.model import Scenario
from recstress.verdict import Verdict

_BUSIER = 0.15  # of the machine's time; less than this hardly moves a latency


class Side(NamedTuple):
    label: str
    folder: RunFolder
    target: str
    summary: TargetSummary


class RegressionGate(Struct, frozen=True):
    name: str  # of a measure; with no margin, of a gate that the target failed in its own run
    margin: float | None
    large: bool
    verdict: Verdict
    reason: str | None = None  # why it is inconclusive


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
        own = tallies(records)
        found, gates = self._differences(own, side), list[RegressionGate]()
        if margins:
            best = self._differences(tallies(records.best_case), side)
            for name, before in self._comparable(side).items():
                measure, after = MEASURES[name], own[name]
                if not measure.margin or isinstance(before, Unknown):
                    continue
                margin = measure.margin(margins, before.value)
                if isinstance(after, Unknown):
                    reason = f"the baseline has this figure and the target has not, as {after.reason}"
                    gates += [RegressionGate(name, margin, False, Verdict.INCONCLUSIVE, reason)] * measure.always_shown
                elif name in found:
                    gates.append(_gate(measure, margin, found[name], best.get(name)))
            gates = [self._allow_for_machine(gate, side) for gate in (*gates, *self._own_failures(side))]
        twins = side.folder is base.folder and records.scenario.are_twins(base.target, side.target)
        return GatedComparison(side.label, base.label, twins, cause(found), found, gates)

    def _comparable(self, side: Side) -> Tallies:
        """With other readers or items, some measures would differ for any target."""
        differing = set(changed(self._side.folder.scenario, side.folder.scenario, WORLD))
        return {name: tally for name, tally in self._tallies.items() if not differing & set(MEASURES[name].rests_on)}

    def _differences(self, other: Tallies, side: Side) -> dict[str, Difference]:
        paired = not changed(self._side.folder.scenario, side.folder.scenario, PLAN)
        return differences(self._comparable(side), other, paired)

    def _own_failures(self, side: Side) -> list[RegressionGate]:
        """A burst of errors is no real difference, but a target that fails where its baseline did not has regressed."""
        before = {gate.title for gate in self._side.summary.gates if gate.verdict is Verdict.FAIL}
        failed = [gate.title for gate in side.summary.gates if gate.verdict is Verdict.FAIL]
        return [RegressionGate(title, None, True, Verdict.FAIL) for title in failed if title not in before]

    def _allow_for_machine(self, gate: RegressionGate, side: Side) -> RegressionGate:
        before, after = (_taken_by_others(each) for each in (self._side, side))
        if before is None or after is None or after - before <= _BUSIER:
            return gate
        if gate.verdict is not Verdict.FAIL or not _could_be_slowness(gate, side.summary):
            return gate
        reason = f"other work took {after:.0%} of the machine, against {before:.0%} for the baseline; run it again"
        return RegressionGate(gate.name, gate.margin, gate.large, Verdict.INCONCLUSIVE, reason)


def _taken_by_others(side: Side) -> float | None:
    busy = side.folder.manifest.busy.get(side.target)
    return busy.others + busy.stolen if busy else None


def _could_be_slowness(gate: RegressionGate, target: TargetSummary) -> bool:
    name = gate.name.partition(" in ")[0]
    if name in ("error_rate", "codes.408", "ctr", "ctr_loss"):
        late = target.errors["408"] - target.injected["408"]
        return late > (target.failed - target.doomed) / 2
    return name != "crashes" and (MEASURES.get(name) or gated_by(name)).timed


def _gate(measure: Measure, margin: float, found: Difference, best: Difference | None) -> RegressionGate:
    sign = -1 if measure.higher_is_better else 1
    if sign * found.difference <= margin:
        return RegressionGate(measure.name, margin, False, Verdict.PASS)
    if not found.real:
        reason = "it is worse by more than the margin, but that may be chance; a longer run would tell"
    elif not (best and best.real and sign * best.difference > margin):
        reason = "it is worse, but only through delays of the generator; run it again"
    else:
        return RegressionGate(measure.name, margin, True, Verdict.FAIL)
    return RegressionGate(measure.name, margin, True, Verdict.INCONCLUSIVE, reason)
