"""Sorting by time in bounded memory: logs run backwards by seconds, and exports come in any order."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, TypeVar

import msgspec

from recstress.errors import Refusal

Timed = TypeVar("Timed", bound=tuple[Any, ...])


def in_time_order(rows: Iterable[Timed], shape: type[Timed]) -> Iterator[Timed]:
    """Rows are named tuples that start with their time. Equal times keep their order."""
    encode, decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(shape).decode
    try:
        with closing(sqlite3.connect("")) as database:  # a nameless file, gone with the process
            database.execute("pragma journal_mode = off")
            database.execute("create table rows (time integer, row blob)")
            database.executemany("insert into rows values (?, ?)", ((row[0], encode(row)) for row in rows))
            for (packed,) in database.execute("select row from rows order by time, rowid"):
                yield decode(packed)
    except sqlite3.OperationalError as error:
        raise Refusal(f"cannot sort the log: {error}; point TMPDIR at a disk with room") from None
