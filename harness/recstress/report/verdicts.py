"""A run's verdict and gates, as a headline, a table and JUnit cases."""

from collections.abc import Iterator

from recstress.analyze import Figures
from recstress.analyze.gates import gate_name
from recstress.report.document import Case, Table, Verdict
from recstress.report.text import ms, number, percent, secs


def gate_texts(gate: Figures) -> tuple[str, str]:
    """The value and the limit, with as many digits as it takes to tell them apart."""
    show = {"share": percent, "ms": ms, "s": secs, "count": number}[gate["unit"]]
    digits = next(
        (n for n in range(3, 9) if gate["value"] == gate["limit"] or show(gate["value"], n) != show(gate["limit"], n)),
        9,
    )
    value = ("never" if gate["name"] == "recovery" else "no list") if gate["unbounded"] else show(gate["value"], digits)
    return value, f"{'≥' if gate['at_least'] else '≤'} {show(gate['limit'], 6)}"


def headline(summary: Figures) -> str:
    targets = summary["targets"]
    if summary["verdict"] == "inconclusive":
        return f"{'' if summary['complete'] else 'The run is incomplete. '}{summary['problems'][0]}"
    if summary["verdict"] == "pass":
        return f"{next(iter(targets)) if len(targets) == 1 else f'All {len(targets)} targets'} passed every gate."
    failed = {
        name: [gate_name(gate) for gate in target["gates"] if gate["verdict"] == "fail"]
        for name, target in targets.items()
    }
    return "; ".join(f"{name} failed {', '.join(gates)}" for name, gates in failed.items() if gates) + "."


def gates_table(targets: Figures) -> Table:
    gates = [(name, gate) for name, target in targets.items() for gate in target["gates"]]
    rows = [[name, gate_name(gate), *gate_texts(gate), Verdict(gate["verdict"])] for name, gate in gates]
    notes = ["Gates leave out the requests that an injected fault doomed."] * any(
        any(each["injected"].values()) for each in targets.values()
    )
    notes += ["In a latency gate, a request that got no list counts as endless."] * any(
        gate["unbounded"] and gate["unit"] == "ms" for _, gate in gates
    )
    return Table(["target", "gate", "value", "limit", "verdict"], rows, note=" ".join(notes), labels=2)


def cases(summary: Figures) -> Iterator[Case]:
    for name, target in summary["targets"].items():
        for gate in target["gates"]:
            why = " " + " ".join(target["problems"] or summary["problems"]) if gate["verdict"] == "inconclusive" else ""
            yield Case(name, gate_name(gate), gate["verdict"], "value {}, limit {}.".format(*gate_texts(gate)) + why)
