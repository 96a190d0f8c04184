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
from recstress.taxonomy import CODES

_MOST_LIST_INTERVALS, _LEAST_LISTS = 30, 50


class ListSeries(Struct, frozen=True):
    """The measures of lists, over longer intervals, since they take more requests."""

    at_s: list[float]
    values: dict[str, list[float | None]]


def _list_series(records: Records) -> ListSeries:
    count = int(np.clip(len(records.requests) // _LEAST_LISTS, 1, _MOST_LIST_INTERVALS))
    edges = np.linspace(0, records.timeline.length, count + 1)
    measures = (*OF_LISTS, MEASURES["already_seen"])
    values: dict[str, list[float | None]] = {measure.name: [] for measure in measures}
    for cut in pairwise(np.searchsorted(records.requests["due_s"], edges)):
        part = records.where(np.arange(*cut))  # one at a time, as each is a copy
        for measure in measures:
            values[measure.name].append(None if isinstance(found := measure.read(part), Unknown) else found.value)
    return ListSeries(((edges[:-1] + edges[1:]) / 2).tolist(), values)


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


def series(records: Records) -> Series:
    requests, edges = records.requests, time_steps(records.timeline.length)
    parts = (requests, records.notifications[records.notifications["planned"]])

    def counted(frame: pd.DataFrame, chosen: ArrayLike = True, by: str = "due_s") -> np.ndarray:
        return np.histogram(frame[by], edges, weights=frame["count"].to_numpy(np.int64) * np.asarray(chosen))[0]

    latencies = (
        records.times(of=requests.iloc[slice(*cut)]) for cut in pairwise(np.searchsorted(requests["due_s"], edges))
    )
    points = [each.percentiles((50, 95, 99)) if len(each) else None for each in latencies]
    p50, p95, p99 = ([each[place] if each else None for each in points] for place in range(3))
    late, unusable, broken = (counted(requests, requests["code"] == code).tolist() for code in CODES)
    return Series(
        p50,
        p95,
        p99,
        start_s=edges[:-1].tolist(),
        end_s=edges[1:].tolist(),
        planned_per_s=(sum(map(counted, parts)) / np.diff(edges)).tolist(),
        answered_per_s=(
            sum(counted(part, part["status"] > 0, "answered_s") for part in parts) / np.diff(edges)
        ).tolist(),
        requests=counted(requests).tolist(),
        late=late,
        unusable=unusable,
        broken=broken,
        lists=_list_series(records.sampled),
    )
