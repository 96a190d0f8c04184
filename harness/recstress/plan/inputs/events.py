"""A log's events as the spool holds them, in time order."""

import math
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.events.event import EVENTS, views_in
from recstress.logs.files.prefetch import prefetched
from recstress.logs.requests.log import REQUEST_FIELDS
from recstress.plan.inputs.fingerprints import EventsFingerprint
from recstress.plan.inputs.spool import append_batches, read_batches
from recstress.plan.timeline import Timeline
from recstress.plan.traffic.source import Inputs
from recstress.scenario.load_shapes import Load, Replay
from recstress.scenario.model import Scenario
from recstress.scenario.placeholders import FILES
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, REQUEST

# A publisher's index is its place among the listing's publishers.
SPOOLED = pa.schema([*map(EVENTS.field, ("time_ms", "kind", "user", "item")), pa.field("publisher_index", pa.int16())])
SPOOLED_ORP = pa.schema([*SPOOLED, *map(EVENTS.field, ("limit", "body"))])
SPOOLED_REQUESTS = pa.schema([*SPOOLED_ORP, *REQUEST_FIELDS])
_BATCH_BYTES = 2**19  # so few that a worker reads them without pausing


def spool_events(
    in_order: Iterable[pa.RecordBatch],
    is_orp: bool,
    kept_apart: list[str],
    scenario: Scenario,
    inputs: Inputs,
    spool: IO[bytes],
) -> None:
    """Spools the events that the run needs, but none of the users `kept_apart`, and describes them in `inputs`."""
    schema = SPOOLED_ORP if is_orp else SPOOLED
    key = "log"  # of the scenario, which names the file
    further = []
    if scenario.load.requests:
        schema = SPOOLED_REQUESTS
        key = "requests"
        further = [*REQUEST_FIELDS.names, "body"]
    fingerprint = EventsFingerprint(_most_arrivals(scenario.load), further)
    events = _without_users(fingerprint.passing(in_order), kept_apart)
    schema = pa.schema([*schema, *(pa.field(name, pa.string()) for name in scenario.event_columns)])
    if inputs.views_ask:
        events = _with_views_asking(events, scenario.load.request_share)
    to_send = prefetched(_to_send(events, scenario, inputs))
    inputs.events = append_batches(spool, schema, _in_small_batches(to_send, schema), compress="body" in schema.names)
    inputs.fingerprints[key] = fingerprint.text()


def spooled_views(spool: IO[bytes], inputs: Inputs) -> Iterator[pa.RecordBatch]:
    """Batches of VIEWS, with the times at which they are sent. Those may be finer than the file's."""
    assert inputs.listing and inputs.events
    publishers = pa.array(map(str, inputs.listing.publishers), pa.string())
    for events in read_batches(spool, inputs.events):
        yield views_in(events.append_column("publisher", publishers.take(events["publisher_index"])))


def _most_arrivals(load: Load) -> float:
    return math.inf if isinstance(load, Replay) else Timeline(load).most_arrivals


def _without_users(batches: Iterable[pa.RecordBatch], users: list[str]) -> Iterator[pa.RecordBatch]:
    left_out = pa.array(users, pa.string())
    for events in batches:
        if users:
            events = events.filter(pc.invert(pc.is_in(events["user"], left_out)))
        if len(events):
            yield events


def _with_views_asking(batches: Iterable[pa.RecordBatch], share: float) -> Iterator[pa.RecordBatch]:
    """Turns this share of the views into requests, at even intervals. One with a body of its own stays as it is."""
    earlier_views = 0
    for events in batches:
        kinds = np.array(events["kind"])
        views = np.flatnonzero((kinds == IMPRESSION) & np.array(events["body"].is_null()))
        asked_so_far = np.floor((earlier_views + np.arange(len(views) + 1)) * share + 1e-6)
        kinds[views[np.diff(asked_so_far) > 0]] = REQUEST
        earlier_views += len(views)
        yield events.set_column(EVENTS.get_field_index("kind"), "kind", pa.array(kinds))


def _to_send(batches: Iterable[pa.RecordBatch], scenario: Scenario, inputs: Inputs) -> Iterator[pa.RecordBatch]:
    """The events with their publishers' indexes. When they have all been taken, `inputs` has their span."""
    assert inputs.listing and inputs.start_ms is not None
    publishers = pa.array(map(str, inputs.listing.publishers))
    needed = _most_arrivals(scenario.load)
    needed_until_ms = 0
    for events in batches:
        kinds = np.array(events["kind"])
        inputs.span_ms = events["time_ms"][-1].as_py() - inputs.start_ms + 1
        inputs.kinds |= set(np.flatnonzero(np.bincount(kinds)).tolist())
        if scenario.load.requests:
            inputs.choices |= set(np.unique(np.array(events["choice"])[kinds == REQUEST]).tolist())
        for field in FILES:
            if events[field].null_count and np.array(events[field].is_null())[kinds != ITEM_UPDATE].any():
                inputs.gaps.add(field)
        yield events.append_column("publisher_index", _publisher_indexes(events, publishers))
        # A load shape needs only so many, and the views that can still be hits for the last of them.
        if needed > 0:
            needed -= np.isin(kinds, scenario.kinds_taken).sum()
            needed_until_ms = inputs.span_ms
        elif inputs.span_ms > needed_until_ms + scenario.offline.window * 1000:
            return


def _publisher_indexes(events: pa.RecordBatch, publishers: pa.Array) -> pa.Array:
    if len(publishers) > 1:
        return pc.index_in(events["publisher"], publishers).cast(pa.int16())
    return pa.array(np.zeros(len(events), np.int16))


def _in_small_batches(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        events = batch.select(schema.names)
        size = max(len(events) * _BATCH_BYTES // events.nbytes, 1)
        for start in range(0, len(events), size):
            yield events[start : start + size]
