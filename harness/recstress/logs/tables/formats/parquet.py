"""Parquet. The fields of a struct are columns, and a list or a map is given as JSON."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged
from recstress.logs.files.database import BATCH, compute_column
from recstress.logs.files.delta_columns import DROPPED, ColumnMapping
from recstress.logs.tables.formats import Batch
from recstress.logs.tables.formats.json_values import is_list_of_structs, json_text

_EXACT_BELOW = {16: 2**11, 32: 2**24, 64: 2**53}  # a float of so many bits holds every whole number below this


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


class _Column(NamedTuple):
    field: pa.Field  # as its table calls it
    stored: str  # its name in the file


class Parquet:
    any_values = False
    keeps_lists = False  # a list of structs is then given as it is, which is much quicker than JSON
    name = "Parquet"

    def __init__(self, path: Path, mapping: ColumnMapping | None) -> None:
        self._path = path
        with self._open() as file:
            schema = file.schema_arrow
        try:
            renamed = mapping.renamed(schema) if mapping else schema
        except (LookupError, TypeError):
            raise Refusal(f"{path}: its columns do not fit the schema in its Delta table's log") from None
        pairs = zip(_flat(renamed.empty_table()).schema, _flat(schema.empty_table()).column_names, strict=True)
        self._columns = [_Column(field, stored) for field, stored in pairs if DROPPED not in field.name]
        self.header = [column.field.name for column in self._columns]

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with self._path.open("rb") as file:
                yield pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise Refusal(f"{self._path}: not a readable Parquet file ({error})") from None

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        asked = [self._columns[column] for column in columns]
        first = 1
        with self._open() as file:
            for batch in _batches_of(file, list(dict.fromkeys(column.stored for column in asked))):
                table = _flat(pa.table(batch))
                cells = [self._cells(field, table[stored].combine_chunks()) for field, stored in asked]
                yield Batch(first + np.arange(len(batch)), cells)
                first += len(batch)

    def _cells(self, field: pa.Field, column: pa.Array) -> pa.Array:
        if column.type != field.type and pa.types.is_nested(column.type):
            column = column.view(field.type)  # for the names inside
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_timestamp(column.type) or (self.keeps_lists and is_list_of_structs(column)):
            return column
        if pa.types.is_nested(column.type) or pa.types.is_boolean(column.type):
            if self.any_values:
                return json_text(column).fill_null("")
            raise Refusal(f"{self._path}: the column {field.name} holds {column.type}, which is no id, time or kind")
        return _as_text(column).fill_null("")


def _batches_of(file: pq.ParquetFile, names: list[str]) -> Iterator[pa.RecordBatch]:
    """The first is small, since a look at a file's start takes no other."""
    has_lists = any(column.max_repetition_level and column.path.startswith(tuple(names)) for column in file.schema)
    rows = BATCH // 16 if has_lists else BATCH
    done = 0
    for batch in islice(file.iter_batches(rows // 32, columns=names), 1):
        yield batch
        done = len(batch)
    if done == file.metadata.num_rows:
        return
    for batch in file.iter_batches(rows, columns=names):
        if len(batch) > done:
            yield batch[done:]
        done = max(0, done - len(batch))


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_decimal(column.type):
        return pc.replace_substring_regex(_cast_by_duckdb(column), r"\.0+$", "")
    if pa.types.is_floating(column.type):
        # A number that the float may have rounded is written with an exponent, which is refused as an id.
        doubles = column.cast(pa.float64())
        rounded = pc.greater_equal(pc.abs(doubles), float(_EXACT_BELOW[column.type.bit_width]))
        query = "select if(rounded, printf('%.17e', cell), cell::varchar) from batch"
        return compute_column(query, cell=doubles, rounded=rounded)
    if isinstance(column.type, pa.BaseExtensionType):  # such as a UUID
        return _cast_by_duckdb(column)
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.string())
    return compute_column("select coalesce(try(decode(cell)), lower(hex(cell))) from batch", cell=column)


def _cast_by_duckdb(column: pa.Array) -> pa.Array:
    return compute_column("select cell::varchar from batch", cell=column)
