"""The document of many runs over time."""

from recstress.analyze.comparing.trend import Series, Trend
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Measure
from recstress.report.charts.plots import Json, axis, band, figure, label, line, rule, share_axis
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table
from recstress.report.sentences.trend_story import all_changes, trend_story
from recstress.report.text import BY_UNIT, NONE, counted, moment, tags

_IN_TABLE = ("error_rate", "p50", "p95", "p99", "degraded", "personalisation", "hits")


def _chart(trend: Trend, measure: Measure) -> Chart:
    names = [run.name for run in trend.runs]
    x = list(range(1, len(names) + 1))
    words = [label(f"{run.name} {tags(run.tags)}") for run in trend.runs]
    traces: list[Json] = []
    for index, (target, series) in enumerate(trend.series.items()):
        if entries := series.get(measure.name):
            intervals = [each.interval if each else None for each in entries]
            values = [each.value if each else None for each in entries]
            style = {"mode": "lines+markers", "legendgroup": str(index), "text": words}
            traces += [band(target, x, intervals, index), line(target, x, values, index) | style]
    changes_at = {names.index(change.run) + 0.5 for change in trend.changes if change.measure == measure.name}
    shapes = [rule("", "x", "paper", each) for each in sorted(changes_at)]
    unit = {"ms": "ms", "s": "s", "per_mille": "per mille"}.get(measure.unit, "")
    yaxis = share_axis("") if measure.unit == "share" else axis(unit, unit, rangemode="tozero", hoverformat=",.3~r")
    xaxis = axis("run, oldest first", dtick=1 if len(x) <= 20 else None)
    note = "A dashed line marks a change." if changes_at else ""
    return Chart(measure.title, figure(traces, 230, xaxis=xaxis, yaxis=yaxis, shapes=shapes), note)


def _runs_table(trend: Trend) -> Table:
    rows = [
        [str(number), run.name, moment(run.started), tags(run.tags) or NONE, run.verdict]
        for number, run in enumerate(trend.runs, 1)
    ]
    return Table(["", "run", "started", "tags", "verdict"], rows, labels=4, deciding=["tags", "verdict"])


def _target_table(trend: Trend, target: str, series: Series) -> Table:
    shown = [MEASURES[name] for name in _IN_TABLE if name in series]
    rows = [[run.name] for run in trend.runs]
    for measure in shown:
        for row, entry in zip(rows, series[measure.name], strict=True):
            row.append(BY_UNIT[measure.unit](entry.value if entry else None))
    return Table(["run", *(measure.title for measure in shown)], rows, target, deciding=["error rate", "p50", "p99"])


def trend_document(trend: Trend) -> Document:
    told = trend_story(trend)
    changed = {change.measure for change in trend.changes}
    charts_changed: list[Block] = []
    charts_held: list[Block] = []
    for name, measure in MEASURES.items():
        if not any(name in series for series in trend.series.values()):
            continue
        if name in changed:
            charts_changed.append(_chart(trend, measure))
        elif measure.margin or measure.by_level or measure.of_lists:
            charts_held.append(_chart(trend, measure))
    tables = [_target_table(trend, target, series) for target, series in trend.series.items()]
    sections = [
        *told.opening.sections(),
        Section("Every change", [Bullets(all_changes(trend))], brief=True),
        Section("Measures that changed", charts_changed),
        Section("Runs", [_runs_table(trend), *tables], "measured", brief=True),
        Section("Measures that held", charts_held),
    ]
    subtitle = f"{counted(len(trend.runs), 'run')} of a load test, over time"
    return Document(
        "recstress trend",
        told.headline,
        sections,
        subtitle=subtitle,
        names=list(trend.series),
    )
