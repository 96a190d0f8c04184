"""The offline score of a predictions file, or of a replay's records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from recstress.analyze.cost.hit_matching import Asked, Rules, Score, View, score
from recstress.analyze.cost.other_lists import OtherLists
from recstress.analyze.lists.keys import NO_KEY, Keys, keys_of, pair_keys
from recstress.analyze.lists.store import Lists
from recstress.analyze.lists.view_history import log_time
from recstress.errors import Refusal
from recstress.logs.events.event import SLOTS
from recstress.logs.events.log import open_log
from recstress.logs.events.warning_signs import dates
from recstress.logs.predictions import open_predictions
from recstress.plan.timeline import DAY_MS
from recstress.records.folder import VIEWS, RunFolder
from recstress.records.item_views import read_views
from recstress.scenario.log_options import Reading
from recstress.scenario.model import Scenario

_AT_ONCE = 50_000


def score_files(predictions: Path, path: Path, reading: Reading, rules: Rules) -> Score:
    with open_predictions(predictions, reading.encoding) as predicted, open_log(path, reading) as log:
        first_asked_ms, last_asked_ms = predicted.span
        first_logged_ms, _ = log.span
        if first_asked_ms > log.end_ms or first_logged_ms > last_asked_ms + rules.window_ms:
            covered = f"{predictions} covers {dates(predicted.span)}, but {path} covers {dates(log.span)}"
            raise Refusal(f"{covered}; give the log that it answers")
        views = map(View._make, _rows(batch.select(View._fields) for batch in log.views()))
        found = score(_predicted(predicted.batches()), views, rules).score
        return replace(found, notes=[*predicted.damage.notes(), *log.notes()])


def _predicted(batches: Iterable[pa.RecordBatch]) -> Iterator[Asked]:
    for time_ms, publisher, user, current_item, response_ms, items in _rows(batches):
        yield Asked(time_ms, publisher, user, current_item, response_ms, items, time_ms // DAY_MS)


def _rows(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*batch.to_pydict().values(), strict=True)


def rules_of(scenario: Scenario) -> Rules:
    return Rules(
        deadline_ms=scenario.deadline * 1000,
        slots=scenario.offline.slots or SLOTS,
        window_ms=round(scenario.offline.window * 1000),
    )


def is_valid(requests: pd.DataFrame) -> pd.Series:
    """Whether each reply could be read. For the score, an empty list is a valid one."""
    return requests["usable"] | (requests["reason"] == "empty_list")


def score_replay(folder: RunFolder, requests: pd.DataFrame, lists: Lists) -> tuple[Score, OtherLists]:
    """Adds to the requests how many hits each is `credited` with, and how many `credited_in_time`.

    A witness's own visit is no event of the log, and is left out. The column `possible_hits` gives a request with no
    list the mean of those that have one.
    """
    replay = _Replay(folder, requests, lists)
    scored = score(replay.requests(), replay.views(), replay.rules)
    requests["credited"] = np.bincount(np.asarray(scored.credited), minlength=len(requests))
    requests["credited_in_time"] = np.bincount(np.asarray(scored.credited_in_time), minlength=len(requests))
    own = requests["credited"].where(requests["usable"] & replay.is_logged)
    is_known = lists.users[requests["row"].to_numpy()] != NO_KEY  # an anonymous user can have no hit
    requests["possible_hits"] = own.fillna(own.groupby(is_known).transform("mean")).fillna(0)
    return scored.score, OtherLists(requests, lists.users, scored, replay.rules.window_ms)


class _Views(NamedTuple):
    times_ms: np.ndarray
    publishers: pa.Array
    users: Keys
    items: Keys


class _Replay:
    """A run's requests and its log's views, as two streams on one clock.

    The passes of a log that repeated are set a window apart, so that no list is credited with the next pass's views.
    """

    def __init__(self, folder: RunFolder, requests: pd.DataFrame, lists: Lists) -> None:
        self._folder = folder
        self._requests = requests
        self._lists = lists
        self.rules = rules_of(folder.scenario)
        self.is_logged = requests["seq"].to_numpy() < folder.manifest.first_witness
        sent_ms = requests["time_ms"].to_numpy()
        span_ms = folder.manifest.log_span_ms or 1
        self._logged_ms = log_time(folder, sent_ms)
        self._shift_ms = (sent_ms - self._logged_ms) // span_ms * (span_ms + self.rules.window_ms)
        self._time_ms = self._logged_ms + self._shift_ms

    def requests(self) -> Iterator[Asked]:
        """The `number` of each is its place in the frame."""
        order = np.lexsort((self._requests["seq"], self._time_ms))
        order = order[self.is_logged[order]]
        for start in range(0, len(order), _AT_ONCE):
            yield from self._asked(order[start : start + _AT_ONCE])

    def _asked(self, places: np.ndarray) -> Iterator[Asked]:
        lists = self._lists
        requests = self._requests.iloc[places]
        rows = requests["row"].to_numpy()
        valid = is_valid(requests).tolist()
        offers = self._offers_of_viewed_items(rows)
        replies = (offers.get(place, ()) if readable else None for place, readable in enumerate(valid))
        return map(
            Asked,
            self._time_ms[places].tolist(),
            requests["publisher"].tolist(),
            lists.users[rows].tolist(),
            lists.current_items[rows].tolist(),
            requests["latency_ms"],
            replies,
            (self._logged_ms[places] // DAY_MS).tolist(),
            places.tolist(),
        )

    def _offers_of_viewed_items(self, rows: np.ndarray) -> dict[int, list[int]]:
        """By a list's place among these rows, the items in its slots that its user ever views. No other is a hit."""
        lists = self._lists
        offers = defaultdict[int, list[int]](list)
        for batch, slots in lists.in_batches(rows):
            counted = slots.position < self.rules.slots
            places = batch.start + slots.owner[counted]
            items = lists.items[slots.codes[counted]]
            viewed = self._viewed.get_indexer(pd.Index(pair_keys(lists.users[rows[places]], items))) >= 0
            for place, item in zip(places[viewed].tolist(), items[viewed].tolist(), strict=True):
                offers[place].append(item)
        return offers

    @cached_property
    def _viewed(self) -> pd.Index:
        """The key of each pair of a user and an item that they view. The first pass of the log has them all."""
        pairs = [pair_keys(views.users, views.items) for views in self._views(self._shift_ms.min())]
        viewed: pd.Index = pd.Index(np.concatenate([np.empty(0, np.uint64), *pairs]))
        return viewed.unique()

    def views(self) -> Iterator[View]:
        for shift_ms in np.unique(self._shift_ms).tolist():
            for times_ms, publishers, users, items in self._views(shift_ms):
                yield from map(View, times_ms.tolist(), publishers.to_pylist(), users.tolist(), items.tolist())

    def _views(self, shift_ms: int) -> Iterator[_Views]:
        """Of one pass, by the users who asked, until the last request's window has closed."""
        asking = pd.Index(pd.unique(self._lists.users))
        last_ms = self._time_ms.max(initial=0) + self.rules.window_ms
        for batch in read_views(self._folder.path / VIEWS):
            if len(batch) and batch["time_ms"][0].as_py() + shift_ms > last_ms:
                return
            users = keys_of(batch["user"])
            theirs = asking.get_indexer(pd.Index(users)) >= 0
            kept = batch.filter(theirs)
            yield _Views(kept["time_ms"].to_numpy() + shift_ms, kept["publisher"], users[theirs], keys_of(kept["item"]))
