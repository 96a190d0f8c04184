"""A run's first screen: its headline, what happened to users and when, the cost, what to do, and what is open."""

from collections.abc import Iterator, Mapping

from recstress.analyze.run.summary import Summary
from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.records.manifest import INTERRUPTED
from recstress.report.document import Story
from recstress.report.sentences import gate_words, timing
from recstress.report.sentences.costs import costs
from recstress.report.sentences.gaps import gap_sentences, sights, unseen, with_gaps
from recstress.report.sentences.harms import Harm, harms_of
from recstress.report.sentences.list_findings import is_degraded
from recstress.report.sentences.terms import explained
from recstress.report.text import counted, listed, ms, secs
from recstress.scenario.model import Scenario
from recstress.verdict import Verdict

_MOST_HARMS = 4
_MOST_TARGETS = 2  # of which a headline tells, or whose health has a sentence of its own
_MOST_SENTENCES = 3  # of each of the other answers


def stop_in_words(at_s: float, scenario: Scenario) -> str:
    return f"stopped after {secs(round(at_s, 1))} of the planned {secs(scenario.load.length)}"


def run_story(summary: Summary, scenario: Scenario, early_ends: Mapping[str, float]) -> Story:
    run = _Run(summary, scenario, early_ends)
    return Story(run.headline(), explained(run.happened(), _few(run.cost()), _few(run.advice()), run.unchecked()))


def _few(sentences: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, sentences)))[:_MOST_SENTENCES]


def _worst_first(harms: list[Harm]) -> list[Harm]:
    return sorted(harms, key=lambda harm: (harm.verdict is not Verdict.FAIL, -harm.weight))


class _Run:
    def __init__(self, summary: Summary, scenario: Scenario, early_ends: Mapping[str, float]) -> None:
        self._summary = summary
        self._scenario = scenario
        self._early_ends = early_ends
        self._targets = summary.targets
        self._parts = with_parts(summary.targets)
        self._by_target: dict[str, list[Harm]] = {}
        for name, target in summary.targets.items():
            parts = with_parts({name: target}).items()
            self._by_target[name] = _worst_first([harm for part in parts for harm in harms_of(*part, scenario)])
        self._harms = _worst_first([harm for harms in self._by_target.values() for harm in harms])
        self._passes = {name: each if each.verdict is Verdict.PASS else None for name, each in self._targets.items()}

    def headline(self) -> str:
        if self._summary.verdict is Verdict.PASS:
            return with_gaps(self._passed(), self._passes, sights(self._passes))
        if self._summary.verdict is Verdict.FAIL:
            return " ".join([*self._failed(), *self._incomplete()])
        cause = self._problems()[0]
        if not self._summary.complete and not self._early_ends and INTERRUPTED in cause.lower():
            return "The run is incomplete: it was interrupted after the load, before its last checks."
        return " ".join([cause, *self._incomplete()])

    def _passed(self) -> str:
        name, *others = self._targets
        if not others and not self._harms and not self._targets[name].doomed:
            return _all_was_well(name, self._targets[name])
        who = "Each target" if others else name
        unjudged = any(each.not_judged for each in self._targets.values())
        kept = f"{who} passed what could be judged" if unjudged else f"{who} passed"
        if self._harms:
            worst = self._harms[0]
            return f"{kept}, though {'it' if worst.name == who else worst.name} {worst.clause}."
        if any(each.doomed for each in self._targets.values()):
            return f"{kept}. The only requests that failed were those that injected faults made fail."
        return f"{kept}, and answered every request in time."

    def _failed(self) -> Iterator[str]:
        worst_of_each = [harms[0] for harms in self._by_target.values() if harms]
        failed = _worst_first([harm for harm in worst_of_each if harm.verdict is Verdict.FAIL])
        for harm in failed[:_MOST_TARGETS]:
            yield harm.in_brief
        if further := failed[_MOST_TARGETS:]:
            yield f"{counted(len(further), 'more target')} failed."

    def _incomplete(self) -> Iterator[str]:
        if self._summary.complete:
            return
        stops = []
        for name, at_s in self._early_ends.items():
            load = f"the load on {name}" if len(self._targets) > 1 else "the load"
            stops.append(f"{load} {stop_in_words(at_s, self._scenario)}" if at_s else f"{load} has no record")
        yield f"The run is incomplete: {listed(_few(stops))}." if stops else "The run is incomplete."

    def _problems(self) -> list[str]:
        """With each gate's name put into words."""
        gates = [gate for part in self._parts.values() for gate in part.gates]
        problems = []
        for problem in self._summary.problems:
            for gate in sorted(gates, key=lambda gate: -len(gate.title)):
                in_words = gate_words.the_limit(gate.name) + gate_words.in_its_phase(gate)
                problem = problem.replace(f"the gate {gate.title}", in_words)
            problems.append(problem)
        return problems

    def happened(self) -> list[str]:
        recorded = self._recorded()
        if self._summary.verdict is Verdict.INCONCLUSIVE:
            return ["The run cannot say for sure, for the reason above. Below is only what it recorded.", *recorded]
        return recorded

    def _recorded(self) -> list[str]:
        sentences = [_judged(harm) for harm in self._harms[:_MOST_HARMS]]
        if further := self._harms[_MOST_HARMS:]:
            sentences.append(f"The gates and tables below tell of {len(further):,} more.")
        sound = {
            name: each
            for name, each in self._targets.items()
            if each.requests and each.failed == each.doomed and not self._by_target[name]
        }
        if len(sound) > _MOST_TARGETS:
            return [*sentences, f"No harm was seen from {listed(list(sound))}."]
        sentences += [_health(name, each) for name, each in sound.items()]
        return sentences or ["No request for a list has a record."]

    def cost(self) -> list[str]:
        harmed = [harm.name for harm in self._harms] or list(self._parts)
        sentences = []
        for name in dict.fromkeys(harmed):
            if _answers_for_its_figures(self._parts[name]):
                sentences += costs(name, self._parts[name], self._summary.comparisons)
        if sentences:
            return sentences
        if self._summary.verdict is Verdict.INCONCLUSIVE:
            return ["That is not known, since the run has no verdict."]
        if self._harms:
            return ["The run has no price for harm of this kind."]
        return [f"No loss of {'hits' if self._scenario.load.log else 'simulated clicks'} was seen."]

    def advice(self) -> list[str]:
        if self._summary.verdict is Verdict.INCONCLUSIVE:
            advice = [f"Do not take this for a pass or a failure. {self._remedy()}"]
            if self._harms and INTERRUPTED in self._problems()[0].lower():
                advice.append("Look into the harm that it recorded before it stopped, too.")
            return advice
        if self._summary.verdict is Verdict.FAIL:
            return [harm.advice for harm in self._harms if harm.verdict is Verdict.FAIL]
        first = "Nothing that was checked has to be fixed."
        if self._harms:
            first = "Nothing has to be fixed to pass. Decide whether your users can bear what happened."
        return [
            first,
            "`recstress capacity` finds the highest rate that holds, and `recstress explore` shows what users get "
            "when a service behind it is slow or down.",
        ]

    def _remedy(self) -> str:
        """A problem of more than one sentence ends with its remedy."""
        problem = self._problems()[0]
        if INTERRUPTED in problem.lower():
            return "Run it again, and let it finish."
        cause, _, remedy = problem.rpartition(". ")
        return f"{remedy} Then run it again." if cause else gate_words.FIX_THE_CAUSE

    def unchecked(self) -> list[str]:
        problems = self._problems()
        if self._summary.verdict is Verdict.INCONCLUSIVE:
            problems = problems[1:]  # the first is the headline
        gaps = gap_sentences({name: target.not_judged for name, target in self._targets.items()})
        sentences = problems + gaps + unseen(self._passes)
        if len(sentences) > _MOST_SENTENCES:
            sentences[_MOST_SENTENCES:] = ["The gates and findings below say what else is open."]
        return [*sentences, self._scope()]

    def _scope(self) -> str:
        sentence = "A longer or heavier load was not tried"
        if not self._scenario.faults:
            sentence += ", and no fault was injected"
        if not self._scenario.load.log:
            sentence += ". The traffic was made up, and not replayed from your log"
        return f"{sentence}."


def _answers_for_its_figures(target: TargetSummary) -> bool:
    """It does not if its run broke down, or if the generator's delays made it miss a limit."""
    excused = any(gate.verdict is Verdict.INCONCLUSIVE and not gate.reason for gate in target.gates)
    return not excused and (target.trusted or target.verdict is Verdict.FAIL)


def _judged(harm: Harm) -> str:
    within = harm.verdict is Verdict.PASS and harm.gates[0].key == "error_rate"
    return f"{harm.in_full} That is within the limit." if within else harm.in_full


def _in_time(target: TargetSummary) -> str:
    return f"within {ms(target.deadline_ms)}" if target.deadline_ms else "in time"


def _all_was_well(name: str, target: TargetSummary) -> str:
    sentence = f"{name} answered every request in time"
    if _lists_held(target) and not target.not_judged:
        sentence += ", and its lists held up under the load"
    return f"{sentence}."


def _lists_held(target: TargetSummary) -> bool:
    calls = target.calls.values() if target.calls else [target]
    judged = all(each.lists["degraded"] is not None and not is_degraded(each) for each in calls)
    return judged and target.verdict is Verdict.PASS and "degraded" not in target.not_judged


def _faults(target: TargetSummary, names: list[str]) -> str:
    if len(names) > _MOST_SENTENCES:
        return f"{len(names):,} injected faults"
    with_times = [timing.of_fault(target, name) for name in names]
    return f"the injected {'faults' if len(names) > 1 else 'fault'} {listed(with_times)}"


def _health(name: str, target: TargetSummary) -> str:
    """Of a target that did no harm."""
    requests = counted(target.requests, "request")
    met = [fault for fault, each in target.faults.items() if each.requests and each.windows]
    if target.doomed:
        dooming = _faults(target, [fault for fault in met if target.faults[fault].doomed] or met)
        sentence = (
            f"{name} answered {target.ok:,} of {requests} {_in_time(target)}. "
            f"The other {target.doomed:,} were made to fail by {dooming}, which is not held against it."
        )
    else:
        sentence = f"{name} answered {requests}, each {_in_time(target)}."
        if met:
            sentence += f" None failed during {_faults(target, met)}."
    if _lists_held(target):
        sentence += " Its lists were as good under the load as without it, as far as the run could see."
    return sentence
