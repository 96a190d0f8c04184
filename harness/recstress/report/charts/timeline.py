"""A target's run over time. All targets of a run, and their calls and pages, are drawn to the same scales."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from recstress.analyze.measures import MEASURES
from recstress.analyze.run.summary import Targets
from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.plan.timeline import Timeline
from recstress.records.manifest import Manifest, RealWindow, Usage
from recstress.report.charts.plots import (
    CAUSES,
    GREY,
    INK,
    Json,
    Panel,
    axis,
    bars,
    label,
    line,
    rule,
    share_axis,
    stacked,
)
from recstress.report.charts.target_charts import latency_axis
from recstress.report.document import Chart
from recstress.report.text import secs
from recstress.scenario.faults.fault import Window
from recstress.scenario.model import Scenario
from recstress.taxonomy import TITLES, WARM_UP

_MOST_SHADES = 60
_NARROWEST = 0.003  # of the run's length
_ROOM_AFTER_A_STOP = 0.02  # of the same
# No two series of a timeline have the same colour, whichever the target's own is.
_PERCENTILES = {"p50": "#b39ddb", "p95": "#7048c0", "p99": INK}
_LIST_LINES: dict[str, Json] = {
    "degraded": {"color": "#d62728", "dash": "solid", "width": 2.5},
    "personalisation": {"color": "#00a5b8", "dash": "solid", "width": 1.5},
    "commonest": {"color": "#5f7d00", "dash": "dash", "width": 1.5},
    "coverage": {"color": "#a9825a", "dash": "dot", "width": 1.5},
    "new_items": {"color": "#f0509b", "dash": "dot", "width": 1.5},
    "recall": {"color": "#8c4a00", "dash": "solid", "width": 1.5},
    "already_seen": {"color": "#3d5a6c", "dash": "dash", "width": 1.5},
}
_OTHER_LIST_LINE: Json = {"color": GREY, "dash": "dash", "width": 1.5}
_CPU, _MEMORY = "#ff7f50", "#1b5e20"
_ON_REQUEST = ("coverage", "new_items", "already_seen")  # a click on the legend shows them


class _Phase(NamedTuple):
    name: str
    start: float
    end: float


def _phases(timeline: Timeline, warm_up: float, end: float) -> list[_Phase]:
    """As far as the load came."""
    phases = []
    if warm_up:
        phases.append(_Phase(WARM_UP, 0, warm_up))
    for name, group in groupby(timeline.pieces, lambda piece: piece.phase):
        pieces = list(group)
        if pieces[-1].end > warm_up:
            phases.append(_Phase(name, max(pieces[0].start, warm_up), pieces[-1].end))
    return [phase._replace(end=min(phase.end, end)) for phase in phases if phase.start < end]


def _shade(start: float, end: float, *, low: float, high: float, fill: str, text: str = "", size: int = 11) -> Json:
    words = {"text": label(text), "font": {"size": size}, "textposition": "middle center"}
    place = {"xref": "x", "yref": "paper", "x0": start, "x1": end, "y0": low, "y1": high}
    return {"type": "rect", "fillcolor": fill, "line": {"width": 0}, "layer": "below", "label": words} | place


def _phase_shades(scenario: Scenario, length: float) -> list[Json]:
    """They alternate in a strip along the top."""
    phases = _phases(Timeline(scenario.load), scenario.warm_up, length)
    if not 1 < len(phases) <= _MOST_SHADES:
        return []
    shapes = []
    for place, (name, start, end) in enumerate(phases):
        roomy = (end - start) / length > 0.012 * len(name)
        fill = "#dfe4ea" if place % 2 else "#eef1f5"
        shapes.append(_shade(start, end, low=1, high=1.04, fill=fill, text=name if roomy else "", size=10))
    return shapes


def _fault_shades(target: TargetSummary, real: dict[str, list[RealWindow]], length: float) -> list[Json]:
    """Each fault has a lane below the phases, and shades its window. The lane is darker while a command runs."""
    shapes = []
    for lane, (name, fault) in enumerate(target.faults.items()):
        top = 1 - 0.035 * (lane % 4)
        in_lane = partial(_shade, low=top - 0.033, high=top, fill="rgba(120, 94, 240, 0.2)")
        for window in real.get(name, [])[:_MOST_SHADES]:
            shapes += [in_lane(*_visible(span, length)) for span in window.commands]
        reached = [Window(span.start, min(span.end, length)) for span in fault.windows if span.start < length]
        for number, span in enumerate(reached[:_MOST_SHADES]):
            start, end = _visible(span, length)
            if end - start < length:
                shapes.append(_shade(start, end, low=0, high=1, fill="rgba(120, 94, 240, 0.08)"))
            shapes.append(in_lane(start, end, text=name if number == 0 else ""))
    return shapes


def _visible(window: Window, length: float) -> Window:
    """A command may be over in a few milliseconds."""
    return Window(window.start, max(window.end, window.start + length * _NARROWEST))


def _list_lines(target: TargetSummary) -> list[Json]:
    lists = target.intervals.lists
    traces = []
    for key, values in lists.values.items():
        if any(value is not None for value in values):
            trace = line(MEASURES[key].title, lists.at_s, values, **_LIST_LINES.get(key, _OTHER_LIST_LINE))
            trace["mode"] = "lines+markers" if key == "degraded" else "lines"
            trace["visible"] = "legendonly" if key in _ON_REQUEST else True
            traces.append(trace)
    return traces


def _shared_axes(targets: Targets, scenario: Scenario, deadline_ms: float) -> tuple[Json, Json, Json]:
    """For rates, latencies and errors."""
    everyone = [target.intervals for target in with_parts(targets).values()]
    busiest = max(rate for each in everyone for rate in each.planned_per_s + each.answered_per_s)
    headroom = 1.5 if scenario.faults else 1.1  # for the faults' lanes
    latencies = (value for each in everyone for value in each.p50 + each.p99)
    most_errors = max(sum(counts) for each in everyone for counts in zip(*each.errors.values(), strict=True))
    return (
        axis("messages/s", "messages a second", range=[0, busiest * headroom if busiest else 1], hoverformat=",.0f"),
        latency_axis(latencies, deadline_ms),
        axis("errors", "requests", range=[0, max(most_errors * 1.05, 4)]),
    )


def _stopped_s(target: TargetSummary, scenario: Scenario) -> float | None:
    """When its load ended, if that was before its time."""
    end = target.intervals.end_s[-1]
    return end if target.recorded < target.planned and end < scenario.load.length else None


def _time_shown(targets: Targets, scenario: Scenario) -> float:
    stops = [_stopped_s(target, scenario) for target in targets.values() if target.recorded]
    return max(scenario.load.length if stop is None else stop * (1 + _ROOM_AFTER_A_STOP) for stop in stops)


def _stop_mark(at_s: float, time_shown: float) -> Json:
    """Its words stand on the side that has room for them."""
    mark = rule(f"stopped at {secs(round(at_s, 1))}", "x", "paper", at_s)
    if at_s > time_shown / 2:
        mark["label"]["xanchor"] = "right"
    return mark


def _rates(part: TargetSummary, x: list[float], index: int) -> list[Json]:
    """A call or a page has only its requests, since the notifications belong to the whole target."""
    series = part.intervals
    if part.role == "target":
        return [
            line("planned", x, series.planned_per_s, color=GREY, dash="dot", width=3),
            line("answered", x, series.answered_per_s, index),
        ]
    spans = zip(series.requests, series.start_s, series.end_s, strict=True)
    name = "requests" if part.role == "call" else "views of the page"
    return [line(name, x, [requests / (end - start) for requests, start, end in spans], index)]


def _panels(part: TargetSummary, index: int, targets: Targets, scenario: Scenario) -> list[Panel]:
    series = part.intervals
    x = [round((start + end) / 2, 6) for start, end in zip(series.start_s, series.end_s, strict=True)]
    latencies = [line(point, x, getattr(series, point), color=ink, width=1.5) for point, ink in _PERCENTILES.items()]
    errors = [bars(TITLES[code], x, counts, CAUSES[code]) for code, counts in series.errors.items()]
    of_rates, of_latencies, of_errors = _shared_axes(targets, scenario, part.deadline_ms or scenario.deadline * 1000)
    panels = [(of_rates, _rates(part, x, index)), (of_latencies, latencies), (of_errors, errors)]
    if lists := _list_lines(part):
        panels.append((share_axis("lists", range=[-0.03, 1.03]), lists))
    return panels


def _usage_panels(usage: Usage | None) -> list[Panel]:
    if not usage or not usage.at_s:
        return []
    cpu = line("CPU", usage.at_s, usage.cpu_percent, color=_CPU)
    memory = line("memory", usage.at_s, usage.memory_mb, color=_MEMORY)
    return [
        (axis("CPU, %", "% of a core", rangemode="tozero"), [cpu]),
        (axis("MiB", "MiB", rangemode="tozero"), [memory]),
    ]


def _marks(name: str, target: TargetSummary, scenario: Scenario, manifest: Manifest, time_shown: float) -> list[Json]:
    """What befell the whole target, and so each of its calls and pages."""
    stopped_s = _stopped_s(target, scenario)
    length = stopped_s or scenario.load.length
    shapes = _phase_shades(scenario, length) + _fault_shades(target, manifest.fault_windows.get(name, {}), length)
    if target.crash:
        shapes.append(rule("crash", "x", "paper", target.crash.at_s))
    if stopped_s:
        shapes.append(_stop_mark(stopped_s, time_shown))
    return shapes


def timelines(names: Iterable[str], targets: Targets, scenario: Scenario, manifest: Manifest) -> Iterator[Chart]:
    """For each of these targets that was sent anything: its own, and then one for each of its pages and calls."""
    legend = {"orientation": "h", "x": 0, "y": 1.05, "yanchor": "bottom", "traceorder": "normal"}
    for name in names:
        target = targets[name]
        if not target.recorded:
            continue
        index = list(targets).index(name)
        time_shown = _time_shown(targets, scenario)
        marks = _marks(name, target, scenario, manifest, time_shown)
        for title, part in with_parts({name: target}).items():
            panels = _panels(part, index, targets, scenario)
            if part is target and not scenario.targets[index].algorithm:
                panels += _usage_panels(manifest.usage.get(name))
            deadline = [rule("deadline", "paper", "y2", part.deadline_ms)] if part.deadline_ms else []
            xaxis = axis("seconds", "s", range=[0, time_shown])
            figure = stacked(panels, xaxis, panel_height=130, shapes=marks + deadline, legend=legend)
            yield Chart(title, figure, linked=True)
