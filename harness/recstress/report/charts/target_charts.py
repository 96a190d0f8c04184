"""The charts of targets, by response time and by clicks."""

import math
from collections.abc import Iterable, Mapping

from recstress.analyze.cost.simulated_clicks import Account
from recstress.analyze.live_experiments.experiment import Rates
from recstress.analyze.run.latency import HISTOGRAM_MS
from recstress.analyze.run.summary import Targets
from recstress.analyze.run.target import TargetSummary
from recstress.report.charts.plots import (
    CAUSES,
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
)
from recstress.report.document import Chart
from recstress.taxonomy import TITLES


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
        "xaxis": axis("latency, ms", "ms", range=[0, HISTOGRAM_MS]),
        "yaxis": log_axis("requests", "requests", range=[-0.3, math.log10(most) + 0.2]),
        "shapes": [rule("deadline", "x", "paper", deadline_ms)] if deadline_ms <= HISTOGRAM_MS else [],
    }
    note = f"Beyond {HISTOGRAM_MS} ms: {', '.join(beyond)}." if beyond else ""
    return Chart(f"Response times up to {HISTOGRAM_MS} ms", figure(traces, 320, **layout), note)


def latency_axis(values: Iterable[float | None], deadline_ms: float) -> Json:
    """With room for the deadline's line and its label."""
    known = [deadline_ms, *filter(None, values)]
    return log_axis(
        "latency, ms", "ms", range=[math.log10(min(known)) - 0.15, math.log10(max(max(known), 2 * deadline_ms)) + 0.15]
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
    yaxis = latency_axis((value for trace in traces for value in trace["y"]), deadline_ms)
    return Chart("The tail", figure(traces, xaxis=xaxis, yaxis=yaxis, shapes=shapes, hovermode="closest"))


def click_losses(targets: Targets) -> Chart:
    priced = {name: target.ctr for name, target in targets.items() if isinstance(target.ctr, Account)}
    names = list(map(label, priced))
    traces = [
        bars(
            TITLES.get(cause, "waiting"),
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
        dtick=1 if len(days) < 8 and days and days[0].isdigit() else None,
    )
    return Chart(title, figure(traces, xaxis=xaxis, yaxis=share_axis("CTR", range=[0, 1.3 * highest or 0.01])), note)
