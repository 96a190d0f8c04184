"""The regression gate: is a target worse than its baseline, beyond chance and by enough to matter?"""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from scipy import stats

from recstress.analyze.comparing.differences import Comparison, Difference, Tallies, cause, differences, tallies
from recstress.analyze.comparing.movement import Movement, movement, newer_than_offered
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES, gated_by
from recstress.analyze.measures.measure import PLAN, SAME_TRAFFIC, WORLD, Margins, Measure, Unknown
from recstress.analyze.run.gates import Gate
from recstress.analyze.run.target import TargetSummary
from recstress.analyze.statistics.tally import Ratio, Tally
from recstress.analyze.witnesses.cost import FEWEST_HITS
from recstress.records.folder import RunFolder
from recstress.verdict import Verdict

_STALE = 0.01  # of the items that the baseline offers
_UNAWARE = 0.5  # a target that is not told of a view offers that item the more often the better it foretold it
_SPOILT = 0.25  # of the baseline's lists
_BUSIER = 0.15  # of the machine's time; less than this hardly moves a latency


class Side(NamedTuple):
    label: str
    folder: RunFolder
    target: str
    summary: TargetSummary


class RegressionGate(Struct, frozen=True):
    name: str  # with a margin, that of a measure
    margin: float | None
    large: bool
    verdict: Verdict
    reason: str | None = None  # for its verdict, where the difference does not show it
    own: bool = False  # it is a gate of the target's own run


class GatedComparison(Comparison, frozen=True):
    gates: list[RegressionGate]
    not_judged: dict[str, str]  # the measures that could not be gated, each with the reason
    movement: Movement | None


def changed(first: RunFolder, second: RunFolder, keys: tuple[str, ...]) -> list[str]:
    """The keys of the scenario in which two runs differ.

    A file counts by its fingerprint. Where a run has none, the file's name and a log's first time stand in for it.
    """
    folders = (first, second)
    settings = [folder.scenario.settings() for folder in folders]
    for table, key in (("load", "log"), ("world", "catalogue"), ("world", "users")):
        both_have_one = all(key in folder.manifest.fingerprints for folder in folders)
        for folder, each in zip(folders, settings, strict=True):
            start_ms = folder.manifest.log_start_ms if key == "log" else None
            stand_in = Path(each[table].get(key, "")).name, start_ms
            each[table][key] = folder.manifest.fingerprints[key] if both_have_one else stand_in
    return [key for key in keys if settings[0][key] != settings[1][key]]


class Baseline:
    """Read once, for any number of targets."""

    def __init__(self, side: Side) -> None:
        self._side, self._records = side, Records.of(side.folder, side.target)
        self._tallies = tallies(self._records)

    def compare(self, side: Side, margins: Margins | None) -> GatedComparison:
        base, records = self._side, Records.of(side.folder, side.target)
        own = tallies(records)
        moved = movement(self._records, records) if self._records.has_lists and records.has_lists else None
        found, gates, not_judged = self._differences(own, side), list[RegressionGate](), dict[str, str]()
        if margins:
            best = self._differences(tallies(records.best_case), side)
            for name, before in self._comparable(side).items():
                measure, after = MEASURES[name], own[name]
                if not measure.margin or isinstance(before, Unknown):
                    continue
                margin = measure.margin(margins, before.value)
                if measure.avoidable and not measure.avoidable(records):
                    margin = max(margin, _UNAWARE)
                if isinstance(after, Unknown):
                    reason = f"the baseline has this figure and the target has not, as {after.reason}"
                    gates += [RegressionGate(name, margin, False, Verdict.INCONCLUSIVE, reason)] * measure.always_shown
                elif name in found:
                    gate = _gate(measure, margin, found[name], best.get(name))
                    if excuse := _no_yardstick(measure, found, gate) or _too_few(measure, before, found[name], gate):
                        not_judged[name] = excuse
                    else:
                        gates.append(gate)
            lacking, not_compared = self._lacking(side)
            gates += lacking
            not_judged |= not_compared
            gates += _group_gate(moved, margins) + self._stale_gate(records, found) + self._own_failures(side)
            gates = [self._allow_for_machine(gate, side) for gate in gates]
        twins = side.folder is base.folder and records.scenario.are_twins(base.target, side.target)
        return GatedComparison(
            side.label, base.label, twins, cause(found), found, gates, not_judged, side.folder.publishable(moved)
        )

    def _comparable(self, side: Side) -> Tallies:
        """With other readers or items, some measures would differ for any target."""
        differing = set(changed(self._side.folder, side.folder, (*WORLD, "offline")))
        return {name: tally for name, tally in self._tallies.items() if not differing & set(MEASURES[name].rests_on)}

    def _lacking(self, side: Side) -> tuple[list[RegressionGate], dict[str, str]]:
        """What the baseline was judged on and the target cannot be. Where only the seed differs, it is no gate."""
        differing = changed(self._side.folder, side.folder, (*WORLD, "offline"))
        gates, not_compared, lost = [], {}, []
        for name, tally in self._tallies.items():
            measure = MEASURES[name]
            keys = [key for key in differing if key in measure.rests_on]
            if keys and measure.margin and measure.always_shown and not isinstance(tally, Unknown):
                if keys == ["seed"]:
                    not_compared[name] = "the runs have different seeds; give both the same --seed"
                else:
                    lost.append(measure.title)
        if lost or set(differing) & set(SAME_TRAFFIC):
            what = f"{', '.join(lost)} cannot be compared" if lost else "they were not tested alike"
            reason = f"the runs differ in {', '.join(differing)}, so {what}; run both with the same scenario and files"
            gates.append(RegressionGate("same_traffic", None, False, Verdict.INCONCLUSIVE, reason))
        for gate in self._side.summary.gates:
            why = side.summary.not_judged.get(gate.title)
            if why and _has_no_figure(side, gate):
                reason = f"the baseline was judged on this and the target was not, as {why}"
                gates.append(RegressionGate(gate.title, None, False, Verdict.INCONCLUSIVE, reason, own=True))
        return gates, not_compared

    def _differences(self, other: Tallies, side: Side) -> dict[str, Difference]:
        paired = not changed(self._side.folder, side.folder, PLAN)
        return differences(self._comparable(side), other, paired)

    def _stale_gate(self, records: Records, found: dict[str, Difference]) -> list[RegressionGate]:
        """An index may end before the newest tenth of the catalogue begins, and a model may seldom reach that tenth."""
        share = newer_than_offered(self._records, records) if "new_items" in found and not _spoilt(found) else None
        if share is None or share <= _STALE:
            return []
        reason = f"{share:.1%} of the items that the baseline offers are newer than any that it does"
        return [RegressionGate("stale_index", None, True, Verdict.FAIL, reason)]

    def _own_failures(self, side: Side) -> list[RegressionGate]:
        """A burst of errors is no real difference, but a target that fails where its baseline did not has regressed."""
        reason = "it failed that gate in its own run, and the baseline did not"
        before = {gate.title for gate in self._side.summary.gates if gate.verdict is Verdict.FAIL}
        failed = [gate.title for gate in side.summary.gates if gate.verdict is Verdict.FAIL]
        return [
            RegressionGate(title, None, True, Verdict.FAIL, reason, own=True) for title in failed if title not in before
        ]

    def _allow_for_machine(self, gate: RegressionGate, side: Side) -> RegressionGate:
        before, after = (_taken_by_others(each) for each in (self._side, side))
        if before is None or after is None or after - before <= _BUSIER:
            return gate
        if gate.verdict is not Verdict.FAIL or not _could_be_slowness(gate, side.summary):
            return gate
        reason = f"other work took {after:.0%} of the machine, against {before:.0%} for the baseline; run it again"
        return replace(gate, verdict=Verdict.INCONCLUSIVE, reason=reason)


def _has_no_figure(side: Side, gate: Gate) -> bool:
    figure = side.summary.measures.get(gated_by(gate.name).name)
    return figure is not None and figure.value is None


def _taken_by_others(side: Side) -> float | None:
    busy = side.folder.manifest.busy.get(side.target)
    return busy.others + busy.stolen if busy else None


def _could_be_slowness(gate: RegressionGate, target: TargetSummary) -> bool:
    name = gate.name.partition(" in ")[0]
    if name in ("error_rate", "codes.408", "ctr", "ctr_loss"):
        late = target.errors["408"] - target.injected["408"]
        return late > (target.failed - target.doomed) / 2
    if gate.own and name != "crashes":
        return gated_by(name).timed
    return name in MEASURES and MEASURES[name].timed


def _spoilt(found: dict[str, Difference]) -> bool:
    """Handing users their own history back scores well on hits and coverage, and mending that is no regression."""
    seen = [found[name] for name in ("already_seen", "seen_before") if name in found]
    return any(each.baseline > max(_SPOILT, 3 * each.value) for each in seen)


def _no_yardstick(measure: Measure, found: dict[str, Difference], gate: RegressionGate) -> str | None:
    if _spoilt(found) and measure.name in ("hits", "coverage", "new_items") and gate.verdict is not Verdict.PASS:
        return "the baseline owes its figure to items that users had already seen"
    return None


def _too_few(measure: Measure, before: Tally, found: Difference, gate: RegressionGate) -> str | None:
    if not measure.blunt or not isinstance(before, Ratio):
        return None
    reach = (found.interval[1] - found.interval[0]) / 2
    unclear = (
        gate.verdict is not Verdict.FAIL and found.interval[0] < -(gate.margin or 0) and reach > (gate.margin or 0) / 2
    )
    return "there are too few to tell" if before.total < FEWEST_HITS or unclear else None


def _group_gate(moved: Movement | None, margins: Margins) -> list[RegressionGate]:
    """Which side is wrong about a group of users shows only in their hits."""
    if not moved or not moved.group or not moved.group.hits:
        return []
    before, after = moved.group.hits
    fell = after < (1 - margins.lists_share) * before and stats.binom.cdf(after, before + after, 0.5) < 0.001
    reason = "the users whose lists moved furthest lost many of their hits"
    return [RegressionGate("group_hits", None, True, Verdict.FAIL, reason)] if fell else []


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
