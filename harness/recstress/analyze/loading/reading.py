"""From a run folder to the frames of a target's requests and notifications."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from recstress.analyze import blame
from recstress.analyze.loading import bundles
from recstress.analyze.loading.page_requests import page_requests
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
    distinct: list[dict[str, str]] = [json.loads(text) for text in texts.categories]
    distinct.append({})  # for a null, whose code is -1
    for name in names:
        codes, values = pd.factorize(np.array([each.get(name, NO_LABEL) for each in distinct], object))
        requests[f"labels.{name}"] = pd.Categorical.from_codes(codes[texts.codes], pd.Index(values))
    return requests


class Reader:
    """Each row has a `count` of 1 and an `at` of -1, unless it is a bundle. Then `at` says where its times are."""

    def __init__(self, folder: RunFolder, target: str) -> None:
        self._folder = folder
        self._target = target
        self._settings = folder.scenario.target_named(target)
        self._labels = [] if folder.page else self._settings.labels
        self._columns = list(_REQUESTS)
        if self._labels:
            self._columns.append("labels")
        if self._settings.hook and not folder.page:
            self._columns.append("hook_flag")
        if self._settings.calls:
            self._columns.append("deadline_ms")

    def requests(self) -> pd.DataFrame:
        stored = self._folder.records(self._columns, requests_to(self._target)).reset_index(names="row")
        return self._as_requests(stored.sort_values(["due_s", "seq"], ignore_index=True))

    def notifications(self) -> pd.DataFrame:
        return self._as_notifications(self._folder.records(_NOTIFICATIONS, notifications_to(self._target)))

    def bundled_requests(self, subset: pd.DataFrame, edges: np.ndarray, store: Store) -> pd.DataFrame:
        """The requests of the `subset` one by one, and all others as bundles."""
        in_subset = pd.Index(subset["seq"].unique())
        common = bundles.common_values(subset, self._folder.scenario)
        frames = [bundles.with_rare_values_lumped(subset.copy(deep=False), common)]
        for stored in self._stored_requests():
            others = stored[in_subset.get_indexer(pd.Index(stored["seq"])) < 0].reset_index(drop=True)
            if len(others):
                others = bundles.with_rare_values_lumped(self._as_requests(others), common)
                frames.append(bundles.bundled(others, edges, store))
        return bundles.joined(frames).sort_values("due_s", kind="stable", ignore_index=True)

    def bundled_notifications(self, subset: pd.DataFrame, edges: np.ndarray, store: Store) -> pd.DataFrame:
        """All of them. The `subset` only gives the columns."""
        frames = [subset[:0]]
        for stored in bundles.frames_of(self._folder.batches(_NOTIFICATIONS, notifications_to(self._target))):
            frames.append(bundles.bundled(self._as_notifications(stored), edges, store))
        return bundles.joined(frames)

    def _as_requests(self, records: pd.DataFrame) -> pd.DataFrame:
        folder = self._folder
        if self._labels:
            records = _with_labels(records, self._labels)
        records = blame.with_blame(records, folder)
        if folder.page:
            records = page_requests(records, self._settings.pages[folder.page].deadline, folder.scenario)
        return self._completed(records)

    def _as_notifications(self, records: pd.DataFrame) -> pd.DataFrame:
        return self._completed(blame.with_blame(records, self._folder))

    def _completed(self, records: pd.DataFrame) -> pd.DataFrame:
        records = blame.with_best_case(records, self._folder.scenario).drop(columns=["received", "lag_ms"])
        answered_s = records["due_s"] + records["latency_ms"] / 1000
        return records.assign(answered_s=answered_s, count=np.int32(1), at=np.int32(-1))

    def _stored_requests(self) -> Iterator[pd.DataFrame]:
        """A frame at a time. All the calls of a page are in the same one."""
        folder = self._folder
        sent = requests_to(self._target)
        if not folder.page:
            yield from bundles.frames_of(folder.batches(self._columns, sent))
            return
        skipped = skipped_for(self._target) & (ds.field("kind") == KINDS[REQUEST])  # read only to count a page's calls
        frames = bundles.frames_of(folder.batches(self._columns, sent | skipped))
        for frame in _whole_pages(frames, calls=len(self._settings.pages[folder.page].calls)):
            yield frame[~frame["reason"].isin(SKIPPED)]


def _whole_pages(frames: Iterable[pd.DataFrame], calls: int) -> Iterator[pd.DataFrame]:
    """A page waits for the frame that has the last of its calls."""
    held: list[pd.DataFrame] = []
    for frame in frames:
        both = bundles.joined([*held, frame])
        whole = both.groupby("seq")["seq"].transform("size") >= calls
        held = [both[~whole]]
        yield both[whole]
    yield from held
