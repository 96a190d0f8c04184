"""Time order in bounded memory: logs run backwards by seconds, and exports come in any order."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recstress.logs.files.database import BATCH, Database, open_database

_MOST_BYTES = 2**25  # in one insert


def store(database: Database, table: str, batches: Iterable[pa.RecordBatch]) -> bool:
    """Makes a table whose `rowid` follows the order of the rows. Returns whether there was any batch."""
    made = False
    for group in _grouped(batches):
        rows = database.from_arrow(pa.Table.from_batches(group))
        if made:
            rows.insert_into(table)
        else:
            rows.create(table)
        made = True
    return made


def _grouped(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """DuckDB is several times slower with inserts that are smaller than one of its row groups."""
    group, rows, size = [], 0, 0
    for batch in batches:
        group.append(batch)
        rows += len(batch)
        size += batch.get_total_buffer_size()
        if rows >= BATCH or size >= _MOST_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group


def by_time(
    database: Database, table: str, columns: str = "*", where: str = "true", rows: int = BATCH
) -> Iterator[pa.RecordBatch]:
    """Equal times keep their order."""
    query = f"select {columns} from {table} where {where} order by time_ms, rowid::uinteger"
    yield from database.sql(query).to_arrow_reader(rows)


def in_time_order(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The rows of batches that have a column `time_ms`."""
    with open_database() as database:
        if store(database, "unsorted", batches):
            yield from by_time(database, "unsorted")


class Heaps:
    """The events that share a time, in a table whose times are rounded to `step_ms`."""

    def __init__(self, database: Database, table: str, where: str, step_ms: int) -> None:
        query = f"select time_ms, count(*) from {table} where {where} group by all order by time_ms"
        self._times, self._sizes = map(np.asarray, database.sql(query).fetchnumpy().values())
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._step_ms = step_ms

    def spread(self, first: int, count: int) -> NDArray[np.int64]:
        """The times of so many events in order from the `first` on, with each heap spread evenly over its step."""
        places = first + np.arange(count)
        heap = np.searchsorted(self._starts, places, side="right") - 1
        return np.asarray(self._times[heap] + (places - self._starts[heap]) * self._step_ms // self._sizes[heap])
