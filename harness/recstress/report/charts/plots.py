"""What all charts share: colours, axes and traces, as Plotly's JSON."""

from collections.abc import Sequence
from html import escape
from itertools import groupby
from typing import Any

from recstress.report.text import plain

Json = dict[str, Any]
Panel = tuple[Json, list[Json]]  # a y axis, and its traces

# From the palettes of Okabe and Ito and of Paul Tol, which stay apart under colour blindness.
_TARGETS = ("#0072B2", "#009E73", "#882255", "#999933", "#56B4E9", "#332288", "#44AA99", "#555555")
_DASHES = ("solid", "dash", "dot", "dashdot")
CAUSES = {"408": "#E69F00", "442": "#CC79A7", "455": "#7A2600", "slow": "#999999"}
GREY, INK = "#8a94a3", "#1c2430"


def label(text: str) -> str:
    """Plotly reads tags and %{...} in its texts."""
    return escape(plain(text), quote=False).replace("%{", "%\u2060{")


def colour(index: int) -> str:
    """A target's, by its place among the targets."""
    return _TARGETS[index % len(_TARGETS)]


def line(name: str, x: Sequence[Any], y: Sequence[float | None], index: int = 0, **style: Any) -> Json:
    look = {"color": colour(index), "width": 2, "dash": _DASHES[index // len(_TARGETS) % len(_DASHES)]} | style
    mode = "lines+markers" if len(x) <= 15 else "lines"
    return {"type": "scatter", "mode": mode, "name": label(name), "x": list(x), "y": list(y), "line": look}


def band(name: str, x: Sequence[Any], intervals: Sequence[Sequence[float] | None], index: int) -> Json:
    outline: list[tuple[Any, float | None]] = []
    # Each unbroken run of days is a shape of its own, so that nothing is drawn where a system was away.
    for _, places in groupby(range(len(x)), key=lambda place: intervals[place] is None):
        lower, upper = [], []
        for place in places:
            if interval := intervals[place]:
                low, high = interval
                lower.append((x[place], low))
                upper.append((x[place], high))
        if upper:
            outline += [*upper, *reversed(lower), (None, None)]
    trace = line(name, [at for at, _ in outline], [value for _, value in outline], index, width=0)
    look = {"mode": "lines", "fill": "toself", "fillcolor": colour(index), "opacity": 0.13}
    return trace | look | {"showlegend": False, "hoverinfo": "skip", "legendgroup": str(index)}


def bars(name: str, x: Sequence[Any], y: Sequence[Any], fill: str) -> Json:
    return {"type": "bar", "name": label(name), "x": list(x), "y": list(y), "marker": {"color": fill}}


def axis(title: str, unit: str = "", **settings: Any) -> Json:
    """`unit` is no key of Plotly's. It goes into the hovers, and into the table of the chart's values."""
    look = {"gridcolor": "#e8ebef", "zeroline": False, "automargin": True, "exponentformat": "none"}
    if settings.get("type") not in ("category", "date"):
        look["hoverformat"] = ",.2~f"
    return {"title": {"text": title, "standoff": 6}, "unit": unit} | look | settings


def share_axis(title: str, **settings: Any) -> Json:
    return axis(title, tickformat=".3~%", hoverformat=".3~%", **{"rangemode": "tozero"} | settings)


def log_axis(title: str, unit: str, **settings: Any) -> Json:
    ticks = [step * 10.0**power for power in range(-2, 7) for step in (1, 3)]
    return axis(
        title,
        unit,
        type="log",
        tickvals=ticks,
        ticktext=[f"{tick:,g}" for tick in ticks],
        hoverformat=",.3~r",
        **settings,
    )


def unit_axis(title: str, unit: str) -> Json:
    if unit == "ms":
        return log_axis(f"{title}, ms", "ms")
    if unit == "share":
        return share_axis(title)
    return axis(title, "per mille" if unit == "per_mille" else "", rangemode="tozero", hoverformat=",.3~r")


def rule(text: str, xref: str, yref: str, at: float) -> Json:
    """A dashed line across the chart: upright if `yref` spans the plot, else level."""
    words = {"text": text, "textposition": "end", "textangle": 0, "font": {"size": 11}}
    if yref == "paper":
        place = {"x0": at, "x1": at, "y0": 0, "y1": 1}
        words |= {"xanchor": "left", "yanchor": "top"}
    else:
        place = {"x0": 0, "x1": 1, "y0": at, "y1": at}
        words |= {"xanchor": "right", "yanchor": "bottom"}
    return {
        "type": "line",
        "xref": xref,
        "yref": yref,
        "line": {"color": INK, "width": 1, "dash": "dash"},
        "label": words,
    } | place


def figure(data: list[Json], height: int = 320, **layout: Any) -> Json:
    look = {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 24, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "hovermode": "x unified",
    }
    for trace in data:
        suffix = trace.get("yaxis", "y").removeprefix("y")
        unit = layout[f"yaxis{suffix}"]["unit"]
        if "hoverinfo" not in trace and trace.get("orientation") != "h":
            hover = f"%{{y}} {unit}"
            if "text" in trace:
                hover += "<br>%{text}"
            trace.setdefault("hovertemplate", hover)
    if xaxis := layout.get("xaxis"):
        # Plotly leaves the axis's own format out of this title.
        place = f"%{{x:{xaxis['hoverformat']}}}" if "hoverformat" in xaxis else "%{x}"
        words = f"{place} {xaxis['unit']}" if xaxis["unit"] else f"{xaxis['title']['text']}: {place}"
        xaxis["unifiedhovertitle"] = {"text": words}
    return {"data": data, "layout": look | layout}


def stacked(panels: list[Panel], xaxis: Json, panel_height: int = 150, **layout: Any) -> Json:
    """From top to bottom, on one x axis."""
    data, axes = [], {}
    for place, (yaxis, traces) in enumerate(panels):
        suffix = str(place + 1) if place else ""
        axes[f"yaxis{suffix}"] = yaxis
        data += [trace | {"yaxis": f"y{suffix}"} for trace in traces]
    grid = {"rows": len(panels), "columns": 1, "pattern": "coupled", "ygap": 0.12}
    return figure(
        data,
        80 + panel_height * len(panels),
        xaxis=xaxis,
        grid=grid,
        hoversubplots="axis",
        barmode="stack",
        **axes,
        **layout,
    )
