"""Parquet, flat or with structs, with one event or a list of events in each row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged
from recstress.logs.files.database import BATCH, compute_column
from recstress.logs.tables.columns import INSIDE_LIST, Wanted, outside_list
from recstress.logs.tables.formats import Batch

_EXACT_BELOW = {16: 2**11, 32: 2**24, 64: 2**53}  # a float of so many bits holds every whole number below this


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _lists(table: pa.Table) -> list[str]:
    lists = (field for field in table.schema if pa.types.is_list(field.type) or pa.types.is_large_list(field.type))
    return [field.name for field in lists if pa.types.is_struct(field.type.value_type)]


def _entries(table: pa.Table, name: str) -> pa.Table:
    return _flat(pa.table({name + INSIDE_LIST.removesuffix("."): pc.list_flatten(table[name])}))


class Parquet:
    any_values = False
    name = "Parquet"

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self._path = path
        with self._open() as file:
            empty = _flat(file.schema_arrow.empty_table())
        lists = _lists(empty)
        names = [name for name in empty.column_names if name not in lists]
        for name in lists:
            names += _entries(empty, name).column_names
        self.header = wanted.choose_list(names)
        self._keeps_empty = wanted.timed_outside_list(self.header)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with self._path.open("rb") as file:
                yield pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise Refusal(f"{self._path}: not a readable Parquet file ({error})") from None

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        names = [self.header[column] for column in columns]
        list_name = next((outside_list(name) for name in names if INSIDE_LIST in name), None)
        stored = list(dict.fromkeys(map(outside_list, names)))
        first = 1
        with self._open() as file:
            for batch in file.iter_batches(BATCH // 16 if list_name else BATCH, columns=stored):
                table = _flat(pa.table(batch))
                if list_name:
                    rows, events = self._events_in_lists(table, list_name)
                else:
                    rows, events = np.arange(len(batch)), table
                cells = []
                for name in names:
                    column = events[name] if name in events.column_names else table[name].take(rows)
                    cells.append(self._cells(name, column.combine_chunks()))
                yield Batch(first + rows, cells)
                first += len(batch)

    def _events_in_lists(self, table: pa.Table, list_name: str) -> tuple[NDArray[np.int64], pa.Table]:
        """The row of each event, and its entry in that row's list. The entry is null where an empty list is kept."""
        sizes = np.array(pc.list_value_length(table[list_name]).fill_null(0))
        fewest = 1 if self._keeps_empty else 0
        rows = np.arange(len(table)).repeat(np.maximum(sizes, fewest))
        listed = sizes[rows] > 0
        return rows, _entries(table, list_name).take(pa.array(listed.cumsum() - 1, mask=~listed))

    def _cells(self, name: str, column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_timestamp(column.type):
            return column
        if pa.types.is_nested(column.type) or pa.types.is_boolean(column.type):
            if self.any_values:
                return compute_column("select coalesce(to_json(cell)::varchar, '') from batch", cell=column)
            raise Refusal(f"{self._path}: the column {name} holds {column.type}, which is no id, time or kind")
        return _as_text(column).fill_null("")


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_decimal(column.type):
        return pc.replace_substring_regex(_cast_by_duckdb(column), r"\.0+$", "")
    if pa.types.is_floating(column.type):
        # A number that the float may have rounded is written with an exponent, which is refused as an id.
        rounded = pc.greater_equal(pc.abs(column), float(_EXACT_BELOW[column.type.bit_width]))
        query = "select if(rounded, printf('%.17e', cell), cell::double::varchar) from batch"
        return compute_column(query, cell=column, rounded=rounded)
    if isinstance(column.type, pa.BaseExtensionType):  # such as a UUID
        return _cast_by_duckdb(column)
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.string())
    return compute_column("select coalesce(try(decode(cell)), lower(hex(cell))) from batch", cell=column)


def _cast_by_duckdb(column: pa.Array) -> pa.Array:
    return compute_column("select cell::varchar from batch", cell=column)
