"""The regression gate: is a target worse than its baseline, beyond chance and by enough to matter?"""

from msgspec import Struct
from msgspec.structs import asdict, replace
from scipy import stats

from recstress.analyze.comparing.differences import Comparison, Difference, tallies
from recstress.analyze.comparing.movement import Movement, movement, newer_than_offered
from recstress.analyze.comparing.pairing import Pairing, Side
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.gate_checker import Limit, Outcome
from recstress.analyze.measures.hits import KNEW_THE_VIEWS
from recstress.analyze.measures.measure import SAME_TRAFFIC, Margins, Measure, Unknown
from recstress.analyze.run.gates import Gate
from recstress.analyze.run.target import TargetSummary
from recstress.analyze.statistics.intervals import reach_of
from recstress.analyze.statistics.tally import Ratio, Tally
from recstress.analyze.witnesses.cost import FEWEST_HITS
from recstress.verdict import Verdict

_STALE = 0.01  # of the items that the baseline offers
_UNAWARE = 0.5  # a target that is not told of a view offers that item the more often the better it foretold it
_SPOILT = 0.25  # of the baseline's lists
_BUSIER = 0.15  # of the machine's time; less than this hardly moves a latency
_GROUP_CHANCE = 0.001  # that a group of users lost so many hits with lists that are as good
_REASONS = {
    Outcome.MAY_BE_CHANCE: "it is worse by more than the margin, but that may be chance; a longer run would tell",
    Outcome.MAY_BE_THE_HARNESS: "it is worse, but only through delays of the generator; run it again",
}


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


class Baseline:
    """Read once, for any number of targets."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._records = side.read()

    def compare(self, side: Side, margins: Margins | None) -> GatedComparison:
        """Without margins, nothing is gated."""
        records = side.read()
        pairing = Pairing(self._side, side)
        comparison = pairing.comparison()
        moved = movement(self._records, records) if self._records.has_lists and records.has_lists else None
        gating = _Gating(pairing, comparison.measures)
        if margins:
            gating.check_measures(records, margins)
            gating.check_baseline_was_fresh()
            gating.check_same_traffic()
            gating.check_judged_alike()
            gating.check_group_hits(moved, margins)
            gating.check_stale_index(self._records, records)
            gating.check_own_failures()
        return GatedComparison(
            **asdict(comparison),
            gates=gating.gates,
            not_judged=gating.not_judged,
            movement=side.folder.publishable(moved),
        )


class _Gating:
    """Collects the gates of one pairing."""

    def __init__(self, pairing: Pairing, found: dict[str, Difference]) -> None:
        self._pairing = pairing
        self._found = found
        self._spoilt = _spoilt(found)
        self.gates: list[RegressionGate] = []
        self.not_judged: dict[str, str] = {}

    def check_measures(self, records: Records, margins: Margins) -> None:
        best_case = self._pairing.differences_of(tallies(records.best_case))
        for name, before in self._pairing.comparable.items():
            measure = MEASURES[name]
            if not measure.margin or isinstance(before, Unknown):
                continue
            margin = measure.margin(margins, before.value)
            if measure.avoidable and not measure.avoidable(records):
                margin = max(margin, _UNAWARE)
            after = self._pairing.other.tallies[name]
            if isinstance(after, Unknown) and measure.always_shown:
                reason = f"the baseline has this figure and the target has not, as {after.reason}"
                self.gates.append(RegressionGate(name, margin, False, Verdict.INCONCLUSIVE, reason))
            elif name in self._found:
                self._check_measure(measure, margin, before, best_case.get(name))

    def _check_measure(self, measure: Measure, margin: float, before: Tally, best: Difference | None) -> None:
        found = self._found[measure.name]
        best_case = best.difference if best and best.real else None
        outcome = Limit.on_difference(measure, margin).check(found.difference, found.real, lambda: best_case)
        large = outcome is not Outcome.HELD
        if large and self._spoilt and measure.flattered_by_seen_items:
            self.not_judged[measure.name] = "the baseline owes its figure to items that users had already seen"
        elif measure.blunt and _too_few(before, found, margin, outcome):
            self.not_judged[measure.name] = "there are too few to tell"
        else:
            gate = RegressionGate(measure.name, margin, large, outcome.verdict, _REASONS.get(outcome))
            self.gates.append(self._allowing_for_machine(gate, measure))

    def check_baseline_was_fresh(self) -> None:
        """Or else a target whose hits really fell would pass, since the baseline has none to hold them against."""
        if self._pairing.baseline.summary.leftover:
            reason = f"the baseline has no such figure, as {KNEW_THE_VIEWS.reason}"
            self.gates.append(RegressionGate("hits", None, False, Verdict.INCONCLUSIVE, reason))

    def check_same_traffic(self) -> None:
        """For the baseline's figures that the target cannot be held to. If only the seed differs, it is no gate."""
        differing = self._pairing.differing
        lost = []
        for name, tally in self._pairing.baseline.tallies.items():
            measure = MEASURES[name]
            if not measure.margin or not measure.always_shown or isinstance(tally, Unknown):
                continue
            keys = [key for key in differing if key in measure.rests_on]
            if keys == ["seed"]:
                self.not_judged[name] = "the runs have different seeds; give both the same --seed"
            elif keys:
                lost.append(measure.title)
        if lost or set(differing) & set(SAME_TRAFFIC):
            what = f"{', '.join(lost)} cannot be compared" if lost else "they were not tested alike"
            reason = f"the runs differ in {', '.join(differing)}, so {what}; run both with the same scenario and files"
            self.gates.append(RegressionGate("same_traffic", None, False, Verdict.INCONCLUSIVE, reason))

    def check_judged_alike(self) -> None:
        target = self._pairing.other.summary
        for gate in self._pairing.baseline.summary.gates:
            why = target.not_judged.get(gate.title)
            if why and _has_no_figure(target, gate):
                reason = f"the baseline was judged on this and the target was not, as {why}"
                self.gates.append(RegressionGate(gate.title, None, False, Verdict.INCONCLUSIVE, reason, own=True))

    def check_group_hits(self, moved: Movement | None, margins: Margins) -> None:
        """Which side is wrong about a group of users shows only in their hits."""
        if not moved or not moved.group or not moved.group.hits or self._pairing.has_leftover:
            return
        before, after = moved.group.hits
        if after < (1 - margins.lists_share) * before and stats.binom.cdf(after, before + after, 0.5) < _GROUP_CHANCE:
            reason = "the users whose lists moved furthest lost many of their hits"
            self.gates.append(RegressionGate("group_hits", None, True, Verdict.FAIL, reason))

    def check_stale_index(self, baseline: Records, other: Records) -> None:
        """An index may end before the newest tenth of the catalogue begins, and a model may seldom reach that tenth."""
        if "new_items" not in self._found or self._spoilt:
            return
        share = newer_than_offered(baseline, other)
        if share is not None and share > _STALE:
            reason = f"{share:.1%} of the items that the baseline offers are newer than any that it does"
            self.gates.append(RegressionGate("stale_index", None, True, Verdict.FAIL, reason))

    def check_own_failures(self) -> None:
        """A burst of errors is no real difference, but a target that fails where its baseline did not has regressed."""
        reason = "it failed that gate in its own run, and the baseline did not"
        failed_before = {gate.title for gate in self._pairing.baseline.summary.gates if gate.verdict is Verdict.FAIL}
        for own in self._pairing.other.summary.gates:
            if own.verdict is Verdict.FAIL and own.title not in failed_before:
                gate = RegressionGate(own.title, None, True, Verdict.FAIL, reason, own=True)
                self.gates.append(self._allowing_for_machine(gate, own.measure))

    def _allowing_for_machine(self, gate: RegressionGate, measure: Measure | None) -> RegressionGate:
        before = _taken_by_others(self._pairing.baseline)
        after = _taken_by_others(self._pairing.other)
        if before is None or after is None or after - before <= _BUSIER:
            return gate
        if (
            gate.verdict is not Verdict.FAIL
            or not measure
            or not _could_be_slowness(measure, self._pairing.other.summary)
        ):
            return gate
        reason = f"other work took {after:.0%} of the machine, against {before:.0%} for the baseline; run it again"
        return replace(gate, verdict=Verdict.INCONCLUSIVE, reason=reason)


def _has_no_figure(target: TargetSummary, gate: Gate) -> bool:
    figure = target.measures.get(gate.measure.name) if gate.measure else None
    return figure is not None and figure.value is None


def _taken_by_others(side: Side) -> float | None:
    busy = side.folder.manifest.busy.get(side.target)
    return busy.others + busy.stolen if busy else None


def _could_be_slowness(measure: Measure, target: TargetSummary) -> bool:
    if measure.counts_late:
        late = target.errors["408"] - target.injected["408"]
        return late > (target.failed - target.doomed) / 2
    return measure.timed


def _spoilt(found: dict[str, Difference]) -> bool:
    """Handing users their own history back scores well on hits and coverage, and mending that is no regression."""
    seen = [each for name, each in found.items() if MEASURES[name].counts_seen_items]
    return any(each.baseline > max(_SPOILT, 3 * each.value) for each in seen)


def _too_few(before: Tally, found: Difference, margin: float, outcome: Outcome) -> bool:
    if not isinstance(before, Ratio):
        return False
    if before.total < FEWEST_HITS:
        return True
    may_be_beyond_margin = min(found.interval) < -margin
    return outcome is not Outcome.MISSED and may_be_beyond_margin and reach_of(found.interval) > margin / 2
