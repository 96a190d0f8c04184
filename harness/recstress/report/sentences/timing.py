"""When in a run some trouble came, as a phrase that follows a comma."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recstress.analyze.run.target import TargetSummary
from recstress.report.text import secs
from recstress.scenario.faults.fault import Window

_MOST = 0.85  # of the trouble
_ALL = 0.98
_GOES_ON = 0.3  # of the trouble in a usual interval of its span
_THROUGHOUT = 0.7  # of the run
_HIGH_LOAD = 1.5  # times that in the rest of the run


class Timing(NamedTuple):
    words: str  # empty if the run does not tell
    fault: str | None = None  # the one under which most of the trouble came


def of_windows(windows: list[Window]) -> str:
    first, *others = windows
    if others:
        return f"{len(windows):,} times, first at {secs(first.start, 2)}"
    return _from_to(first)


def of_fault(target: TargetSummary, name: str) -> str:
    """Its name and its times, as far as the run lasted."""
    windows = target.faults[name].windows
    run_end = target.intervals.end_s[-1]
    met = [Window(start, min(end, run_end)) for start, end in windows if start < run_end]
    return f'"{name}" ({of_windows(met or windows)})'


def _from_to(span: Window) -> str:
    return f"from {secs(round(span.start, 1))} to {secs(round(span.end, 1))}"


def of_failures(target: TargetSummary, warm_up: float) -> Timing:
    """Of those that no fault doomed."""
    own = target.failed - target.doomed
    if found := _under_one_fault(target, {name: (f.failed - f.doomed) / own for name, f in target.faults.items()}):
        return found
    series = target.intervals
    starts, ends = np.array(series.start_s), np.array(series.end_s)
    failed = np.sum(list(series.errors.values()), axis=0, dtype=float) * (ends > warm_up)
    for fault in target.faults.values():
        met = np.zeros(len(failed), bool)
        for window in fault.windows:
            met |= (starts < window.end) & (ends > window.start)
        if failed[met].any():
            failed[met] *= max(1 - fault.doomed / failed[met].sum(), 0)
    return Timing(_in_time(target, failed, np.append(starts, ends[-1])))


def of_degraded_lists(target: TargetSummary, warm_up: float) -> Timing:
    in_all = (target.lists["degraded"] or 0) * target.requests
    shares = {name: (each.lists["degraded"] or 0) * each.requests / in_all for name, each in target.faults.items()}
    if found := _under_one_fault(target, shares):
        return found
    series = target.intervals
    degraded = np.array(series.lists.values["degraded"], float)
    edges = np.linspace(0, series.end_s[-1], len(degraded) + 1)
    requests = np.diff(_sent_by(target, edges)) * (edges[1:] > warm_up)
    if requests[np.isnan(degraded)].sum() > requests.sum() / 2:
        return Timing("")
    return Timing(_in_time(target, np.nan_to_num(degraded).clip(0) * requests, edges))


def _under_one_fault(target: TargetSummary, shares: Mapping[str, float]) -> Timing | None:
    """`shares` has each fault's share of the trouble. A fault that met most requests tells nothing by that."""
    for name in sorted(shares, key=lambda name: -shares[name]):
        fault = target.faults[name]
        if shares[name] >= _MOST and fault.windows and fault.requests < _THROUGHOUT * target.requests:
            words = f"during the injected fault {of_fault(target, name)}"
            return Timing(f"{'all' if shares[name] >= _ALL else 'mostly'} {words}", name)
    return None


def _sent_by(target: TargetSummary, moments: np.ndarray) -> np.ndarray:
    series = target.intervals
    return np.asarray(np.interp(moments, [0, *series.end_s], np.cumsum([0, *series.requests])))


def _densest(trouble: np.ndarray) -> slice:
    """The fewest intervals in a row that hold most of the trouble, and their neighbours in which it went on."""
    held = np.append(0, np.cumsum(trouble)) / trouble.sum()
    ends = np.searchsorted(held, held + _MOST)
    first = int(min(np.flatnonzero(ends < len(held)), key=lambda place: ends[place] - place))
    end = int(ends[first])
    goes_on = trouble >= _GOES_ON * trouble[first:end].mean()
    while first > 0 and goes_on[first - 1]:
        first -= 1
    while end < len(trouble) and goes_on[end]:
        end += 1
    return slice(first, end)


def _in_time(target: TargetSummary, trouble: np.ndarray, edges: np.ndarray) -> str:
    """The trouble is given for each interval between the edges."""
    if not trouble.any():
        return ""
    densest = _densest(trouble)
    if np.mean(trouble[densest] > 0) <= 0.5:
        return "at scattered moments"
    span = Window(float(edges[densest.start]), float(edges[densest.stop]))
    length = target.intervals.end_s[np.flatnonzero(target.intervals.requests)[-1]]
    inside = span.end - span.start
    if inside >= _THROUGHOUT * length:
        return "throughout the run"
    words = _from_to(span)
    if trouble[densest].sum() < _ALL * trouble.sum():
        words = f"mostly {words}"
    before, after, in_all = _sent_by(target, np.array([*span, length]))
    rate_outside = (in_all - after + before) / (length - inside)
    if (after - before) / inside >= _HIGH_LOAD * rate_outside:
        words += ", when the load was high"
    return words
