"""Traffic from a log of events or of requests: at its own times, or in its order at those of a load shape."""

from collections.abc import Iterator
from itertools import count
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from recstress.ids import NOBODY, canonical
from recstress.plan.catalogue.items import Catalogue
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.catalogue.own_items import OwnItems
from recstress.plan.content.fields import Content
from recstress.plan.inputs.spool import read_batches
from recstress.plan.rows import Codes, Floats, Rows, blank
from recstress.plan.timeline import Timeline
from recstress.plan.traffic.source import Inputs, Outline
from recstress.scenario.load_shapes import Replay
from recstress.scenario.model import Scenario
from recstress.taxonomy import IMPRESSION, REQUEST

if TYPE_CHECKING:
    import pyarrow as pa

_CHUNK = 512  # rows, which a worker makes without pausing


class _Due(NamedTuple):
    """Some events of a batch, ready to become messages."""

    events: "pa.RecordBatch"
    places: Codes  # in `events`, ascending
    time_ms: Codes
    due: Floats


def _numbers(column: "pa.Array") -> Codes:
    """Arrow's own way to numpy would import pandas."""
    return np.from_dlpack(column).astype(np.int64)


def _choices(events: "pa.RecordBatch") -> Codes:
    """Only a recorded request has a call of its own."""
    return _numbers(events["choice"]) if "choice" in events.column_names else np.zeros(len(events), np.int64)


def _contents(events: "pa.RecordBatch") -> list[Content | None]:
    """Of events that have a column for bodies."""
    if "url" not in events.column_names:
        return [Content(logged_body=body.encode()) if body else None for body in events["body"].to_pylist()]
    urls = events["url"].view("binary").to_pylist()
    bodies = events["body"].view("binary").to_pylist()
    return [{"recorded": each} for each in zip(urls, bodies, events["headers"].to_pylist(), strict=True)]


class Logged:
    def __init__(self, scenario: Scenario, inputs: Inputs, timeline: Timeline, spool: IO[bytes]) -> None:
        assert inputs.listing and inputs.span_ms and inputs.events
        self._scenario, self._timeline, self._spool = scenario, timeline, spool
        self._events, self._span_ms = inputs.events, inputs.span_ms
        self._witnesses, self._views_ask = inputs.witnesses, inputs.views_ask
        self._carried = list(scenario.event_columns)
        self._kinds, self._choices = inputs.kinds, inputs.choices or {0}
        self._publishers = np.array(inputs.listing.publishers, dtype=object)
        self.catalogue: Catalogue = OwnItems(
            inputs.listing, spool, scenario.world, scenario.seed, timeline.start_ms, inputs.span_ms
        )

    def messages(self) -> Iterator[Rows]:
        first = 0
        for events, places, time_ms, due in self._scheduled():
            for start in range(0, len(places), _CHUNK):
                piece = slice(start, start + _CHUNK)
                rows = self._rows(events, places[piece], time_ms[piece])
                rows["seq"] = first + np.arange(len(rows))
                rows["due"] = due[piece]
                first += len(rows)
                yield rows

    def outlines(self) -> Iterator[Outline]:
        first = 0
        for events, places, time_ms, due in self._scheduled():
            yield Outline(first + np.arange(len(places)), _numbers(events["kind"])[places], time_ms, due)
            first += len(places)

    def priming(self, kind: int) -> Iterator[Rows]:
        """A log holds all that the target is told."""
        return iter(())

    def examples(self, kinds: list[int]) -> Rows:
        wanted: list[tuple[int, int]] = []  # each a kind and a choice
        for kind in filter(self._kinds.__contains__, kinds):
            wanted += [(kind, choice) for choice in (sorted(self._choices) if kind == REQUEST else [0])]
        found: dict[tuple[int, int], Rows] = {}
        for events in read_batches(self._spool, self._events):
            for kind, choice in set(wanted) - set(found):
                places = np.flatnonzero((_numbers(events["kind"]) == kind) & (_choices(events) == choice))[:_CHUNK]
                if len(places):
                    rows = self._rows(events, places, _numbers(events["time_ms"])[places])
                    missing_ids = rows["anonymous"].astype(int) + rows["no_item"]
                    found[kind, choice] = rows[[np.argmin(missing_ids)]]
            if len(found) == len(wanted):
                break
        return np.concatenate([blank(0), *(found[each] for each in wanted if each in found)])

    def _scheduled(self) -> Iterator[_Due]:
        return self._at_own_times() if isinstance(self._scenario.load, Replay) else self._at_arrivals()

    def _at_own_times(self) -> Iterator[_Due]:
        for events in read_batches(self._spool, self._events):
            time_ms = _numbers(events["time_ms"])
            due = (time_ms - self._timeline.start_ms) / 1000 / self._timeline.speed
            yield _Due(events, np.arange(len(events)), time_ms, due)

    def _free_arrivals(self) -> Iterator[Floats]:
        """Without as many as the witnesses' visits add."""
        witnesses = self._witnesses
        for due, draws in self._timeline.arrivals(self._scenario.seed):
            if witnesses and witnesses.apart:
                views_count = not self._views_ask and IMPRESSION in self._scenario.kinds_taken
                events = 1 + witnesses.told if views_count else 1
                due = due[draws >= events * witnesses.request_share * witnesses.share_at(due)]
            if len(due):
                yield due

    def _at_arrivals(self) -> Iterator[_Due]:
        arrivals = self._free_arrivals()
        due = np.zeros(0)
        for events, places, time_ms in self._without_end():
            while len(places):
                if not len(due):
                    due = next(arrivals, due)
                if not len(due):  # the load is over
                    return
                size = min(len(due), len(places))
                yield _Due(events, places[:size], time_ms[:size], due[:size])
                places, time_ms, due = places[size:], time_ms[size:], due[size:]

    def _without_end(self) -> Iterator[tuple["pa.RecordBatch", Codes, Codes]]:
        """The events that some target takes, over and over. The log's clock runs on from one pass to the next."""
        for repeat in count():
            any_taken = False
            for events in read_batches(self._spool, self._events):
                places = np.flatnonzero(np.isin(_numbers(events["kind"]), self._scenario.kinds_taken))
                any_taken |= bool(len(places))
                yield events, places, _numbers(events["time_ms"])[places] + repeat * self._span_ms
            if not any_taken:
                return

    def _rows(self, events: "pa.RecordBatch", places: Codes, time_ms: Codes) -> Rows:
        events = events[places[0] : places[-1] + 1]
        places = places - places[0]
        rows = blank(len(places))
        rows["time_ms"] = time_ms
        rows["kind"] = _numbers(events["kind"])[places]
        rows["publisher_index"] = _numbers(events["publisher_index"])[places]
        rows["publisher"] = self._publishers[rows["publisher_index"]]
        for field, missing in (("user", "anonymous"), ("item", "no_item")):
            texts = events[field].to_pylist()
            if events[field].null_count:
                rows[missing] = np.array([text is None for text in texts])[places]
                texts = [NOBODY if text is None else text for text in texts]
            rows[field] = np.fromiter(map(canonical, texts), object, len(texts))[places]
        rows["article"] = np.where(rows["no_item"], -1, self.catalogue.locate(keys_of(rows["item"].tolist()), time_ms))
        if self._carried:
            rows["content"] = np.array([{"cells": cells} for cells in events.select(self._carried).to_pylist()])[places]
        rows["limit"] = limit = self._scenario.world.limit
        if "body" in events.column_names:
            rows["content"] = np.array(_contents(events), object)[places]
            rows["choice"] = _choices(events)[places]
            rows["limit"] = np.array([wanted or limit for wanted in events["limit"].to_pylist()])[places]
        return rows
