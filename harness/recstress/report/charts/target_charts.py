"""The charts of targets, by response time and by clicks."""

import math
from collections.abc import Iterable, Mapping

from recstress.analyze.cost.simulated_clicks import Account
from recstress.analyze.live_experiments.experiment import Rates, course_of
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
from recstress.report.tables.click_tables import accounts
from recstress.taxonomy import TITLES


def histogram(targets: Mapping[str, TargetSummary | None], deadline_ms: float) -> Chart:
    """A target that is None only keeps its colour."""
    traces = []
    beyond = []
    most = 10
    for index, (name, target) in enumerate(targets.items()):
        if target and target.requests:
            found = target.distribution
            x = [(place + 0.5) * found.bin_ms for place in range(len(found.counts))]
            filled = {"fill": "tozeroy", "fillcolor": f"{colour(index)}22"}
            traces.append(line(name, x, found.counts, index, shape="hvh") | filled)
            if found.beyond:
                beyond.append(f"{name} {found.beyond:,}")
            most = max(most, *found.counts)
    layout: Json = {
        "xaxis": axis("latency, ms", "ms", range=[0, HISTOGRAM_MS]),
        "yaxis": log_axis("requests", "requests", range=[-0.3, math.log10(most) + 0.2]),
        "shapes": [rule("deadline", "x", "paper", deadline_ms)] if deadline_ms <= HISTOGRAM_MS else [],
    }
    note = f"Beyond {HISTOGRAM_MS} ms: {', '.join(beyond)}." if beyond else ""
    return Chart(f"Response times up to {HISTOGRAM_MS} ms", figure(traces, **layout), note=note)


def latency_axis(values: Iterable[float | None], deadline_ms: float) -> Json:
    """With room for the deadline's line and its label."""
    known = [deadline_ms, *filter(None, values)]
    lowest = min(known)
    highest = max(*known, 2 * deadline_ms)
    return log_axis("latency, ms", "ms", range=[math.log10(lowest) - 0.15, math.log10(highest) + 0.15])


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
    priced = accounts(targets)
    names = list(map(label, priced))
    traces = []
    if priced:
        for cause, fill in CAUSES.items():
            losses = [ctr.relative[cause] for ctr in priced.values()]
            traces.append(bars(TITLES.get(cause, "waiting"), losses, names, fill) | {"orientation": "h"})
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
            traces.append(band(name, days, series.interval, index))
            traces.append(line(name, days, series.ctr, index) | {"legendgroup": str(index)})
    # The first days' intervals are so wide that they would flatten the lines.
    highest = 0.0
    for series in filter(None, systems.values()):
        highest = max([highest, *filter(None, series.ctr)])
    yaxis = share_axis("CTR", range=[0, 1.3 * highest if highest else 0.01])
    if days and days[0].isdigit():
        xaxis = axis("day", type="linear", dtick=1 if len(days) < 8 else None)
    else:
        xaxis = axis("day", type="date", dtick=None)
    return Chart(title, figure(traces, xaxis=xaxis, yaxis=yaxis), note=note)


def simulated_courses(targets: Targets) -> list[Chart]:
    """Each target's expected CTR by day, and the cumulative CTR of the clicks that were drawn."""
    days = sorted({day for target in targets.values() for day in target.days}, key=int)
    expected: dict[str, Rates | None] = dict.fromkeys(targets)
    drawn: dict[str, Rates | None] = dict.fromkeys(targets)
    for name, target in targets.items():
        if target.ctr.potential is None:
            continue
        daily = [target.days.get(day) for day in days]
        ctrs = [day.ctr if day and isinstance(day.ctr, Account) else None for day in daily]
        expected[name] = Rates(
            ctr=[ctr.expected if ctr else None for ctr in ctrs],
            interval=[ctr.intervals.expected if ctr else None for ctr in ctrs],
        )
        requests = [day.requests if day else 0 for day in daily]
        clicks = [ctr.clicks if ctr else 0 for ctr in ctrs]
        drawn[name] = course_of(requests, clicks).cumulative
    return [
        course("Daily expected CTR", days, expected, note="With 95% intervals."),
        course("Cumulative CTR of sampled clicks", days, drawn, note="With 95% intervals."),
    ]
