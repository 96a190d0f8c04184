"""A run's verdict and gates, as a headline, a table and JUnit cases."""

from collections.abc import Iterator

from recstress.analyze.run.gates import Gate
from recstress.analyze.run.summary import Summary, Targets
from recstress.analyze.run.target import TargetSummary
from recstress.report.document import Case, Table
from recstress.report.sentences.gaps import gap_sentences, with_gaps
from recstress.report.sentences.statuses import failing
from recstress.report.text import BY_UNIT, counted
from recstress.verdict import Verdict


def gate_texts(gate: Gate) -> tuple[str, str]:
    """The value and the limit, with as many digits as it takes to tell them apart."""
    show = BY_UNIT[gate.unit]
    digits = next(
        (n for n in range(3, 9) if gate.value == gate.limit or show(gate.value, n) != show(gate.limit, n)),
        9,
    )
    value = ("never" if gate.unit == "s" else "no list") if gate.unbounded else show(gate.value, digits)
    return value, f"{'≥' if gate.at_least else '≤'} {show(gate.limit, 6)}"


def headline(summary: Summary) -> str:
    targets = summary.targets
    if summary.verdict == "inconclusive":
        return f"{'' if summary.complete else 'The run is incomplete. '}{summary.problems[0]}"
    passed = {name: target if target.verdict is Verdict.PASS else None for name, target in targets.items()}
    if summary.verdict == "pass":
        who = next(iter(targets)) if len(targets) == 1 else f"All {len(targets)} targets"
        which = "the gates that could be judged" if any(each.not_judged for each in targets.values()) else "every gate"
        return with_gaps(f"{who} passed {which}.", passed)
    failed = {name: [gate.title for gate in target.gates if gate.verdict == "fail"] for name, target in targets.items()}
    cut = "" if summary.complete else " The run is incomplete."
    failures = "; ".join(f"{name} failed {', '.join(gates)}" for name, gates in failed.items() if gates)
    return with_gaps(f"{failures}.{cut}", passed)


def stands_out(gate: Gate) -> bool:
    """There are many default gates, so those that hold get no row of their own."""
    return not gate.by_default or gate.verdict is not Verdict.PASS or gate.name == "degraded"


def gates_table(targets: Targets) -> Table:
    gates = [(name, gate) for name, target in targets.items() for gate in target.gates]
    rows = [[name, gate.title, *gate_texts(gate), gate.verdict] for name, gate in gates if stands_out(gate)]
    notes = []
    if held := [gate.name.partition(".")[0] for _, gate in gates if not stands_out(gate)]:
        notes.append(f"{counted(len(held), 'further default gate')} held, on {', '.join(dict.fromkeys(held))}.")
    if any(each.doomed for each in targets.values()):
        notes.append("Gates leave out the requests that an injected fault doomed.")
    degraded = [(name, gate) for name, gate in gates if gate.title == "degraded" and gate.value is not None]
    if any((targets[name].lists["degraded"] or 0) > gate.limit >= (gate.value or 0) for name, gate in degraded):
        notes.append("Falling back is right while a link has a fault, so the gate degraded leaves that time out.")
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
            why = " " + " ".join(target.problems or summary.problems) if gate.verdict == "inconclusive" else ""
            message = "value {}, limit {}.".format(*gate_texts(gate))
            yield Case(name, gate.title, gate.verdict, message + why + _statuses(target, gate))
        for title, reason in target.not_judged.items():
            yield Case(name, title, None, f"Not judged, because {reason}.")


def _statuses(target: TargetSummary, gate: Gate) -> str:
    """Of the messages that the gate counts the failures of."""
    judged = target.calls.get(gate.part or "", target)
    kind = gate.name.removeprefix("delivery.")
    if kind in target.notifications:
        named = failing(target.notifications[kind].statuses)
    elif gate.name in ("error_rate", "codes.455") and gate.part not in target.pages:
        named = failing((judged.phases.get(gate.phase or "") or judged).statuses)
    else:
        named = ""
    return f" {named}." if named else ""
