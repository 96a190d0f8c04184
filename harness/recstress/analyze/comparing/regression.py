"""The regression gate: is a target worse than its baseline, beyond chance and by enough to matter?"""

import numpy as np
import pandas as pd
import scipy
from msgspec import Struct
from msgspec.structs import replace

from recstress.analyze.comparing import paired_latency
from recstress.analyze.comparing.changes import Changes, Kind
from recstress.analyze.comparing.differences import Comparison, Difference, tallies
from recstress.analyze.comparing.examples import Example
from recstress.analyze.comparing.list_kinds import ListKinds
from recstress.analyze.comparing.lost_items import LostItems
from recstress.analyze.comparing.movement import Movement
from recstress.analyze.comparing.own_gates import (
    BUSIER,
    could_be_slowness,
    mirrored_excuse,
    same_gate,
    taken_by_others,
)
from recstress.analyze.comparing.paired_lists import PairedLists
from recstress.analyze.comparing.pairing import Pairing, Side
from recstress.analyze.lists.reference import Marks
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.gate_checker import Limit, Outcome
from recstress.analyze.measures.hits import KNEW_THE_VIEWS
from recstress.analyze.measures.measure import SAME_TRAFFIC, Margins, Measure, Unknown
from recstress.analyze.run.gates import Gate
from recstress.analyze.run.target import TargetSummary
from recstress.analyze.statistics.intervals import STRETCHES, reach_of
from recstress.analyze.statistics.tally import Ratio, Tally
from recstress.analyze.witnesses.cost import FEWEST_HITS
from recstress.verdict import Verdict

KINDS_OF_CHANGE = "kinds_of_change"  # among what was not judged, if the lists could not be paired
_UNAWARE = 0.5  # a target that is not told of a view offers that item the more often the better it foretold it
_SPOILT = 0.25  # of the baseline's lists
_GROUP_CHANCE = 0.001  # that a group of users lost so many hits with lists that are as good
_FEWEST_ASKERS = 20
_CLEARLY = 1 / 3  # of its margin, that the whole interval of a difference must exceed where the machine can cause it
_FIFTHS = np.repeat(np.eye(5), STRETCHES // 5, axis=1)  # as resamples, each of which draws one fifth of a run
_IN_A_SPELL = "it was clearly slower only in part of the run, as a busy machine can make it; run it again"
_OWES_TO_SEEN = "the baseline owes its figure to items that users had already seen"
_ONE_KNEW = "one of the two already knew the log's views; give both a `reset`"
_LOST_IN_NOISE = "it was worse by more than the margin, but only as much as a busy machine can make it"
_REASONS = {
    Outcome.MAY_BE_CHANCE: "it is worse by more than the margin, but that may be chance; a longer run would tell",
    Outcome.MAY_BE_THE_HARNESS: "it is worse, but only through delays of the generator; run it again",
}


class RegressionGate(Struct, frozen=True):
    name: str
    margin: float | None
    large: bool
    verdict: Verdict
    reason: str | None = None  # for its verdict, where the difference does not show it
    own: Gate | None = None  # if it is a gate of the target's own run
    baseline_failed: bool = False  # that gate too


class GatedComparison(Comparison, frozen=True):
    gates: list[RegressionGate]
    not_judged: dict[str, str]  # what could not be gated, each with the reason
    movement: Movement | None
    changes: Changes
    examples: list[Example]
    mirrored: bool
    least_overlap: float | None
    twin: str | None  # of the baseline
    twin_differences: dict[str, float]  # from the baseline, by gate
    twin_failed: list[str]  # the gates that it would fail as a candidate

    def found(self, gate: str) -> Difference | None:
        return self.changes[gate].found if gate in self.changes else self.measures.get(gate)

    def with_verdict(self, verdict: Verdict) -> list[RegressionGate]:
        return [gate for gate in self.gates if gate.verdict is verdict]


class Gating:
    """Collects the gates of one pairing."""

    def __init__(
        self, pairing: Pairing, found: dict[str, Difference], margins: Margins, noise: GatedComparison | None
    ) -> None:
        self._pairing = pairing
        self._found = found
        self._margins = margins
        self._noise = noise
        self._spoilt = _spoilt(found)
        self._replaced: set[str] = set()  # the measures for which the paired requests give a sharper gate
        self._marks: dict[str, Marks] = {}  # by gate, the sampled requests that show it
        self._timed: pd.Series | None = None  # the seq of the requests whose latency can be compared, if not all
        self.gates: list[RegressionGate] = []
        self.not_judged: dict[str, str] = {}
        self.changes: Changes = {}
        self.twin_differences: dict[str, float] = {}

    def telling_requests(self) -> Marks | None:
        """Those of the sample that show the first of the gates on lists that failed."""
        failed = [gate.name for gate in self.gates if gate.verdict is Verdict.FAIL]
        return next((self._marks[name] for name in failed if name in self._marks), None)

    def _undecided(self, name: str, reason: str, own: Gate | None = None) -> None:
        self.gates.append(RegressionGate(name, None, False, Verdict.INCONCLUSIVE, reason, own))

    def check_lists(self, paired: PairedLists | None) -> None:
        if not paired or paired.askers < _FEWEST_ASKERS:
            self.not_judged[KINDS_OF_CHANGE] = _why_unpaired(paired)
            return
        sample = paired.sample
        kinds = ListKinds(sample)
        changes = kinds.changes(self._margins.changed_share)
        self._marks |= kinds.marks
        if "credited" in sample.requests:
            self._marks["hits"] = (sample.requests["credited_before"] > sample.requests["credited"]).to_numpy()
        self._replaced.add("new_items")
        if any(_is_mended(change.found, self._margins.changed_share) for change in changes.values()):
            # A fallback is quick, and mending one is no regression.
            self._timed = sample.requests["seq"][kinds.ordinary]
        if self._spoilt:
            self.not_judged[Kind.LOST_ITEMS] = _OWES_TO_SEEN
        elif _leftover_hides_items(self._pairing):
            self.not_judged[Kind.LOST_ITEMS] = _ONE_KNEW
        else:
            lost = LostItems(sample, kinds.ordinary)
            changes |= lost.changes(self._margins.changed_share)
            self._marks |= lost.marks
        degraded = self._pairing.other.summary.measures["degraded"].above_chance
        for name, change in changes.items():
            # A target that is short of time falls back, or gives what it has by then.
            by_machine = name in kinds.marks and (self._pairing.mirrored or degraded)
            self._check_difference(name, change.found, change.margin, by_machine)
        self.changes |= changes

    def check_latency(self, baseline: Records, other: Records) -> None:
        if not self._pairing.mirrored and self._timed is None:
            return
        if other.settings.calls and not other.folder.page:  # each of its calls is paired by itself
            self._replaced.update(paired_latency.REPLACED)
            return
        changes = paired_latency.latency_changes(baseline, other, self._margins, self._timed)
        for name, change in changes.items():
            if self._timed is None or name == Kind.LATENCY:
                self._check_difference(name, change.found, change.margin, by_machine=True)
            else:
                self.not_judged[name] = "the baseline fell back for many users, which spared it their queues"
            self._replaced.update(paired_latency.REPLACED)
        self.changes |= changes

    def check_measures(self, records: Records) -> None:
        if self._pairing.baseline.summary.leftover:
            self.not_judged["hits"] = f"the baseline has none, as {KNEW_THE_VIEWS.reason}"
        best_case = self._pairing.differences_of(tallies(records.best_case))
        for name, before in self._pairing.comparable.items():
            measure = MEASURES[name]
            if not measure.margin or isinstance(before, Unknown):
                continue
            margin = measure.margin(self._margins, before.value)
            if measure.avoidable and not measure.avoidable(records):
                margin = max(margin, _UNAWARE)
            after = self._pairing.other.tallies[name]
            if isinstance(after, Unknown) and measure.always_shown:
                self._undecided(name, f"unlike the baseline, it has no such figure, as {after.reason}")
            elif name in self._found and name not in self._replaced:
                self._check_measure(measure, margin, before, best_case.get(name))

    def _check_measure(self, measure: Measure, margin: float, before: Tally, best: Difference | None) -> None:
        name = measure.name
        found = self._found[name]
        best_case = best.difference if best and best.real else None
        outcome = Limit.on_difference(measure, margin).check(found.difference, found.real, lambda: best_case)
        if outcome is not Outcome.HELD and self._spoilt and measure.flattered_by_seen_items:
            self.not_judged[name] = _OWES_TO_SEEN
            del self._found[name]
        elif measure.blunt and isinstance(before, Ratio) and before.total < FEWEST_HITS:
            self.not_judged[name] = f"the baseline had only {before.total:,.0f}, which is too few to tell"
            del self._found[name]
        elif measure.blunt and _may_hide_a_loss(found, margin, outcome):
            loss = f"{margin / before.value:.0%}"
            self.not_judged[name] = f"the run is too short to rule out a loss of {loss}"
        else:
            by_machine = could_be_slowness(measure, self._pairing.other.summary)
            self._add(name, found, margin, outcome, by_machine, sign=-1 if measure.higher_is_better else 1)

    def _check_difference(self, name: str, found: Difference, margin: float, by_machine: bool) -> None:
        outcome = Outcome.HELD
        if found.difference > margin:
            outcome = Outcome.MISSED if found.real else Outcome.MAY_BE_CHANCE
        self._add(name, found, margin, outcome, by_machine, sign=1)

    def _add(self, name: str, found: Difference, margin: float, outcome: Outcome, by_machine: bool, sign: int) -> None:
        """`by_machine` says whether a busy machine can cause the difference, and `sign` which way is worse."""
        gate = RegressionGate(name, margin, outcome is not Outcome.HELD, outcome.verdict, _REASONS.get(outcome))
        gate = self._allowing_for_twin(gate, margin, worse_by=sign * found.difference)
        if not by_machine or gate.verdict is Verdict.PASS:
            self.gates.append(gate)
        elif not self._pairing.mirrored:
            self.gates.append(self._allowing_for_spells(self._allowing_for_machine(gate), margin))
        elif outcome is Outcome.MISSED and min(sign * end for end in found.interval) > _CLEARLY * margin:
            self.gates.append(gate)
        else:
            self.not_judged[name] = _LOST_IN_NOISE

    def _allowing_for_twin(self, gate: RegressionGate, margin: float, worse_by: float) -> RegressionGate:
        """What the twin differs by, either way, is added to the margin, unless that is itself beyond the margin."""
        of_twin = self._noise.found(gate.name) if self._noise else None
        if not self._noise or not of_twin:
            return gate
        self.twin_differences[gate.name] = of_twin.difference
        noise = abs(of_twin.difference)
        if not gate.large or worse_by > margin + noise:
            return gate
        if noise <= margin or not of_twin.real:
            return RegressionGate(gate.name, margin + noise, False, Verdict.PASS)
        reason = f"the twin {self._noise.target} differs from the baseline about as much; make those two alike"
        return replace(gate, verdict=Verdict.INCONCLUSIVE, reason=reason)

    def _allowing_for_machine(self, gate: RegressionGate) -> RegressionGate:
        before = taken_by_others(self._pairing.baseline)
        after = taken_by_others(self._pairing.other)
        if gate.verdict is not Verdict.FAIL or before is None or after is None or after - before <= BUSIER:
            return gate
        reason = f"other work took {after:.0%} of the machine, against {before:.0%} for the baseline; run it again"
        return replace(gate, verdict=Verdict.INCONCLUSIVE, reason=reason)

    def _allowing_for_spells(self, gate: RegressionGate, margin: float) -> RegressionGate:
        """Any two runs differ by a little. So an interval can exclude zero though one spell makes all the rest."""
        if gate.verdict is not Verdict.FAIL or gate.name not in paired_latency.REPLACED:
            return gate
        least = _CLEARLY * margin
        if min(self._found[gate.name].interval) > least and self._is_slower_throughout(gate.name, least):
            return gate
        return replace(gate, verdict=Verdict.INCONCLUSIVE, reason=_IN_A_SPELL)

    def _is_slower_throughout(self, percentile: str, least_ms: float) -> bool:
        """In all fifths of the run but one. That is asked only if the scenario treats all of them alike."""
        scenario = self._pairing.other.folder.scenario
        if scenario.load.shape != "constant" or scenario.faults:
            return True
        before, after = (side.tallies[percentile] for side in (self._pairing.baseline, self._pairing.other))
        assert not isinstance(before, Unknown) and not isinstance(after, Unknown)
        return bool(np.sum(after.resampled(_FIFTHS) - before.resampled(_FIFTHS) <= least_ms) <= 1)

    def check_overlap(self, moved: Movement | None) -> None:
        least = self._margins.least_overlap
        if least is None:
            return
        if not moved:
            self._undecided("overlap", _why_unpaired(None))
        elif moved.by_rank < least and moved.baseline_is_erratic:
            reason = f"the baseline's lists overlap only {moved.floor:.0%} with its own, so overlap says little of it"
            self._undecided("overlap", reason)
        elif moved.kept >= least:
            self.gates.append(RegressionGate("overlap", None, False, Verdict.PASS))
        elif self._pairing.baseline.summary.knew_the_views != self._pairing.other.summary.knew_the_views:
            self._undecided("overlap", _ONE_KNEW)
        else:
            at_most = (moved.by_rank + reach_of(moved.by_rank_interval)) / (moved.floor or 1)
            outcome = Outcome.MISSED if at_most < least else Outcome.MAY_BE_CHANCE
            self.gates.append(RegressionGate("overlap", None, True, outcome.verdict, _REASONS.get(outcome)))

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
            self._undecided("same_traffic", reason)

    def check_judged_alike(self) -> None:
        target = self._pairing.other.summary
        for gate in self._pairing.baseline.summary.gates:
            why = target.not_judged.get(gate.title)
            if why and _has_no_figure(target, gate):
                reason = f"the baseline was judged on this and the target was not, as {why}"
                self._undecided(gate.title, reason, replace(gate, value=None))

    def check_group_hits(self, moved: Movement | None) -> None:
        """Which side is wrong about a group of users shows only in their hits."""
        if not moved or not moved.group or not moved.group.hits:
            return
        before, after = moved.group.hits
        is_large = after < (1 - self._margins.lists_share) * before
        if is_large and scipy.stats.binom.cdf(after, before + after, 0.5) < _GROUP_CHANCE:
            reason = "the users whose lists moved furthest lost many of their hits"
            self.gates.append(RegressionGate("group_hits", self._margins.lists_share, True, Verdict.FAIL, reason))

    def check_own_gates(self, peers: list[Side]) -> None:
        """The `peers` are the baseline and its twin."""
        for own in self._pairing.other.summary.gates:
            if own.verdict is Verdict.PASS:
                continue
            theirs = same_gate(self._pairing.baseline, own)
            baseline_failed = bool(theirs and theirs.verdict is Verdict.FAIL)
            if self._pairing.mirrored:
                self._check_mirrored_gate(own, baseline_failed, peers)
            elif own.verdict is Verdict.FAIL and not baseline_failed:
                gate = RegressionGate(own.title, None, True, Verdict.FAIL, "the baseline did not fail it", own)
                by_machine = own.measure and could_be_slowness(own.measure, self._pairing.other.summary)
                self.gates.append(self._allowing_for_machine(gate) if by_machine else gate)

    def _check_mirrored_gate(self, own: Gate, baseline_failed: bool, peers: list[Side]) -> None:
        """The run has no other verdict, so a gate counts even if the baseline fails it too."""
        if excuse := mirrored_excuse(own, self._pairing.other, peers):
            self.not_judged[f"its own gate {own.title}"] = excuse
        elif own.verdict is Verdict.INCONCLUSIVE:
            self._undecided(own.title, own.reason or "", own)
        else:
            reason = "the baseline fails it too" if baseline_failed else "the baseline did not fail it"
            self.gates.append(RegressionGate(own.title, None, True, Verdict.FAIL, reason, own, baseline_failed))


def _leftover_hides_items(pairing: Pairing) -> bool:
    """The items that users are about to view seem lost if the candidate drops them, or the baseline favours them."""
    before, after = (side.summary.leftover for side in (pairing.baseline, pairing.other))
    if before and not after:
        return before.effect == "favours"
    return bool(after and not before)


def _is_mended(found: Difference, margin: float) -> bool:
    """Whether the baseline would clearly fail, if it were the candidate."""
    return found.real and -found.difference > max(margin, found.value)


def _why_unpaired(paired: PairedLists | None) -> str:
    if paired:
        return f"fewer than {_FEWEST_ASKERS} users got a list from both"
    return 'no request got a list from both; give the runs the same --seed, or set assignment = "mirror"'


def _has_no_figure(target: TargetSummary, gate: Gate) -> bool:
    figure = target.measures.get(gate.measure.name) if gate.measure else None
    return figure is not None and figure.value is None


def _spoilt(found: dict[str, Difference]) -> bool:
    """Handing users their own history back scores well on hits and coverage, and mending that is no regression."""
    seen = [each for name, each in found.items() if MEASURES[name].counts_seen_items]
    return any(each.baseline > max(_SPOILT, 3 * each.value) for each in seen)


def _may_hide_a_loss(found: Difference, margin: float, outcome: Outcome) -> bool:
    may_be_beyond_margin = min(found.interval) < -margin
    return outcome is not Outcome.MISSED and may_be_beyond_margin and reach_of(found.interval) > margin / 2
