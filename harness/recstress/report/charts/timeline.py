"""A target's run over time. All targets of a run are drawn to the same scales."""

from itertools import groupby

from recstress.analyze.measures import MEASURES
from recstress.analyze.run.summary import Targets
from recstress.plan.timeline import Timeline
from recstress.records.manifest import Usage
from recstress.report.charts.plots import CAUSES, GREY, INK, Json, axis, bars, label, line, rule, share_axis, stacked
from recstress.report.charts.target_charts import latency_axis
from recstress.report.document import Chart
from recstress.scenario.model import Scenario
from recstress.taxonomy import TITLES, WARM_UP

_MOST_SHADES = 60
# No two series of a timeline have the same colour, whichever the target's own is.
_PERCENTILES = {"p50": "#b39ddb", "p95": "#7048c0", "p99": INK}
_LIST_LINES = {
    "degraded": ("#d62728", "solid", 2.5),
    "personalisation": ("#00a5b8", "solid", 1.5),
    "commonest": ("#5f7d00", "dash", 1.5),
    "coverage": ("#a9825a", "dot", 1.5),
    "new_items": ("#f0509b", "dot", 1.5),
    "already_seen": ("#3d5a6c", "dash", 1.5),
}
_CPU, _MEMORY = "#ff7f50", "#1b5e20"
_ON_REQUEST = ("coverage", "new_items", "already_seen")  # a click on the legend shows them


def _shades(scenario: Scenario, target: str) -> list[Json]:
    """Phases alternate in a strip along the top; each fault has a lane below it, and shades its window."""
    timeline = Timeline(scenario.load)
    phases = [
        (name, max(pieces[0].start, scenario.warm_up), pieces[-1].end)
        for name, group in groupby(timeline.pieces, lambda piece: piece.phase)
        if (pieces := list(group))[-1].end > scenario.warm_up
    ]
    phases[:0] = [(WARM_UP, 0, scenario.warm_up)] * bool(scenario.warm_up)

    def shade(start: float, end: float, low: float, high: float, fill: str, text: str = "", size: int = 11) -> Json:
        words = {"text": label(text), "font": {"size": size}, "textposition": "middle center"}
        place = {"xref": "x", "yref": "paper", "x0": start, "x1": end, "y0": low, "y1": high}
        return {"type": "rect", "fillcolor": fill, "line": {"width": 0}, "layer": "below", "label": words} | place

    shapes = []
    for place, (name, start, end) in enumerate(phases if 1 < len(phases) <= _MOST_SHADES else []):
        roomy = (end - start) / timeline.length > 0.012 * len(name)
        shapes.append(shade(start, end, 1, 1.04, "#dfe4ea" if place % 2 else "#eef1f5", name if roomy else "", 10))
    for lane, fault in enumerate(fault for fault in scenario.faults if fault.hits(target)):
        windows = fault.windows(timeline.length)[:_MOST_SHADES]
        for number, (start, end) in enumerate(windows):
            top = 1 - 0.035 * (lane % 4)
            if end - start < timeline.length:
                shapes.append(shade(start, end, 0, 1, "rgba(120, 94, 240, 0.08)"))
            shapes.append(shade(start, end, top - 0.033, top, "rgba(120, 94, 240, 0.2)", "" if number else fault.name))
    return shapes


def over_time(name: str, targets: Targets, scenario: Scenario, usage: Usage | None) -> Chart:
    index, target, everyone = list(targets).index(name), targets[name], [each.intervals for each in targets.values()]
    series, deadline_ms = target.intervals, target.deadline_ms or scenario.deadline * 1000
    x = [round((start + end) / 2, 6) for start, end in zip(series.start_s, series.end_s, strict=True)]
    rates = [
        line("planned", x, series.planned_per_s, color=GREY, dash="dot", width=3),
        line("answered", x, series.answered_per_s, index),
    ]
    latencies = [line(point, x, getattr(series, point), color=ink, width=1.5) for point, ink in _PERCENTILES.items()]
    errors = [bars(TITLES[code], x, counts, CAUSES[code]) for code, counts in series.errors.items()]
    most = max(sum(counts) for each in everyone for counts in zip(*each.errors.values(), strict=True))
    busiest = max(rate for each in everyone for rate in each.planned_per_s + each.answered_per_s)
    highest = busiest * (1.5 if scenario.faults else 1.1) or 1
    panels = [
        (axis("messages/s", "messages a second", range=[0, highest], hoverformat=",.0f"), rates),
        (latency_axis((value for each in everyone for value in each.p50 + each.p99), deadline_ms), latencies),
        (axis("errors", "requests", range=[0, max(most * 1.05, 4)]), errors),
    ]
    lists = [
        line(MEASURES[key].title, series.lists.at_s, values, color=ink, dash=dash, width=width)
        | {"mode": "lines+markers" if key == "degraded" else "lines", "visible": key not in _ON_REQUEST or "legendonly"}
        for key, values in series.lists.values.items()
        for ink, dash, width in [_LIST_LINES.get(key, (GREY, "dash", 1.5))]
        if any(value is not None for value in values)
    ]
    panels += [(share_axis("lists", range=[-0.03, 1.03]), lists)] * bool(lists)
    if usage and usage.at_s and not scenario.targets[index].algorithm:
        panels += [
            (
                axis("CPU, %", "% of a core", rangemode="tozero"),
                [line("CPU", usage.at_s, usage.cpu_percent, color=_CPU)],
            ),
            (axis("MiB", "MiB", rangemode="tozero"), [line("memory", usage.at_s, usage.memory_mb, color=_MEMORY)]),
        ]
    shapes = [*_shades(scenario, name), rule("deadline", "paper", "y2", deadline_ms)]
    shapes += [rule("crash", "x", "paper", target.crash.at_s)] if target.crash else []
    legend = {"orientation": "h", "x": 0, "y": 1.05, "yanchor": "bottom", "traceorder": "normal"}
    xaxis = axis("seconds", "s", range=[0, scenario.load.length])
    return Chart(name, stacked(panels, xaxis, 130, shapes=shapes, legend=legend), linked=True)
