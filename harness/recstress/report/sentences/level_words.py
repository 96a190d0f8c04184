"""What became of a target in one trial of a study, as clauses that follow its name."""

from collections.abc import Iterator, Mapping, Sequence

from recstress.analyze.comparing.levels import Level
from recstress.analyze.measures.hits import KNEW_THE_VIEWS
from recstress.analyze.run.gates import Gate
from recstress.report.sentences.gate_words import in_its_phase
from recstress.report.sentences.harms import limit_in_words, miss_in_words
from recstress.report.sentences.witness_findings import kinds_in_words
from recstress.report.text import counted, listed, ms, percent
from recstress.verdict import Verdict

_MOST_MISSES = 3
_MOST_IN_HEADLINE = 2


def missed_gates(level: Level) -> list[Gate]:
    """Without those that only tell of another's harm a second time. A crash comes first, and then failed requests."""
    failed = [gate for gate in level.gates if gate.verdict is Verdict.FAIL]
    keys = {gate.key for gate in failed}
    if "degraded" in keys:
        failed = [gate for gate in failed if gate.key != "collapsed"]
    if "error_rate" in keys:
        failed = [gate for gate in failed if not (gate.unbounded and gate.unit == "ms")]
    return sorted(failed, key=lambda gate: (gate.key != "crashes", gate.key != "error_rate"))


def miss(level: Level, gate: Gate) -> str:
    if gate.key == "crashes":
        return "stopped serving"
    kinds = "" if gate.part else kinds_in_words(level.witnesses_by_call.values())
    clause = miss_in_words(gate, kinds) + in_its_phase(gate)
    if gate.part:
        return f"{clause} in {gate.part}"
    if gate.key == "error_rate" and not gate.phase and percent(gate.value) != percent(level.error_rate):
        return f"{clause} beyond those that injected faults made fail"
    return clause


def first_misses(level: Level) -> str:
    """For a headline."""
    return listed([miss(level, gate) for gate in missed_gates(level)[:_MOST_IN_HEADLINE]])


def _with_its_limit(level: Level, gate: Gate) -> str:
    clause = miss(level, gate)
    if gate.key == "crashes":
        return clause
    mostly_late = gate.key == "error_rate" and level.mostly_late
    return f"{clause} ({'most were late; ' if mostly_late else ''}{limit_in_words(gate)})"


def kept(levels: Sequence[Level]) -> str:
    return "passed what could be judged" if any(each.not_judged for each in levels) else "passed"


def outcome(level: Level) -> str:
    if gates := missed_gates(level):
        clauses = [_with_its_limit(level, gate) for gate in gates[:_MOST_MISSES]]
        if further := gates[_MOST_MISSES:]:
            clauses.append(f"missed {counted(len(further), 'more limit')}")
        return listed(clauses)
    start = kept([level]) if level.verdict is Verdict.PASS else "could not be judged"
    if level.error_rate:
        return f"{start}, and {percent(level.error_rate)} of requests failed, counting any that injected faults hit"
    if not level.requests:
        return start
    return f"{start}, and answered 99% of requests within {ms(level.latency_ms.p99)}"


def known_views(targets: Mapping[str, Sequence[Level]]) -> Iterator[str]:
    for name, levels in targets.items():
        if knowing := sum(level.knew_the_views for level in levels):
            yield f"{name} has no figure for hits in {counted(knowing, 'trial')}, as {KNEW_THE_VIEWS.reason}."
