"""A log's events as the spool holds them, in time order."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from recstress.logs.events.event import EVENTS, views_in
from recstress.plan.inputs.spool import read_batches
from recstress.plan.traffic.source import Inputs

# A publisher's index is its place among the listing's publishers.
SPOOLED = pa.schema([*map(EVENTS.field, ("time_ms", "kind", "user", "item")), pa.field("publisher_index", pa.int16())])
SPOOLED_ORP = pa.schema([*SPOOLED, *map(EVENTS.field, ("limit", "body"))])


def spooled_views(spool: IO[bytes], inputs: Inputs) -> Iterator[pa.RecordBatch]:
    """Batches of VIEWS, with the times at which they are sent. Those may be finer than the file's."""
    assert inputs.listing and inputs.events
    publishers = pa.array(map(str, inputs.listing.publishers), pa.string())
    for events in read_batches(spool, inputs.events):
        yield views_in(events.append_column("publisher", publishers.take(events["publisher_index"])))
