"""The charts of targets: over time, by response time, and by clicks."""

import math
from collections.abc import Iterable, Mapping
from itertools import groupby

from recstress.analyze.clicks import Account
from recstress.analyze.experiment import Rates
from recstress.analyze.latency import HISTOGRAM_MS
from recstress.analyze.measures import MEASURES
from recstress.analyze.summary import Targets
from recstress.analyze.target import TargetSummary
from recstress.plan.timeline import Timeline
from recstress.records.manifest import Usage
from recstress.report.document import Chart
from recstress.report.plots import (
    CAUSES,
    GREY,
    INK,
    Json,
    axis,
    band,
    bars,
    colour,
    figure,
    label,
    line,
    log_axis,
    rule,
    share_axis,
    stacked,
)
from recstress.scenario.model import Scenario
from recstress.taxonomy import WARM_UP

_MOST_SHADES = 60
_LIST_LINES = {
    "degraded": ("#D55E00", "solid", 2.5),
    "personalisation": ("#332288", "solid", 1.5),
    "commonest": ("#44AA99", "dash", 1.5),
    "coverage": ("#999933", "dot", 1.5),
    "new_items": ("#882255", "dot", 1.5),
}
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


def over_time(name: str, index: int, target: TargetSummary, scenario: Scenario, usage: Usage | None) -> Chart:
    series, deadline_ms = target.intervals, target.deadline_ms or scenario.deadline * 1000
    x = [round((start + end) / 2, 6) for start, end in zip(series.start_s, series.end_s, strict=True)]
    rates = [
        line("planned", x, series.planned_per_s, color=GREY, dash="dot", width=3),
        line("answered", x, series.answered_per_s, index),
    ]
    latencies = [
        line(point, x, values, color=INK, dash=dash, width=1.5)
        for point, values, dash in (
            ("p50", series.p50, "dot"),
            ("p95", series.p95, "dash"),
            ("p99", series.p99, "solid"),
        )
    ]
    errors = [bars(code, x, counts, CAUSES[code]) for code, counts in series.errors.items()]
    most = max(map(sum, zip(*series.errors.values(), strict=True)))
    busiest = max(series.planned_per_s + series.answered_per_s)
    panels = [
        (
            axis("messages/s", range=[0, busiest * (1.5 if scenario.faults else 1.1) or 1], hoverformat=",.0f"),
            rates,
        ),
        (_latency_axis(series.p50 + series.p99, deadline_ms), latencies),
        (axis("errors", range=[0, max(most * 1.05, 4)]), errors),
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
        traces = [
            line("CPU, %", usage.at_s, usage.cpu_percent, index, dash="dash"),
            line("memory, MiB", usage.at_s, usage.memory_mb, color=GREY),
        ]
        panels.append((axis("CPU and memory", rangemode="tozero"), traces))
    shapes = [*_shades(scenario, name), rule("deadline", "paper", "y2", deadline_ms)]
    shapes += [rule("crash", "x", "paper", target.crash.at_s)] if target.crash else []
    legend = {"orientation": "h", "x": 0, "y": 1.05, "yanchor": "bottom", "traceorder": "normal"}
    return Chart(
        name, stacked(panels, axis("seconds", range=[0, scenario.load.length]), 130, shapes=shapes, legend=legend)
    )


def histogram(targets: Mapping[str, TargetSummary | None], deadline_ms: float) -> Chart:
    """A target that is None only keeps its colour."""
    traces, beyond, most = [], [], 10
    for index, (name, target) in enumerate(targets.items()):
        if target and target.requests:
            found = target.distribution
            x = [(place + 0.5) * found.bin_ms for place in range(len(found.counts))]
            filled = {"fill": "tozeroy", "fillcolor": f"{colour(index)}22"}
            traces.append(line(name, x, found.counts, index, shape="hvh") | filled)
            beyond += [f"{name} {found.beyond:,}"] if found.beyond else []
            most = max(most, *found.counts)
    layout: Json = {
        "xaxis": axis("latency, ms", range=[0, HISTOGRAM_MS]),
        "yaxis": log_axis("requests", range=[-0.3, math.log10(most) + 0.2]),
        "shapes": [rule("deadline", "x", "paper", deadline_ms)] if deadline_ms <= HISTOGRAM_MS else [],
    }
    note = f"Beyond {HISTOGRAM_MS} ms: {', '.join(beyond)}." if beyond else ""
    return Chart(f"Response times up to {HISTOGRAM_MS} ms", figure(traces, 320, **layout), note)


def _latency_axis(values: Iterable[float | None], deadline_ms: float) -> Json:
    """With room for the deadline's line and its label."""
    known = [deadline_ms, *filter(None, values)]
    return log_axis(
        "latency, ms", range=[math.log10(min(known)) - 0.15, math.log10(max(max(known), 2 * deadline_ms)) + 0.15]
    )


def tail(targets: Targets, deadline_ms: float) -> Chart:
    traces: list[Json] = []
    for index, (name, target) in enumerate(targets.items()):
        if points := target.distribution.percentiles:
            trace = line(name, [100 / (100 - point) for point in points], target.distribution.latency_ms, index)
            traces.append(trace | {"customdata": points, "hovertemplate": "p%{customdata:.5~r}: %{y:,.3~r} ms"})
    ticks = {2: "50", 10: "90", 100: "99"} | {10**power: "99." + "9" * (power - 2) for power in range(3, 8)}
    xaxis = axis("percentile", type="log", tickvals=list(ticks), ticktext=list(ticks.values()))
    shapes = [rule("deadline", "paper", "y", deadline_ms)]
    yaxis = _latency_axis((value for trace in traces for value in trace["y"]), deadline_ms)
    return Chart("The tail", figure(traces, xaxis=xaxis, yaxis=yaxis, shapes=shapes, hovermode="closest"))


def click_losses(targets: Targets) -> Chart:
    priced = {name: target.ctr for name, target in targets.items() if isinstance(target.ctr, Account)}
    names = list(map(label, priced))
    traces = [
        bars(
            cause if cause != "slow" else "slow replies",
            [ctr.relative[cause] for ctr in priced.values()],
            names,
            fill,
        )
        | {"orientation": "h"}
        for cause, fill in CAUSES.items()
        if priced
    ]
    layout = {
        "xaxis": share_axis("share of potential clicks lost"),
        "yaxis": axis("", type="category", autorange="reversed"),
    }
    return Chart(
        "Clicks lost, by cause", figure(traces, 110 + 36 * len(names), barmode="stack", hovermode="y unified", **layout)
    )


def course(title: str, days: list[str], systems: dict[str, Rates | None], note: str = "") -> Chart:
    """CTR by day. A system that is None only keeps its colour."""
    traces: list[Json] = []
    for index, (name, series) in enumerate(systems.items()):
        if series and len(days) > 1:
            traces += (
                band(name, days, series.interval, index),
                line(name, days, series.ctr, index) | {"legendgroup": str(index)},
            )
    # The first days' intervals are so wide that they would flatten the lines.
    highest = max((value or 0 for series in systems.values() if series for value in series.ctr), default=0)
    xaxis = axis(
        "day",
        type="linear" if days and days[0].isdigit() else "date",
        **({"dtick": 1} if len(days) < 8 and days and days[0].isdigit() else {}),
    )
    return Chart(title, figure(traces, xaxis=xaxis, yaxis=share_axis("CTR", range=[0, 1.3 * highest or 0.01])), note)
