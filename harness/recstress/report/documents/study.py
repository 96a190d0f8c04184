"""The documents of several runs at different levels: a sweep, and a search for capacity."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from recstress.analyze.comparing.levels import Capacity, Level, Sweep, TargetCapacity
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Measure
from recstress.report.charts.plots import Json, Panel, axis, figure, label, line, rule, share_axis, stacked, unit_axis
from recstress.report.charts.target_charts import latency_axis
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table
from recstress.report.sentences.capacity_story import capacity_story
from recstress.report.sentences.sweep_story import further_costs, signed_change, sweep_story
from recstress.report.text import BY_UNIT, NONE, count, counted, listed, ms, number, secs
from recstress.taxonomy import TITLES
from recstress.verdict import Verdict

_BY_LEVEL = [measure for measure in MEASURES.values() if measure.by_level]
_MEASURED_BY_LEVEL = [measure for measure in _BY_LEVEL if not measure.simulated]  # a sweep gives one figure for clicks
_DOOMED_NOTE = "Where a fault dooms every request, the gates have nothing to judge, and the verdict is inconclusive."
_BASIS = "measured; clicks and CTR are simulated"


class _Point(NamedTuple):
    at: str | float
    level: Level


class _Row(NamedTuple):
    first_cells: list[str]
    level: Level


def _curves(
    title: str, curves: Mapping[str, Sequence[_Point]], xaxis: Json, deadline_ms: float, measures: list[Measure]
) -> Chart:
    """A panel for each measure, with a curve for each target."""
    panels: list[Panel] = []
    shapes = []
    for measure in measures:
        traces: list[Json] = []
        all_values: list[float | None] = []
        for index, (name, points) in enumerate(curves.items()):
            values = [point.level.measures[measure.name].value for point in points]
            style = {"mode": "lines+markers", "showlegend": not panels, "legendgroup": str(index)}
            traces.append(line(name, [point.at for point in points], values, index) | style)
            all_values += values
        if all(value is None for value in all_values):
            continue
        yaxis = unit_axis(measure.title.replace(" (", "<br>("), measure.unit)
        panels.append((yaxis, traces))
        if measure.unit == "ms":
            yaxis["range"] = latency_axis(all_values, deadline_ms)["range"]
            shapes.append(rule("deadline", "paper", f"y{len(panels)}", deadline_ms))
    return Chart(title, stacked(panels, xaxis, shapes=shapes))


def _table(
    first_columns: list[str],
    rows: list[_Row],
    measures: list[Measure],
    labels: int,
    deciding: list[str],
    note: str = "",
) -> Table:
    shown = [each for each in measures if any(row.level.measures[each.name].value is not None for row in rows)]
    cells = []
    for first_cells, level in rows:
        counts = map(count, (level.requests, *level.errors.values()))
        figures = [BY_UNIT[measure.unit](level.measures[measure.name].value) for measure in shown]
        cells.append([*first_cells, *counts, *figures, level.verdict])
    header = [*first_columns, "requests", *TITLES.values(), *(measure.title for measure in shown), "verdict"]
    return Table(header, cells, note=note, labels=labels, deciding=deciding)


def _change_chart(sweep: Sweep) -> Chart:
    traces = []
    for index, (name, levels) in enumerate(sweep.targets.items()):
        changes = [each.change.value if sweep.is_priced(name, each) else None for each in levels]
        traces.append(line(name, [label(each.level) for each in levels], changes, index))
    xaxis = axis(label(sweep.varied), type="category")
    title = "Change in hits (measured)" if sweep.priced_in == "hits" else "Change in clicks (simulated)"
    return Chart(title, figure(traces, 240, xaxis=xaxis, yaxis=share_axis("")))


def _deadline(study: Sweep | Capacity) -> str:
    return f" · deadline {ms(study.deadline_ms)}"


def sweep_document(sweep: Sweep) -> Document:
    targets, varied = sweep.targets, sweep.varied
    curves = {}
    rows = []
    for name, levels in targets.items():
        curves[name] = [_Point(label(each.level), each) for each in levels]
        for each in levels:
            change = signed_change(each) if sweep.is_priced(name, each) else NONE
            rows.append(_Row([name, each.level, change], each))
    change_column = f"change in {sweep.priced_in}"
    xaxis = axis(label(varied), type="category")
    blocks: list[Block] = [
        _curves(f"Against {varied}", curves, xaxis, sweep.deadline_ms, _MEASURED_BY_LEVEL),
        _change_chart(sweep),
        _table(
            ["target", varied, change_column],
            rows,
            _MEASURED_BY_LEVEL,
            labels=2,
            deciding=[change_column, "verdict"],
            note=_DOOMED_NOTE,
        ),
    ]
    told = sweep_story(sweep)
    sections = [
        *told.opening.sections(),
        Section("Levels", blocks, "measured" if sweep.priced_in == "hits" else _BASIS, brief=True),
        Section("Further findings", [Bullets([*further_costs(sweep), *sweep.notes])], brief=True),
    ]
    verdict = Verdict.INCONCLUSIVE if sweep.problems else None
    tried = listed(list(dict.fromkeys(each.level for levels in targets.values() for each in levels)))
    subtitle = f"the same test of {secs(sweep.trial_s)} at {varied} = {tried}{_deadline(sweep)}" if tried else ""
    title = f"recstress sweep {sweep.scenario}"
    return Document(title, told.headline, sections, verdict, subtitle, names=list(targets))


def _ranking_table(ranked: Mapping[str, TargetCapacity]) -> Table:
    header = ["target", "limited by", "gate that broke first", "rate", "requests a second", "lowest rate not passed"]
    rows = [
        [
            name,
            each.bottleneck.name if each.bottleneck and each.bottleneck.name else each.limited_by,
            ", ".join(each.broke_first) or NONE,
            f"≥ {number(each.rate)}" if each.at_least else number(each.rate),
            number(each.requests_per_s),
            number(each.lowest_missed),
        ]
        for name, each in ranked.items()
    ]
    return Table(header, rows, note="Highest first.", labels=3, deciding=["rate"])


def _trial_blocks(capacity: Capacity) -> list[Block]:
    curves = {}
    rows = []
    for name, target in capacity.targets.items():
        curves[name] = [_Point(each.rate, each) for each in target.trials]
        rows += [_Row([name, number(each.rate)], each) for each in target.trials]
    xaxis = axis("rate, a second", "a second", tickformat=",", rangemode="tozero")
    return [
        _curves("Against the rate", curves, xaxis, capacity.deadline_ms, _BY_LEVEL),
        _table(["target", "rate"], rows, _BY_LEVEL, labels=1, deciding=["rate", "verdict", "error rate"]),
    ]


def capacity_document(capacity: Capacity) -> Document:
    ranked = {name: capacity.targets[name] for name in capacity.ranking}
    told = capacity_story(capacity, ranked)
    sections = [
        *told.opening.sections(),
        Section("Capacity", [_ranking_table(ranked)], "measured", brief=True),
        Section("Trials", _trial_blocks(capacity), _BASIS, brief=True),
    ]
    verdict = None if capacity.verdict is Verdict.PASS else capacity.verdict
    trials = counted(sum(len(each.trials) for each in ranked.values()), "trial")
    subtitle = (
        f"a search for the highest rate that passes, in {trials} of {secs(capacity.trial_s)}{_deadline(capacity)}"
    )
    names = [*ranked, *(each.bottleneck.name for each in ranked.values() if each.bottleneck and each.bottleneck.name)]
    return Document(f"recstress capacity {capacity.scenario}", told.headline, sections, verdict, subtitle, names=names)
