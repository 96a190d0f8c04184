"""Time order in bounded memory: logs run backwards by seconds, and exports come in any order."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from recstress.logs.database import BATCH, Database, open_database


def store(database: Database, table: str, batches: Iterable[pa.RecordBatch]) -> bool:
    """Makes a table whose `rowid` follows the order of the rows. Returns whether there was any batch."""
    made = False
    for batch in batches:
        rows = database.from_arrow(batch)
        (rows.insert_into if made else rows.create)(table)
        made = True
    return made


def by_time(
    database: Database, table: str, columns: str = "*", where: str = "true", rows: int = BATCH
) -> Iterator[pa.RecordBatch]:
    """Equal times keep their order."""
    query = f"select {columns} from {table} where {where} order by time_ms, rowid"
    yield from database.sql(query).to_arrow_reader(rows)


def in_time_order(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The rows of batches that have a column `time_ms`."""
    with open_database() as database:
        if store(database, "unsorted", batches):
            yield from by_time(database, "unsorted")
