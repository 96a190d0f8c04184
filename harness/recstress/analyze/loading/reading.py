"""From a run folder to the frames of a target's requests and notifications."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from recstress.analyze.loading import blame
from recstress.analyze.loading import bundles as cells
from recstress.analyze.loading.page_requests import page_views
from recstress.analyze.statistics.times import Store
from recstress.records.folder import RunFolder, notifications_to, requests_to, skipped_for
from recstress.taxonomy import FLAGS, KINDS, REQUEST, SKIPPED

NO_LABEL = "(none)"
_SHARED = [
    *("due_s", "phase", "effects", "code", "reason", "status", "received", "latency_ms", "service_ms"),
    *("send_lag_ms", "lag_ms", "disturbed", "usable"),
]
_REQUESTS = [*_SHARED, "seq", "time_ms", "day", "hour", "publisher", *FLAGS, "appeal", "clicked"]
_NOTIFICATIONS = [*_SHARED, "kind", "planned"]


def _with_labels(requests: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A column `labels.NAME` for each."""
    texts = requests.pop("labels").cat
    found: list[dict[str, str]] = [*map(json.loads, texts.categories), {}]  # the last is for the code -1, of a null
    for name in names:
        codes, values = pd.factorize(np.array([each.get(name, NO_LABEL) for each in found], object))
        requests[f"labels.{name}"] = pd.Categorical.from_codes(codes[texts.codes], pd.Index(values))
    return requests


class Reader:
    """Each row has a `count`, which is 1 unless it is a cell. Then `at` says where its times are, and else it is -1."""

    def __init__(self, folder: RunFolder, target: str) -> None:
        self._folder, self._target, self._settings = folder, target, folder.scenario.target_named(target)
        self._labels = [] if folder.page else self._settings.labels
        self._columns = _REQUESTS + ["labels"] * bool(self._labels) + ["deadline_ms"] * bool(self._settings.calls)

    def requests(self) -> pd.DataFrame:
        found = self._folder.records(self._columns, requests_to(self._target)).reset_index(names="row")
        return self._as_requests(found.sort_values(["due_s", "seq"], ignore_index=True))

    def notifications(self) -> pd.DataFrame:
        return self._completed(
            blame.with_blame(self._folder.records(_NOTIFICATIONS, notifications_to(self._target)), self._folder)
        )

    def _as_requests(self, found: pd.DataFrame) -> pd.DataFrame:
        folder = self._folder
        found = blame.with_blame(_with_labels(found, self._labels) if self._labels else found, folder)
        if folder.page:
            found = page_views(found, self._settings.pages[folder.page].deadline, folder.scenario)
        return self._completed(found)

    def _completed(self, found: pd.DataFrame) -> pd.DataFrame:
        found = blame.with_outlook(found, self._folder.scenario).drop(columns=["received", "lag_ms"])
        return found.assign(answered_s=found["due_s"] + found["latency_ms"] / 1000, count=np.int32(1), at=np.int32(-1))

    def with_cells(self, sampled: pd.DataFrame, edges: np.ndarray, store: Store) -> pd.DataFrame:
        """The sampled requests one by one, and all others as cells."""
        taken, common = pd.Index(sampled["seq"].unique()), cells.common_values(sampled, self._folder.scenario)
        frames = [cells.with_common(sampled.copy(deep=False), common)]
        for found in self._in_frames():
            if len(rest := found[taken.get_indexer(pd.Index(found["seq"])) < 0].reset_index(drop=True)):
                frames.append(cells.condensed(cells.with_common(self._as_requests(rest), common), edges, store))
        return cells.joined(frames).sort_values("due_s", kind="stable", ignore_index=True)

    def notification_cells(self, like: pd.DataFrame, edges: np.ndarray, store: Store) -> pd.DataFrame:
        found = cells.frames_of(self._folder.batches(_NOTIFICATIONS, notifications_to(self._target)))
        each = (cells.condensed(self._completed(blame.with_blame(part, self._folder)), edges, store) for part in found)
        return cells.joined([like[:0], *each])

    def _in_frames(self) -> Iterable[pd.DataFrame]:
        if not self._folder.page:
            return cells.frames_of(self._folder.batches(self._columns, requests_to(self._target)))
        calls = requests_to(self._target) | (skipped_for(self._target) & (ds.field("kind") == KINDS[REQUEST]))
        found = _whole_pages(
            cells.frames_of(self._folder.batches(self._columns, calls)),
            len(self._settings.pages[self._folder.page].calls),
        )
        return (frame[~frame["reason"].isin(SKIPPED)] for frame in found)


def _whole_pages(frames: Iterable[pd.DataFrame], calls: int) -> Iterator[pd.DataFrame]:
    """A page waits for the frame that has the last of its calls."""
    held: list[pd.DataFrame] = []
    for frame in frames:
        both = cells.joined([*held, frame])
        whole = both.groupby("seq")["seq"].transform("size") >= calls
        held = [both[~whole]]
        yield both[whole]
    yield from held
