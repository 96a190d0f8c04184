"""A table that keeps some of its fields as JSON text in one column, as databases and message queues export them."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.files.damage import Damaged, ignore_damage
from recstress.logs.tables.columns import Wanted, plain
from recstress.logs.tables.formats import Batch, Format
from recstress.logs.tables.formats.json_fields import JsonFields, without_nested

_USUAL = ("properties", "params", "payload", "data", "attributes", "context", "message", "body", "value", "json", "log")
_NOTHING = ["", "null", "NULL", "\\N"]
_EXAMPLES = 5000  # cells


def with_json_cells(path: Path, table: Format, wanted: Wanted) -> Format:
    """The table; and if it lacks a field that a column of JSON has, that column's fields too."""
    missing = wanted.missing(table.header)
    if not missing:
        return table
    for column, name in enumerate(map(str.strip, table.header)):
        if plain(name).endswith(_USUAL) or any(given.startswith(f"{name}.") for given in wanted.given.values()):
            fields = JsonFields(_examples(table, column), wanted, table.header, f"{name}.")
            if len(wanted.missing(fields.header)) < len(missing):
                return JsonCells(path, table, column, fields)
    return table


def _examples(table: Format, column: int) -> list[str]:
    table.any_values = True
    first = next(table.batches([column], ignore_damage), None)
    table.any_values = False
    if first is None:
        return []
    (cells,) = first.cells
    return list(cells[:_EXAMPLES].cast(pa.string()).drop_null().to_pylist())


class JsonCells:
    any_values = False

    def __init__(self, path: Path, table: Format, column: int, fields: JsonFields) -> None:
        self._path, self._table, self._column, self._fields = path, table, column, fields
        self.name = f"{table.name}, with JSON in {table.header[column].strip()}"
        self.header = fields.header
        table.any_values = True  # or else the column of JSON would be refused

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        outer = [column for column in columns if column < len(self._table.header)]
        inner = [column for column in columns if column not in outer]
        for batch in self._table.batches([*outer, self._column], damaged):
            rows, inner_cells = self._unpacked(batch, inner, damaged)
            outer_cells = [each.take(rows) for each in batch.cells[:-1]]
            cells = dict(zip(outer + inner, outer_cells + inner_cells, strict=True))
            whole = Batch(batch.lines[rows], [cells[column] for column in columns])
            yield whole if self.any_values else without_nested(whole, partial(damaged, self._path))

    def _unpacked(self, batch: Batch, columns: list[int], damaged: Damaged) -> Batch:
        """Has places in the batch for its lines, since several rows may share a line."""

        def row_damaged(row: int, problem: str) -> None:
            damaged(self._path, int(batch.lines[row]), f"{self.header[self._column].strip()} is {problem}")

        rows = np.arange(len(batch.lines))
        if not columns:
            return Batch(rows, [])
        texts = pc.ascii_trim_whitespace(batch.cells[-1])
        objects = pc.if_else(pc.is_in(texts, pa.array(_NOTHING)), "{}", texts)
        return self._fields.read(Batch(rows, [objects]), columns, row_damaged)
