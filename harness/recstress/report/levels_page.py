"""The pages of several runs at different levels: a sweep, and a search for capacity."""

from collections.abc import Mapping, Sequence

from recstress.analyze.levels import Capacity, Level, Sweep, TargetCapacity
from recstress.analyze.lists.degraded import LIMIT
from recstress.analyze.measures import MEASURES
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table
from recstress.report.plots import Json, axis, label, line, rule, stacked, unit_axis
from recstress.report.text import BY_UNIT, NONE, count, number, percent, signed
from recstress.taxonomy import CODES
from recstress.verdict import Verdict


def _curves(
    title: str, levels: Mapping[str, Sequence[tuple[str | float, Level]]], xaxis: Json, deadline_ms: float
) -> Chart:
    panels: list[tuple[Json, list[Json]]] = []
    shapes = []
    for measure in (measure for measure in MEASURES.values() if measure.by_level):
        traces: list[Json] = [
            line(name, [at for at, _ in runs], [each.measures[measure.name].value for _, each in runs], index)
            | {"mode": "lines+markers", "showlegend": not panels, "legendgroup": str(index)}
            for index, (name, runs) in enumerate(levels.items())
        ]
        if any(value is not None for trace in traces for value in trace["y"]):
            panels.append((unit_axis(measure.title, measure.unit), traces))
            shapes += [rule("deadline", "paper", f"y{len(panels)}", deadline_ms)] * (measure.unit == "ms")
    return Chart(title, stacked(panels, xaxis, shapes=shapes))


def _table(labels: list[str], rows: list[tuple[list[str], Level]], words: int, note: str = "") -> Table:
    """Each row is its first cells and its level. The first `words` columns are no figures."""
    shown = [
        measure
        for measure in MEASURES.values()
        if measure.by_level and any(level.measures[measure.name].value is not None for _, level in rows)
    ]
    cells = [
        [
            *first,
            *map(count, (level.requests, *level.errors.values())),
            *(BY_UNIT[measure.unit](level.measures[measure.name].value) for measure in shown),
            level.verdict,
        ]
        for first, level in rows
    ]
    header = [*labels, "requests", *map(str, CODES), *(measure.title for measure in shown), "verdict"]
    return Table(header, cells, note=note, labels=words)


_DOOMED_NOTE = "Where a fault dooms every request, the gates have nothing to judge, and the verdict is inconclusive."
_BASIS = "measured; clicks and CTR are simulated"


def _degraded(level: Level) -> str:
    share = level.measures["degraded"].value or 0
    return f" {percent(share, 2)} of lists are degraded, which that figure leaves out." * (share > LIMIT)


def sweep_page(sweep: Sweep) -> Document:
    targets, varied = sweep.targets, sweep.varied
    rows: list[tuple[list[str], Level]] = [
        ([name, each.level, signed(each.ctr_change, percent)], each) for name, runs in targets.items() for each in runs
    ]
    sentences = [
        f"{name}: {varied} = {each.level} {'costs' if each.ctr_change <= 0 else 'gains'} "
        f"{percent(abs(each.ctr_change), 2)} of the clicks "
        f"at {runs[0].level}, and {percent(each.error_rate)} of requests fail." + _degraded(each)
        for name, runs in targets.items()
        for each in runs[1:]
        if each.ctr_change is not None
    ]
    blocks: list[Block] = [
        _curves(
            f"Against {varied}",
            {name: [(label(each.level), each) for each in runs] for name, runs in targets.items()},
            axis(label(varied), type="category"),
            sweep.deadline_ms,
        ),
        _table(["target", varied, "change in clicks"], rows, 2, _DOOMED_NOTE),
    ]
    sections = [
        Section("Findings", [Bullets(sweep.problems + sentences)], brief=True),
        Section("Levels", blocks, _BASIS, brief=True),
    ]
    headline = sweep.problems[0] if sweep.problems else f"{len(next(iter(targets.values())))} levels of {varied}."
    return Document(
        f"recstress sweep {sweep.scenario}", headline, sections, Verdict.INCONCLUSIVE if sweep.problems else None
    )


def _holds(name: str, each: TargetCapacity) -> str:
    if each.rate is None:
        return f"{name} passed at no rate that was tried"
    return (
        f"{name} holds {'at least ' * each.at_least}{number(each.rate)} messages a second "
        f"({number(each.requests_per_s)} requests)"
    )


def capacity_page(capacity: Capacity) -> Document:
    targets = capacity.targets
    ranked = {name: targets[name] for name in capacity.ranking}
    rows = [
        [
            name,
            each.limited_by,
            ", ".join(each.broke_first) or NONE,
            "≥ " * each.at_least + number(each.rate),
            number(each.requests_per_s),
            number(each.bracket[1]),
        ]
        for name, each in ranked.items()
    ]
    trials = {name: each.trials for name, each in targets.items()}
    header = [
        "target",
        "limited by",
        "gate that broke first",
        "messages a second",
        "requests a second",
        "lowest rate not passed",
    ]
    blocks: list[Block] = [
        _curves(
            "Against the rate",
            {name: [(each.rate, each) for each in runs] for name, runs in trials.items()},
            axis("messages a second", tickformat=",", rangemode="tozero"),
            capacity.deadline_ms,
        ),
        _table(
            ["target", "rate"], [([name, number(each.rate)], each) for name, runs in trials.items() for each in runs], 1
        ),
    ]
    sections = [
        Section(
            "Capacity",
            [Table(header, rows, note="Highest first.", labels=3), Bullets(capacity.problems)],
            "measured",
            brief=True,
        ),
        Section("Trials", blocks, _BASIS, brief=True),
    ]
    headline = "; ".join(_holds(name, each) for name, each in ranked.items()) + "."
    verdict = None if capacity.verdict == "pass" else capacity.verdict
    return Document("recstress capacity", headline, sections, verdict, f"scenario {capacity.scenario}")
