"""Telling a file's format, and reading its columns by the fields that they hold."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged, ignore_damage
from recstress.logs.files.delta_lake import in_delta_table
from recstress.logs.files.folders import partitions
from recstress.logs.files.text import head_of, is_json_document, signature
from recstress.logs.tables.columns import Wanted, plain
from recstress.logs.tables.formats import Format, first_cells
from recstress.logs.tables.formats.access_log import AccessLog, dialect_of
from recstress.logs.tables.formats.delimited import Delimited
from recstress.logs.tables.formats.har import Har, is_har
from recstress.logs.tables.formats.json_cells import JsonCells, is_no_value, with_json_cells
from recstress.logs.tables.formats.json_lines import JsonLines
from recstress.logs.tables.formats.parquet import Parquet
from recstress.scenario.log_options import FIELDS, column_option

_EXAMPLES = 1000  # rows
_MOST_LISTED = 80  # columns


class Cells(NamedTuple):
    """Some rows of a table."""

    lines: NDArray[np.int64]
    fields: dict[str, pa.Array]

    def keep(self, rows: NDArray[np.bool_]) -> "Cells":
        return Cells(self.lines[rows], {field: cells.filter(rows) for field, cells in self.fields.items()})


def is_parquet(path: Path) -> bool:
    return signature(path).startswith(b"PAR1")


def _format_of(path: Path, encoding: str, wanted: Wanted) -> Format:
    if is_parquet(path):
        return with_json_cells(path, Parquet(path, in_delta_table(path).mapping), wanted)
    if is_har(path, encoding):
        return Har(path, encoding)
    head = head_of(path, encoding)
    lines = [line.strip() for line in head[:50] if line.strip()]
    if not lines:
        raise Refusal(f"{path} is empty")
    if is_json_document("\n".join(head)):
        return JsonLines(path, encoding, wanted, in_lines=False)
    if len(lines) == 1 and re.match(r'\{"[^"]*":\s*\{"0":', lines[0]):
        raise Refusal(f'{path} is one JSON object of columns; in pandas, write it with orient="records", lines=True')
    lines = [line for line in lines if not line.startswith(("#", "//", "```"))]
    if sum(bool(re.match(r'\{\s*["}]', line)) for line in lines) >= len(lines) / 2 > 0:
        return JsonLines(path, encoding, wanted)
    if dialect := dialect_of(lines):
        return AccessLog(path, encoding, dialect)
    table = Delimited(path, encoding, head, wanted)
    if any("{" in line or "[" in line for line in head):
        return with_json_cells(path, table, wanted)
    return table


class DataFile:
    def __init__(self, path: Path, wanted: Wanted, encoding: str) -> None:
        self.path, self.wanted = path, wanted
        self.format = _format_of(path, encoding, wanted)
        own = set(map(plain, self.format.header))
        constants = in_delta_table(path).partitions or partitions(path)
        self._constants = {key: value for key, value in constants.items() if plain(key) not in own}
        self.header = [*self.format.header, *self._constants]
        self.missing = wanted.missing(self.header)

    def columns(self) -> dict[str, int]:
        """The column of each field that has one."""
        columns = {}
        for field, places in self.wanted.match(self.header).items():
            names = [self.header[place].strip() for place in places]
            if field not in {*self.wanted.required, *self.wanted.given} and self._is_no_field(places[0]):
                continue
            if len(places) == 1:
                columns[field] = places[0]
            elif len(set(map(plain, names))) == 1:
                raise Refusal(f"{self.path}: two columns are named {names[0]}; remove or rename one")
            elif field in self.wanted.required:
                choice = f"choose one, as in {column_option(field, names[0])}" if field in FIELDS else "remove one"
                raise Refusal(f"{self.path}: the {field} may be {' or '.join(names)}; {choice}")
        return columns

    def no_column(self) -> str:
        """Names every field that is missing."""
        *others, last = map(self._described, self.missing)
        fields = f"{', '.join(others)} or {last}" if others else last
        return f"{self.path}: no column for {fields} among: {self._listed() or 'no columns'}"

    def _listed(self) -> str:
        """A column without a name is shown with its first value."""
        names = [f"{name.strip():.80}" for name in self.header[:_MOST_LISTED]]
        unnamed = [place for place, name in enumerate(names) if name in ("", str(place + 1))]
        for place, cells in self.examples(unnamed).items():
            names[place] = f"{place + 1} ({cells[0] if cells else 'empty':.30})"
        if len(self.header) > len(names):
            names.append(f"and {len(self.header) - len(names):,} more")
        return ", ".join(names)

    def _described(self, field: str) -> str:
        if field in self.wanted.given:
            return f"{field} (given as {self.wanted.given[field]})"
        return f"{field} (such as {self.wanted.usual[field][0]})"

    def read(self, columns: Mapping[str, int], damaged: Damaged) -> Iterator[Cells]:
        stored = {field: column for field, column in columns.items() if column < len(self.format.header)}
        asked = list(dict.fromkeys(stored.values())) if stored else [0]  # any column tells where the rows are
        for lines, cells in self.format.batches(asked, damaged):
            fields = {field: cells[asked.index(column)] for field, column in stored.items()}
            for field in columns.keys() - stored.keys():
                fields[field] = pa.repeat(self._constants[self.header[columns[field]]], len(lines))
            yield Cells(lines, fields)

    def column(self, column: int) -> Iterator[pa.Array]:
        """One column alone, as text."""
        for cells in self.read({"only": column}, ignore_damage):
            yield cells.fields["only"].cast(pa.string()).fill_null("")

    def examples(self, columns: Sequence[int]) -> dict[int, list[str]]:
        """The first cells of each column that are not empty."""
        stored = [column for column in columns if column < len(self.format.header)]
        cells = {column: its.to_pylist() for column, its in first_cells(self.format, stored, _EXAMPLES).items()}
        cells |= {column: [self._constants[self.header[column]]] for column in columns if column not in stored}
        return {column: [cell.strip() for cell in cells.get(column, ()) if cell.strip()] for column in columns}

    def _is_no_field(self, column: int) -> bool:
        """Lists and objects may have a field's name by chance, as a reply's header Date has."""
        return isinstance(self.format, JsonCells) and column in self.format.nested and not self.format.any_values

    def has_text(self, column: int) -> bool:
        """False for a column whose first cells are true, false or nested."""
        return not any(map(is_no_value, self.examples([column])[column][:1]))
