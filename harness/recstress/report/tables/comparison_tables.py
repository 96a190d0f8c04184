"""The tables of a comparison: its differences, its gates, and a few lists side by side."""

from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

from recstress.analyze.comparing.changes import Kind
from recstress.analyze.comparing.differences import Comparison, Difference
from recstress.analyze.comparing.examples import Entry, Example
from recstress.analyze.comparing.regression import GatedComparison, RegressionGate
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Unit
from recstress.report.document import Case, Table
from recstress.report.sentences.verdicts import gate_texts
from recstress.report.text import BY_UNIT, percent, points, signed, with_interval
from recstress.verdict import Verdict

_MOST_EXAMPLES = 6


class _Figures(NamedTuple):
    found: str
    allowed: str


def _signed(unit: Unit) -> Callable[[float | None], str]:
    return lambda difference: signed(difference, points if unit == "share" else BY_UNIT[unit])


def _difference(unit: Unit, found: Difference) -> str:
    return with_interval(found.difference, found.interval, _signed(unit))


def differences_table(comparison: Comparison) -> Table:
    rows = []
    for name, found in comparison.measures.items():
        measure = MEASURES[name]
        if found.baseline or found.value or measure.in_every_table:
            show = BY_UNIT[measure.unit]
            real = "yes" if found.real else "no"
            rows.append(
                [measure.title, show(found.baseline), show(found.value), _difference(measure.unit, found), real]
            )
    deciding = ["difference (95% interval)", "beyond chance"]
    header = ["measure", "baseline", "target", *deciding]
    return Table(header, rows, f"{comparison.target} against {comparison.baseline}", deciding=deciding)


def _unit(gate: str) -> Unit:
    if gate in MEASURES:
        return MEASURES[gate].unit
    return "ms" if gate == Kind.LATENCY else "share"


def _figures(comparison: GatedComparison, gate: RegressionGate) -> _Figures:
    found = comparison.found(gate.name)
    moved = comparison.movement
    if gate.own:
        value, limit = gate_texts(gate.own)
        return _Figures("no figure" if gate.own.value is None and not gate.own.unbounded else value, limit)
    if found and gate.margin is not None:
        falls = gate.name in MEASURES and MEASURES[gate.name].higher_is_better
        unit = _unit(gate.name)
        return _Figures(_difference(unit, found), _signed(unit)(-gate.margin if falls else gate.margin))
    if moved and gate.name == "overlap":
        return _Figures(percent(moved.kept), f"≥ {percent(comparison.least_overlap)}")
    if moved and moved.group and moved.group.hits and gate.name == "group_hits" and gate.margin is not None:
        before, after = moved.group.hits
        return _Figures(f"{percent(after / before - 1, 2)} (from {before:,} hits to {after:,})", percent(-gate.margin))
    return _Figures("cannot be told", "")


def _name(gate: RegressionGate) -> str:
    return f"{gate.name} (its own gate)" if gate.own else str(gate.name)


def gates_table(comparisons: list[GatedComparison]) -> Table:
    """Those that did not pass come first."""
    has_twin = any(comparison.twin for comparison in comparisons)
    rows = []
    for comparison in comparisons:
        for gate in comparison.gates:
            row = [comparison.target, _name(gate), *_figures(comparison, gate)]
            if has_twin:
                of_twin = None if gate.own else comparison.twin_differences.get(gate.name)
                row.append("" if of_twin is None else _signed(_unit(gate.name))(of_twin))
            rows.append([*row, gate.verdict])
    rows.sort(key=lambda row: row[-1] is Verdict.PASS)
    note = "A gate fails on a difference that is both beyond chance and larger than is allowed."
    if any(Kind.LOST_ITEMS in comparison.changes for comparison in comparisons):
        note += " More lost items are allowed where the lists change by themselves, or take up as many new ones."
    header = ["target", "gate", "found", "allowed"]
    if has_twin:
        header.append("the twin")
        note += " A candidate may also differ by as much as the baseline's twin does."
    return Table([*header, "verdict"], rows, note=note, labels=2, deciding=["found", "verdict"])


def cases(comparison: GatedComparison) -> list[Case]:
    found = []
    for gate in comparison.gates:
        figures = _figures(comparison, gate)
        parts = [f"against {comparison.baseline}: {figures.found}", figures.allowed and f"allowed {figures.allowed}"]
        message = "; ".join(filter(None, [*parts, gate.reason]))
        found.append(Case(comparison.target, _name(gate), gate.verdict, f"{message}."))
    for name, reason in comparison.not_judged.items():
        found.append(Case(comparison.target, name, None, f"Not judged, because {reason}."))
    return found


def _entry(entry: Entry | None, mark: str) -> str:
    if not entry:
        return ""
    name = entry.title or entry.item
    return name if entry.in_both else f"{mark} {name}"


def _example_table(comparison: GatedComparison, example: Example) -> Table:
    title = "An anonymous user" if example.user is None else f"The user {example.user}"
    if example.item:
        title += f", viewing {example.item}"
    rows = []
    for place, (before, after) in enumerate(zip_longest(example.baseline, example.candidate), 1):
        rows.append([str(place), _entry(before, "−"), _entry(after, "+")])
    return Table(["place", comparison.baseline, comparison.target], rows, title, labels=3)


def examples_tables(comparisons: list[GatedComparison]) -> list[Table]:
    """Of the candidates that failed, if any did. One that only its own load made worse has an example of that."""
    failed = [each for each in comparisons if each.with_verdict(Verdict.FAIL)]
    differing = [each for each in failed if not all(gate.own for gate in each.with_verdict(Verdict.FAIL))]
    shown = [each for each in (differing if failed else comparisons) if each.examples]
    tables = []
    for comparison in shown[:_MOST_EXAMPLES]:
        for example in comparison.examples[: max(_MOST_EXAMPLES // len(shown), 1)]:
            tables.append(_example_table(comparison, example))
    if tables:
        tables[-1].note = "− marks an item that only the baseline gave, and + one that only the candidate gave."
    return tables
