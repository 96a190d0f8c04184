"""A table with the values inside its JSON as further columns. A row with a list of events gives a row for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.logs.files.damage import Damaged
from recstress.logs.tables.columns import Wanted, plain
from recstress.logs.tables.formats import Batch, Format, first_cells
from recstress.logs.tables.formats.json_columns import Column, Place, chosen, columns_in
from recstress.logs.tables.formats.json_places import EACH, Steps, label_of, parsed
from recstress.logs.tables.formats.json_values import Mask, entries_of, reach
from recstress.logs.tables.formats.parquet import Parquet

_EXAMPLES = 5000  # rows
_MOST_BYTES = 2**18  # of a column's examples
_MOST_COLUMNS = 500  # in which JSON is looked for


def with_json_cells(path: Path, table: Format, wanted: Wanted) -> Format:
    """The table; and if it lacks a field, or has JSON where a field should be, what is inside its cells too."""
    matched = chain.from_iterable(wanted.match(table.header).values())
    if not wanted.missing(table.header) and not _json_examples(table, matched):
        return table
    examples = _json_examples(table, range(min(len(table.header), _MOST_COLUMNS)))
    if not examples:
        return table
    return JsonCells(path, table, columns_in(table.header, examples), wanted)


def _json_examples(table: Format, columns: Iterable[int]) -> dict[int, list[str]]:
    """The first cells of each column that has some JSON."""
    examples = {}
    for column, cells in first_cells(table, sorted(set(columns)), _EXAMPLES).items():
        likely = cells.filter(pc.match_substring_regex(cells, r"^\s*[\[{]"))
        if any(parsed(cell) is not None for cell in likely.to_pylist()):
            examples[column] = cells[: 1 + np.searchsorted(np.cumsum(pc.binary_length(cells)), _MOST_BYTES)].to_pylist()
    return examples


class _InList(NamedTuple):
    """A place inside a list that gives rows."""

    to_list: Place
    steps: Steps  # from an entry on

    @property
    def list_name(self) -> str:
        return f"{self.to_list.source} {plain(label_of(self.to_list.steps))}"


def _in_list(place: Place) -> _InList:
    depth = place.steps.index(EACH)
    return _InList(Place(place.source, place.steps[:depth]), place.steps[depth + 1 :])


class JsonCells:
    any_values = False

    def __init__(self, path: Path, table: Format, columns: list[Column], wanted: Wanted) -> None:
        self._path, self._table = path, table
        self._columns = chosen(columns, wanted)
        self.header = [column.name for column in self._columns]
        self.nested = {place for place, column in enumerate(self._columns) if column.is_nested}
        self.name = table.name
        self._keeps_empty = wanted.timed_outside_list(self.header)
        table.any_values = True  # or else a column of JSON would be refused
        if isinstance(table, Parquet):
            table.keeps_lists = True

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        asked = [self._columns[column] for column in columns]
        sources = sorted({place.source for column in asked for place in column.places})
        problem = self._problem(asked)
        for batch in self._table.batches(sources, damaged):
            broken = np.zeros(len(batch.lines), bool)
            rows, cells = self._read(dict(zip(sources, batch.cells, strict=True)), asked, broken)
            for line in batch.lines[broken].tolist():
                damaged(self._path, line, problem)
            whole = Batch(batch.lines[rows], cells).keep(~broken[rows])
            yield whole if self.any_values else _without_nested(whole, self._path, damaged)

    def _problem(self, asked: list[Column]) -> str:
        inner = ", ".join(column.name for column in asked if column.places[0].steps)
        return f"not the JSON that other rows have for {inner}"

    def _read(
        self, sources: Mapping[int, pa.Array], asked: list[Column], broken: Mask
    ) -> tuple[NDArray[np.int64], list[pa.Array]]:
        """The row that each event comes from, and the events' cells."""
        inside = {place: _in_list(place) for column in asked if column.in_list for place in column.places}
        outside = [place for column in asked if not column.in_list for place in column.places]
        outside += [each.to_list for each in inside.values()]
        found: dict[Place, pa.Array] = {}
        for source, texts in sources.items():
            paths = [place.steps for place in outside if place.source == source]
            found |= {Place(source, steps): cells for steps, cells in reach(texts, paths, broken).items()}
        rows = np.arange(len(broken))
        if inside:
            rows, in_entries = self._spread(found, inside, broken)
            found = {place: found[place].take(rows) for column in asked for place in column.places if place in found}
            found |= in_entries
        return rows, [_first_filled([found[place] for place in column.places]) for column in asked]

    def _spread(
        self, found: Mapping[Place, pa.Array], inside: Mapping[Place, _InList], broken: Mask
    ) -> tuple[NDArray[np.int64], dict[Place, pa.Array]]:
        spellings: dict[str, list[Place]] = {}
        for each in inside.values():
            spellings.setdefault(each.list_name, []).append(each.to_list)
        lists = [pc.coalesce(*(found[place] for place in dict.fromkeys(places))) for places in spellings.values()]
        if not self._keeps_empty:  # the time would be in the list
            broken |= np.array(lists[0].is_null())
        entries = entries_of(lists, self._keeps_empty, broken)
        broken_entries = np.zeros(len(entries.rows), bool)
        reached = {}
        for name, texts in zip(spellings, entries.texts, strict=True):
            paths = [each.steps for each in inside.values() if each.list_name == name]
            reached[name] = reach(texts, paths, broken_entries)
        broken[entries.rows[broken_entries]] = True
        return entries.rows, {place: reached[each.list_name][each.steps] for place, each in inside.items()}


def _first_filled(spellings: list[pa.Array]) -> pa.Array:
    cells = pc.coalesce(*spellings) if len(spellings) > 1 else spellings[0]
    return cells.fill_null("") if pa.types.is_string(cells.type) else cells


def _without_nested(batch: Batch, path: Path, damaged: Damaged) -> Batch:
    """The rows in which each cell could be an id or a time."""
    texts = [column for column in batch.cells if pa.types.is_string(column.type)]
    nested = np.zeros(len(batch.lines), bool)
    for column in texts:
        for start in "{[":
            nested |= np.array(pc.starts_with(column, start))
        nested |= np.array(pc.is_in(column, pa.array(["true", "false"])))
    for row in np.flatnonzero(nested).tolist():
        nested[row] = any(is_no_value(column[row].as_py()) for column in texts)
        if nested[row]:
            damaged(path, int(batch.lines[row]), "an object, a list, true or false stands for an id or time")
    return batch.keep(~nested)


def is_no_value(cell: str) -> bool:
    return cell in ("true", "false") or parsed(cell) is not None
