"""DuckDB, as recstress uses it: offline, in bounded memory, and gone with its files when it is closed."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from recstress.errors import Refusal

Database = duckdb.DuckDBPyConnection
BATCH = 2**17  # rows
_MOST_THREADS = 4  # each needs its own share of the memory


def _connect(spill: str) -> Database:
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": "1GiB",
            "threads": min(pa.cpu_count(), _MOST_THREADS),
            "temp_directory": spill,
        }
    )
    return database.execute("set enable_progress_bar = false")


@contextmanager
def open_database() -> Iterator[Database]:
    """What does not fit in memory goes to a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="recstress-") as folder, closing(_connect(folder)) as database:
        try:
            yield database
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            cause = str(error).partition("\n")[0]
            raise Refusal(f"cannot sort the log: {cause}; point TMPDIR at a disk with room") from None
        except (RuntimeError, duckdb.InterruptException) as error:
            if "interrupted" in str(error).lower():  # what DuckDB makes of Ctrl-C
                raise KeyboardInterrupt from None
            raise


@cache
def _calculator() -> Database:
    return _connect("")


def compute(query: str, **columns: pa.Array) -> pa.Table:
    """The result of a query over the table `batch`, which has these columns."""
    with closing(_calculator().cursor()) as cursor:
        return cursor.register("batch", pa.table(columns)).sql(query).to_arrow_table()


def compute_column(query: str, **columns: pa.Array) -> pa.Array:
    """As `compute`, for a query that selects one column."""
    return compute(query, **columns).column(0).combine_chunks()


def one_row(database: Database, query: str) -> tuple[Any, ...]:
    (row,) = database.sql(query).fetchall()
    return row


def one_value(database: Database, query: str) -> Any:
    (value,) = one_row(database, query)
    return value


def literal(text: str) -> str:
    """Text as a constant in SQL."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
