"""What a target did to its users, each kind of harm in one plain clause with its evidence and its remedy."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from recstress.analyze.run.bottleneck import DEGRADED
from recstress.analyze.run.gates import Gate
from recstress.analyze.run.slices import Trouble
from recstress.analyze.run.target import TargetSummary
from recstress.analyze.witnesses.kinds_of_harm import Kind
from recstress.report.sentences import gate_words, list_findings, recovery_findings, timing
from recstress.report.sentences.explanations import EXPLANATIONS
from recstress.report.sentences.slice_findings import group_of
from recstress.report.sentences.statuses import failing
from recstress.report.sentences.verdicts import gate_texts
from recstress.report.sentences.witness_findings import kinds_in_words, only_mixed_up
from recstress.report.text import capitalised, counted, listed, ms, percent, secs
from recstress.scenario.model import Scenario
from recstress.verdict import Verdict, worst

# A harm weighs as much as the share of requests that it met, but for these.
_CRASH, _LEAK, _OTHER = 3, 2, 0
_NEARLY_ALL = 0.95
_MOST_REASONS = 2
_WORTH_A_WORD = 0.1  # of the failures


class Harm(NamedTuple):
    name: str  # of the target, call or page
    clause: str  # follows the name, and says when
    advice: str
    weight: float
    gates: list[Gate]  # those that it tells of
    cause: str = ""
    evidence: str = ""

    @property
    def verdict(self) -> Verdict | None:
        return worst(gate.verdict for gate in self.gates) if self.gates else None

    @property
    def in_brief(self) -> str:
        return _joined(f"{self.name} {self.clause}.", self.cause)

    @property
    def in_full(self) -> str:
        return _joined(self.in_brief, self.evidence)


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def harms_of(name: str, target: TargetSummary, scenario: Scenario) -> list[Harm]:
    """Of a target, or of one of its calls or pages. Each gate that failed is told of by exactly one."""
    found = list(_crash(name, target))
    if not target.calls:
        found += [*_failures(name, target, scenario), *_worse_lists(name, target, scenario)]
    told = [gate for harm in found for gate in harm.gates]
    missed = [gate for gate in target.gates if gate.verdict is Verdict.FAIL and not gate.part and gate not in told]
    return found + [_missed(name, target, gate) for gate in missed]


def _gates(target: TargetSummary, *keys: str) -> list[Gate]:
    """Those of the whole run."""
    return [gate for gate in target.gates if gate.key in keys and not gate.phase and not gate.part]


def _crash(name: str, target: TargetSummary) -> Iterator[Harm]:
    if gates := _gates(target, "crashes"):
        clause = "no longer served once the load was over"
        if target.crash:
            clause = f"crashed {secs(target.crash.at_s)} into the run"
        yield Harm(name, clause, gate_words.words_for("crashes").advice.format(name=name), _CRASH, gates)


def _when(found: timing.Timing) -> str:
    return f", {found.words}" if found.words else ""


def _cause(target: TargetSummary, trouble: Trouble) -> str:
    """A group in which the trouble concentrates, or else the bottleneck that goes with it."""
    for found in target.slices:
        if found.trouble == trouble and found.by != "time":
            how_many = "Most" if 2 * found.troubled > found.all_troubled else "Many"
            if found.troubled == found.all_troubled:
                how_many = "All"
            return f"{how_many} of {'the slow' if trouble == 'slow' else 'those'} requests {group_of(found)}."
    limit = target.bottleneck
    if limit and limit.name and (limit.trouble == DEGRADED) == (trouble == "degraded"):
        return f"The bottleneck was {limit.name}."
    return ""


def _failures(name: str, target: TargetSummary, scenario: Scenario) -> Iterator[Harm]:
    own = target.failed - target.doomed
    if not own:
        return
    share = own / target.requests
    is_page = target.role == "page"
    clause = f"failed {own:,} of {counted(target.requests, 'page view' if is_page else 'request')}"
    if not target.doomed:  # else the gate and the error rate each have another share
        clause += f" ({percent(share)})"
    when = timing.of_failures(target, scenario.warm_up)
    gates = _gates(target, "error_rate", "codes")
    gates += [gate for gate in target.gates if gate.unbounded and gate.unit == "ms" and not gate.phase]
    advice = _about_a_fault(when.fault, scenario) or _about_failures(target)
    yield Harm(
        name,
        clause + _when(when),
        advice=advice.format(name=name),
        weight=_OTHER if is_page else share,  # a page fails through its calls
        gates=gates,
        cause=_cause(target, "failed"),
        evidence=_joined(_during(target, when.fault), _how_they_failed(target)),
    )


def _during(target: TargetSummary, fault: str | None) -> str:
    """The share that failed while that fault lasted, since the share of the whole run makes it look mild."""
    figures = target.faults.get(fault or "")
    if not figures or figures.doomed:
        return ""
    return f"While that fault lasted, {percent(figures.failed / figures.requests, 2)} of the requests failed."


def _how_they_failed(target: TargetSummary) -> str:
    ways = []
    for reason, count in Counter(target.own_reasons).most_common(_MOST_REASONS):
        way = f"{count:,} {EXPLANATIONS[reason]}"
        if reason == "http_status":
            way = failing(target.statuses) or way
        elif reason == "late" and target.deadline_ms:
            way += f" of {ms(target.deadline_ms)}"
        ways.append(way)
    own = target.failed - target.doomed
    all_alike = own > 1 and ways[0].startswith(f"{own:,} ")
    sentences = [f"Of the failures, all {ways[0]}." if all_alike else f"Of the failures, {listed(ways)}."]
    doubted = target.generator.errors_in_doubt
    if doubted >= _WORTH_A_WORD * own:
        sentences.append(f"Delays of the generator may explain {doubted:,} of them, and those are not held against it.")
    if target.doomed:
        sentences.append(f"Injected faults made {target.doomed:,} more fail, which is not held against it.")
    return _joined(*sentences)


def _about_failures(target: TargetSummary) -> str:
    reasons = Counter(target.own_reasons)
    reason = max(reasons, key=lambda reason: reasons[reason], default="")
    count = reasons[reason]
    if reason in ("late", "no_reply", "not_sent"):
        return gate_words.FIND_THE_DELAY
    if count >= _NEARLY_ALL * target.requests:
        return "Check the address, the login and the call of {name}: `recstress check` shows one request and its reply."
    return gate_words.READ_THE_SAMPLES


def _about_a_fault(name: str | None, scenario: Scenario) -> str:
    """Empty if the harm did not come under a fault that points to a remedy."""
    fault = next((each for each in scenario.faults if each.name == name), None)
    if fault and fault.kind == "command":
        return (
            "Find why {name} loses requests while the command of that fault runs. In a deploy, drain each instance "
            "before it stops, and send it traffic only once it is ready."
        )
    if fault and fault.on_service:
        return "Check the time-out and the fallback that {name} has for the service that the fault hit."
    return ""


def _worse_lists(name: str, target: TargetSummary, scenario: Scenario) -> Iterator[Harm]:
    if not list_findings.is_degraded(target):
        return
    found = target.measures["degraded"]
    share = found.value or 0
    kinds = list(target.witnesses.kinds) if target.witnesses else []
    what = kinds_in_words([target.witnesses]) or "worse lists than it gives without load"
    clause = f"answered {list_findings.rough_share(found)} of requests with {what}"
    if target.ok < _NEARLY_ALL * target.requests:  # the share is of lists, which many requests did not get
        clause = f"sent {what} in place of {list_findings.rough_share(found)} of its lists"
    when = timing.of_degraded_lists(target, scenario.warm_up)
    gates = _gates(target, "degraded", "collapsed")
    if only_mixed_up(target):
        gates += _gates(target, "leaked")
    advice = _about_a_fault(when.fault, scenario) or gate_words.FIND_THE_SHORTCUT
    leaks = Kind.MIXED_UP in kinds
    yield Harm(
        name,
        clause + _when(when),
        advice=(gate_words.STOP_THE_LEAK if leaks else advice).format(name=name),
        weight=_LEAK if leaks else share * target.ok / target.requests,
        gates=gates,
        cause=_cause(target, "degraded"),
        evidence=_why_it_is_quiet(share, gates),
    )


def _why_it_is_quiet(share: float, gates: list[Gate]) -> str:
    if all(gate.verdict is Verdict.PASS for gate in gates) and any(share > gate.limit for gate in gates):
        return "It still passes, since falling back is right while a service is in trouble and just after."
    return "Those replies came in time and with no error, so a count of errors does not show them."


class GateFigures(NamedTuple):
    value: str
    limit: str


def gate_figures(gate: Gate) -> GateFigures:
    """As they stand in a sentence."""
    return GateFigures(*(text.lstrip("≤≥ ").rstrip("‰") for text in gate_texts(gate)))


def limit_in_words(gate: Gate) -> str:
    return f"the {'least allowed' if gate.at_least else 'limit'} is {gate_figures(gate).limit}"


def miss_in_words(gate: Gate, kinds: str = "") -> str:
    """It follows the target's name. `kinds` says what the degraded lists were, if that is known."""
    words = gate_words.words_for(gate.name)
    value = gate_figures(gate).value
    if gate.unbounded and gate.unit == "ms":
        return f"gave no list to so many requests that it missed {gate_words.the_limit(gate.name)}"
    if words.miss:
        return words.miss.format(value=value, which=gate_words.which(gate.name), lists=kinds or "a worse list")
    return f"missed {gate_words.the_limit(gate.name)} ({value})"


def _missed(name: str, target: TargetSummary, gate: Gate) -> Harm:
    words = gate_words.words_for(gate.name)
    clause = miss_in_words(gate)
    if gate.key == "recovery" and target.recoveries:
        clause = _slow_recovery(target, gate, gate_figures(gate).value)
    is_latency = gate.unit == "ms"
    return Harm(
        name,
        clause + gate_words.in_its_phase(gate),
        advice=words.advice.format(name=name),
        weight=_LEAK if gate.key == "leaked" else _OTHER,
        gates=[gate],
        cause=_cause(target, "slow") if is_latency else "",
        evidence=f"{capitalised(limit_in_words(gate))}.",
    )


def _slow_recovery(target: TargetSummary, gate: Gate, time: str) -> str:
    """The default gate times only the lists."""
    timed = [each for each in target.recoveries if each.lists_s or not gate.by_default] or target.recoveries
    slowest = max(timed, key=lambda each: math.inf if each.seconds is None else each.seconds)
    how = "did not recover" if gate.unbounded else f"took {time} to recover"
    return f"{how} after {recovery_findings.event(slowest)}"
