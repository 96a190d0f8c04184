"""A run's verdict and gates, as a headline, a table and JUnit cases."""

from collections.abc import Iterator

from recstress.analyze.run.gates import Gate
from recstress.analyze.run.summary import Summary, Targets
from recstress.analyze.run.target import TargetSummary
from recstress.report.document import Case, Table
from recstress.report.sentences.gaps import gap_sentences, with_gaps
from recstress.report.sentences.statuses import failing
from recstress.report.text import BY_UNIT, counted, listed
from recstress.taxonomy import KINDS, REQUEST
from recstress.verdict import Verdict

_INCOMPLETE = "The run is incomplete."


def gate_texts(gate: Gate) -> tuple[str, str]:
    """The value and the limit, with as many digits as it takes to tell them apart."""
    show = BY_UNIT[gate.unit]
    limit = f"{'≥' if gate.at_least else '≤'} {show(gate.limit, 6)}"
    if gate.unbounded:
        return "never" if gate.unit == "s" else "no list", limit
    digits = 3
    while digits < 9 and gate.value != gate.limit and show(gate.value, digits) == show(gate.limit, digits):
        digits += 1
    return show(gate.value, digits), limit


def headline(summary: Summary) -> str:
    targets = summary.targets
    if summary.verdict is Verdict.INCONCLUSIVE:
        return summary.problems[0] if summary.complete else f"{_INCOMPLETE} {summary.problems[0]}"
    sentence = _all_passed(targets) if summary.verdict is Verdict.PASS else _failures(summary)
    passed = {name: target if target.verdict is Verdict.PASS else None for name, target in targets.items()}
    return with_gaps(sentence, passed)


def _all_passed(targets: Targets) -> str:
    who = next(iter(targets)) if len(targets) == 1 else f"All {len(targets)} targets"
    which = "the gates that could be judged" if any(each.not_judged for each in targets.values()) else "every gate"
    return f"{who} passed {which}."


def _failures(summary: Summary) -> str:
    clauses = []
    for name, target in summary.targets.items():
        failed = [gate.title for gate in target.gates if gate.verdict is Verdict.FAIL]
        if failed:
            clauses.append(f"{name} failed {', '.join(failed)}")
    sentence = "; ".join(clauses) + "."
    return sentence if summary.complete else f"{sentence} {_INCOMPLETE}"


def stands_out(gate: Gate) -> bool:
    """There are many default gates, so those that hold get no row of their own."""
    if not gate.by_default or gate.verdict is not Verdict.PASS:
        return True
    return gate.measure is not None and gate.measure.gate_always_shown


def _held_by_excusing_fallbacks(target: TargetSummary, gate: Gate) -> bool:
    """Whether the report shows a figure beyond the limit, though the gate's own is within it."""
    measure = gate.measure
    if not measure or not measure.excuses_fallbacks or gate.part or gate.phase or gate.value is None:
        return False
    if gate.key == "labels":
        return bool(target.faults)
    of_whole_run = target.measures[measure.name].value if measure.name in target.measures else None
    return of_whole_run is not None and of_whole_run > gate.limit >= gate.value


def gates_table(targets: Targets) -> Table:
    gates: list[tuple[str, Gate]] = []
    for name, target in targets.items():
        gates += [(name, gate) for gate in target.gates]
    rows = [[name, gate.title, *gate_texts(gate), gate.verdict] for name, gate in gates if stands_out(gate)]
    notes = []
    if held := [gate.key for _, gate in gates if not stands_out(gate)]:
        notes.append(f"{counted(len(held), 'further default gate')} held, on {', '.join(dict.fromkeys(held))}.")
    if any(each.doomed for each in targets.values()):
        notes.append("Gates leave out the requests that an injected fault doomed.")
    excusing = [gate.name for name, gate in gates if _held_by_excusing_fallbacks(targets[name], gate)]
    if excusing:
        notes.append(
            "Falling back is right while a service is in trouble, and for a short time after any fault. "
            f"That time is left out of {listed(list(dict.fromkeys(excusing)))}."
        )
    if any(gate.unbounded and gate.unit == "ms" for _, gate in gates):
        notes.append("A failed request counts as slower than any limit, so failing fast cannot pass a latency gate.")
    notes += gap_sentences({name: target.not_judged for name, target in targets.items()})
    return Table(
        ["target", "gate", "value", "limit", "verdict"],
        rows,
        note=" ".join(notes),
        labels=2,
        deciding=["value", "verdict"],
    )


def cases(summary: Summary) -> Iterator[Case]:
    for name, target in summary.targets.items():
        for gate in target.gates:
            value, limit = gate_texts(gate)
            message = f"value {value}, limit {limit}."
            if gate.verdict is Verdict.INCONCLUSIVE:
                message += " " + " ".join(target.problems or summary.problems)
            if statuses := _statuses(target, gate):
                message += f" {statuses}."
            yield Case(name, gate.title, gate.verdict, message)
        for title, reason in target.not_judged.items():
            yield Case(name, title, None, f"Not judged, because {reason}.")


def _statuses(target: TargetSummary, gate: Gate) -> str:
    """Of the messages that the gate counts the failures of."""
    kind = gate.measure.statuses_of if gate.measure else None
    if kind in target.notifications:
        return failing(target.notifications[kind].statuses)
    if kind != KINDS[REQUEST] or gate.part in target.pages:
        return ""
    judged = target.calls.get(gate.part, target) if gate.part else target
    if gate.phase in judged.phases:
        return failing(judged.phases[gate.phase].statuses)
    return failing(judged.statuses)
