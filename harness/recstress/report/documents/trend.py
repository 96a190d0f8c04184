"""The page of many runs over time."""

from collections.abc import Iterator
from itertools import groupby

from recstress.analyze.comparing.trend import Change, Trend
from recstress.analyze.measures import MEASURES
from recstress.report.charts.plots import Json, axis, band, figure, label, line, rule, share_axis
from recstress.report.document import Block, Bullets, Chart, Document, Section, Table
from recstress.report.text import BY_UNIT, NONE, counted, moment, percent, signed, tags
from recstress.verdict import Verdict

_IN_TABLE = ("error_rate", "p50", "p95", "p99", "degraded", "personalisation", "hits")


def _what(change: Change) -> str:
    measure = MEASURES[change.measure]
    show, rose = BY_UNIT[measure.unit], change.after > change.before
    by = (
        f" ({signed(change.after / change.before - 1, lambda value: percent(value, 2))})"
        if measure.unit == "ms"
        else ""
    )
    return f"{measure.title} {'rose' if rose else 'fell'} from {show(change.before)} to {show(change.after)}{by}"


def _sentences(trend: Trend) -> Iterator[str]:
    """The latest first."""
    for run, changes in groupby(trend.changes, lambda change: change.run):
        for target, group in groupby(sorted(changes, key=lambda change: change.target), lambda change: change.target):
            first, *rest = group
            named = f"{run} ({tags(first.tags)})" if first.tags else run
            when = f"from the run {named} on" if first.confirmed else f"in the newest run, {named}"
            sentence = f"{target}: {when}, {'; '.join(map(_what, (first, *rest)))}."
            if first.scenario_changed:
                sentence += f" The scenario changed there too ({', '.join(first.scenario_changed)})."
            yield sentence


def _headline(trend: Trend, sentences: list[str]) -> str:
    headline = f"No measure changed beyond chance in these {counted(len(trend.runs), 'run')}."
    if sentences:
        headline = sentences[0]
    if trend.runs[-1].verdict is not Verdict.PASS:
        headline += f" The newest run's verdict is {trend.runs[-1].verdict}."
    if trend.left_out:
        headline += " Some runs are left out, as the findings say."
    return headline


def _chart(trend: Trend, name: str) -> Chart:
    measure, names = MEASURES[name], [run.name for run in trend.runs]
    x, traces = list(range(1, len(names) + 1)), list[Json]()
    words = [label(f"{run.name} {tags(run.tags)}") for run in trend.runs]
    for index, (target, series) in enumerate(trend.series.items()):
        if entries := series.get(name):
            traces += (
                band(target, x, [each.interval if each else None for each in entries], index),
                line(target, x, [each.value if each else None for each in entries], index)
                | {"mode": "lines+markers", "legendgroup": str(index), "text": words},
            )
    at = {names.index(change.run) + 0.5 for change in trend.changes if change.measure == name}
    unit = {"ms": "ms", "s": "s", "per_mille": "per mille"}.get(measure.unit, "")
    yaxis = share_axis("") if measure.unit == "share" else axis(unit, unit, rangemode="tozero")
    xaxis = axis("run, oldest first", dtick=1 if len(x) <= 20 else None)
    shapes = [rule("", "x", "paper", each) for each in sorted(at)]
    return Chart(
        measure.title,
        figure(traces, 230, xaxis=xaxis, yaxis=yaxis, shapes=shapes),
        "A dashed line marks a change." * bool(at),
    )


def _tables(trend: Trend) -> list[Block]:
    runs = [
        [str(n), run.name, moment(run.started), tags(run.tags) or NONE, run.verdict]
        for n, run in enumerate(trend.runs, 1)
    ]
    found: list[Block] = [
        Table(["", "run", "started", "tags", "verdict"], runs, labels=4, deciding=["tags", "verdict"])
    ]
    for target, series in trend.series.items():
        shown = [MEASURES[name] for name in _IN_TABLE if name in series]
        rows = [
            [run.name, *(BY_UNIT[each.unit](getattr(series[each.name][place], "value", None)) for each in shown)]
            for place, run in enumerate(trend.runs)
        ]
        found.append(
            Table(["run", *(each.title for each in shown)], rows, target, deciding=["error rate", "p50", "p99"])
        )
    return found


def trend_document(trend: Trend) -> Document:
    sentences, changed = list(_sentences(trend)), {change.measure for change in trend.changes}
    drawn = [name for name in MEASURES if any(name in series for series in trend.series.values())]
    drawn = [
        name
        for name in drawn
        if name in changed or MEASURES[name].margin or MEASURES[name].by_level or MEASURES[name].of_lists
    ]
    method = (
        "A change is a step to a new level that holds for two runs or more, beyond the noise from run to run. "
        "The newest run is also named if it stands out alone."
    )
    sections = [
        Section("Findings", [Bullets([*sentences, *trend.notes, method])], brief=True),
        Section("Measures that changed", [_chart(trend, name) for name in drawn if name in changed]),
        Section("Runs", _tables(trend), "measured", brief=True),
        Section("Measures that held", [_chart(trend, name) for name in drawn if name not in changed]),
    ]
    return Document("recstress trend", _headline(trend, sentences), sections)
