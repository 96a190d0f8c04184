"""A run's gates, as a table and as JUnit cases."""

from collections.abc import Iterator

from recstress.analyze.run.gates import Gate
from recstress.analyze.run.summary import Summary, Targets
from recstress.analyze.run.target import TargetSummary
from recstress.report.document import Case, Table
from recstress.report.sentences.gaps import gap_sentences
from recstress.report.sentences.statuses import failing
from recstress.report.text import BY_UNIT, counted, listed, percent
from recstress.taxonomy import KINDS, REQUEST
from recstress.verdict import Verdict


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


def stands_out(gate: Gate) -> bool:
    """There are many default gates, so those that hold get no row of their own."""
    if not gate.by_default or gate.verdict is not Verdict.PASS:
        return True
    return gate.measure is not None and gate.measure.gate_always_shown


def _excuses_fallbacks(target: TargetSummary, gate: Gate) -> bool:
    measure = gate.measure
    if not measure or not measure.excuses_fallbacks or gate.value is None:
        return False
    return bool(target.faults) if gate.key == "labels" else bool(_of_the_whole_run(target, gate))


def _of_the_whole_run(target: TargetSummary, gate: Gate) -> str:
    """The share that the findings give, if the gate's own is another."""
    judged = (target.pages | target.calls).get(gate.part or "", target)
    if gate.phase or gate.value is None:
        return ""
    if gate.key == "error_rate":
        whole = judged.error_rate
    elif gate.measure and gate.measure.excuses_fallbacks and gate.measure.name in judged.measures:
        whole = judged.measures[gate.measure.name].value
    else:
        return ""
    return "" if whole is None or percent(whole) == percent(gate.value) else percent(whole)


def gates_table(targets: Targets) -> Table:
    gates: list[tuple[str, Gate]] = []
    for name, target in targets.items():
        gates += [(name, gate) for gate in target.gates]
    rows = [[name, gate.title, *gate_texts(gate), gate.verdict] for name, gate in gates if stands_out(gate)]
    rows.sort(key=lambda row: row[-1] is Verdict.PASS)
    notes = ["A gate is a limit that a target must keep."]
    if held := [gate.key for _, gate in gates if not stands_out(gate)]:
        notes.append(f"{counted(len(held), 'further default gate')} held, on {', '.join(dict.fromkeys(held))}.")
    if any(each.doomed for each in targets.values()):
        notes.append("Gates leave out the requests that an injected fault doomed.")
    excusing = [gate.name for name, gate in gates if _excuses_fallbacks(targets[name], gate)]
    if excusing:
        notes.append(
            "Falling back is right while a service is in trouble, and for a short time after any fault. "
            f"That time is left out of {listed(list(dict.fromkeys(excusing)))}."
        )
    wholes = [
        f"{whole} for {gate.title} of {name}"
        for name, gate in gates
        if (whole := _of_the_whole_run(targets[name], gate))
    ]
    if wholes:
        notes.append(f"With nothing left out, the share is {listed(wholes)}.")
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
