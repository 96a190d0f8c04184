"""The events of a log, whatever its format, as columns."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from recstress.ids import Id
from recstress.logs.tables.carried_columns import carried_among

DAY_MS = 86_400_000
SLOTS = 6  # the usual length of an ORP list, and the one that NewsREEL scores
ONLY_PUBLISHER: Id = 1  # stands in where a file has no publisher column

ID_FIELDS = ("publisher", "user", "item")
ORP_COLUMNS = {"limit": pa.int16(), "recommendable": pa.bool_(), "body": pa.string()}  # null in any other log
# Ids are text in their canonical form, and null where the row names none.
EVENTS = pa.schema(
    {
        "time_ms": pa.int64(),
        "kind": pa.int8(),
        "publisher": pa.string(),
        "user": pa.string(),
        "item": pa.string(),
        **ORP_COLUMNS,
    }
)
# What offline scoring needs of an event that has a user and an item.
VIEWS = pa.schema({"time_ms": pa.int64(), "publisher": pa.string(), "user": pa.string(), "item": pa.string()})
# Each pair once, with its first time if the file has one.
HISTORY = pa.schema({"user": pa.string(), "item": pa.string(), "time_ms": pa.int64()})


def as_events(columns: dict[str, pa.Array]) -> pa.RecordBatch:
    """The columns that are not given are null. Carried ones come after those of EVENTS."""
    count = len(columns["time_ms"])
    events = pa.record_batch([columns.get(each.name, pa.nulls(count, each.type)) for each in EVENTS], schema=EVENTS)
    for name in carried_among(columns):
        events = events.append_column(name, columns[name])
    return events


def batch_of(rows: Sequence[tuple[Any, ...]], schema: pa.Schema) -> pa.RecordBatch:
    columns = [list(column) for column in zip(*rows, strict=True)]
    return pa.record_batch(columns, schema=schema)


def views_in(events: pa.RecordBatch) -> pa.RecordBatch:
    """Every event is a view of its current item, but one without a user or an item can earn no hit."""
    return events.select(VIEWS.names).drop_null()
