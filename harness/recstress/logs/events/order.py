"""Time order in bounded memory: logs run backwards by seconds, and exports come in any order."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from recstress.logs.files.database import BATCH, Database, open_database

_MOST_BYTES = 2**25  # in one insert


def store(database: Database, table: str, batches: Iterable[pa.RecordBatch]) -> bool:
    """Makes a table whose `rowid` follows the order of the rows. Returns whether there was any batch."""
    made = False
    for group in _grouped(batches):
        rows = database.from_arrow(pa.Table.from_batches(group))
        (rows.insert_into if made else rows.create)(table)
        made = True
    return made


def _grouped(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """DuckDB is several times slower with inserts that are smaller than one of its row groups."""
    group, rows, size = [], 0, 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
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
