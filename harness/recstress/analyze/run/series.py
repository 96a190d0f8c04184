"""Figures for each interval of a run, as the timeline draws them."""

from itertools import pairwise

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import ArrayLike

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Unknown
from recstress.analyze.run.detail import OF_LISTS
from recstress.analyze.statistics.intervals import time_steps
from recstress.records.manifest import INTERRUPTED
from recstress.taxonomy import CODES

_MOST_LIST_INTERVALS = 30
_LEAST_LISTS = 50  # in each of them
_AFTER_THE_LAST_S = 1e-6


class ListSeries(Struct, frozen=True):
    """The measures of lists, over longer intervals, since they take more requests."""

    at_s: list[float]
    values: dict[str, list[float | None]]


def _list_series(records: Records, length: float) -> ListSeries:
    count = int(np.clip(len(records.requests) // _LEAST_LISTS, 1, _MOST_LIST_INTERVALS))
    edges = np.linspace(0, length, count + 1)
    measures = (*OF_LISTS, MEASURES["already_seen"])
    values: dict[str, list[float | None]] = {measure.name: [] for measure in measures}
    for first, end in pairwise(np.searchsorted(records.requests["due_s"], edges)):
        interval = records.where(np.arange(first, end))  # one at a time, as each is a copy
        for measure in measures:
            found = measure.read(interval)
            values[measure.name].append(None if isinstance(found, Unknown) else found.value)
    middles = (edges[:-1] + edges[1:]) / 2
    return ListSeries(middles.tolist(), values)


class Series(Struct, frozen=True):
    """A request counts where it was due. Only `answered_per_s` goes by the time at which a reply came."""

    p50: list[float | None]
    p95: list[float | None]
    p99: list[float | None]
    start_s: list[float]
    end_s: list[float]
    planned_per_s: list[float]
    answered_per_s: list[float]
    requests: list[int]
    late: list[int] = msgspec.field(name="408")
    unusable: list[int] = msgspec.field(name="442")
    broken: list[int] = msgspec.field(name="455")
    lists: ListSeries

    @property
    def errors(self) -> dict[str, list[int]]:
        return dict(zip(map(str, CODES), (self.late, self.unusable, self.broken), strict=True))


def _percentiles(records: Records, edges: np.ndarray, points: tuple[int, ...]) -> dict[int, list[float | None]]:
    """By point, the latency in each interval."""
    found: dict[int, list[float | None]] = {point: [] for point in points}
    for latencies in records.latencies_between(np.searchsorted(records.requests["due_s"], edges)):
        values = latencies.percentiles(points) if len(latencies) else [None] * len(points)
        for point, value in zip(points, values, strict=True):
            found[point].append(value)
    return found


def _length(records: Records) -> float:
    """A load that was cut short ends just after its last message was due."""
    manifest = records.folder.manifest
    planned = records.timeline.length
    if manifest.finished and INTERRUPTED not in manifest.problems and records.target not in manifest.stopped_early:
        return planned
    last = max(
        np.max(each["due_s"].to_numpy(), initial=0) for each in (records.requests, records.planned_notifications)
    )
    return min(float(last) + _AFTER_THE_LAST_S, planned) if last else planned


def series(records: Records) -> Series:
    requests = records.requests
    notifications = records.planned_notifications
    length = _length(records)
    edges = time_steps(length)

    def counted(frame: pd.DataFrame, chosen: ArrayLike = True, by: str = "due_s") -> np.ndarray:
        weights = frame["count"].to_numpy(np.int64) * np.asarray(chosen)
        counts, _ = np.histogram(frame[by], edges, weights=weights)
        return counts

    def answered(frame: pd.DataFrame) -> np.ndarray:
        return counted(frame, frame["status"] > 0, by="answered_s")

    latency = _percentiles(records, edges, (50, 95, 99))
    late, unusable, broken = (counted(requests, requests["code"] == code).tolist() for code in CODES)
    return Series(
        p50=latency[50],
        p95=latency[95],
        p99=latency[99],
        start_s=edges[:-1].tolist(),
        end_s=edges[1:].tolist(),
        planned_per_s=((counted(requests) + counted(notifications)) / np.diff(edges)).tolist(),
        answered_per_s=((answered(requests) + answered(notifications)) / np.diff(edges)).tolist(),
        requests=counted(requests).tolist(),
        late=late,
        unusable=unusable,
        broken=broken,
        lists=_list_series(records.subset, length),
    )
