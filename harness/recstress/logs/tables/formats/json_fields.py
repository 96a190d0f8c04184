"""The fields of JSON objects, as columns. An object with a list of events gives a row for each."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.files.database import compute, literal
from recstress.logs.tables.columns import INSIDE_LIST, Wanted, plain
from recstress.logs.tables.formats import Batch

_DEEPEST = 8
Keys = tuple[str, ...]


class Place(NamedTuple):
    to_list: Keys  # that lead to a list of events, if the value is in one
    keys: Keys  # that lead on to the value


def _places(value: object, to_list: Keys = (), keys: Keys = ()) -> Iterator[tuple[Place, bool]]:
    """Each place, and whether it holds something."""
    if isinstance(value, dict) and len(keys) < _DEEPEST:
        for key, inner in value.items():
            yield from _places(inner, to_list, (*keys, key))
    elif isinstance(value, list) and not to_list and keys and any(isinstance(entry, dict) for entry in value):
        for entry in value:
            yield from _places(entry, keys, ())
    elif keys:
        yield Place(to_list, keys), value not in (None, [])


def _pointer(keys: Keys) -> str:
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys))


def _columns(lines: Iterable[str], prefix: str) -> dict[str, list[Place]]:
    """Spellings of one key are one column."""
    filled: dict[Place, bool] = {}
    for line in lines:
        with suppress(ValueError, RecursionError):
            for place, holds in _places(json.loads(line)):
                filled[place] = holds or filled.get(place, False)
    # A key that is null in one line may hold an object or a list in another.
    parents: set[Keys] = set()
    for place in filled:
        if not place.to_list:
            parents.update(place.keys[:depth] for depth in range(len(place.keys)))
        else:
            parents.add(place.to_list)
    spellings: dict[str, str] = {}
    columns: dict[str, list[Place]] = {}
    for place, holds in filled.items():
        name = prefix + _name(place)
        is_null_parent = not holds and not place.to_list and place.keys in parents
        if name.isprintable() and not is_null_parent:
            first_spelling = spellings.setdefault(plain(name), name)
            columns.setdefault(first_spelling, []).append(place)
    return columns


def _name(place: Place) -> str:
    name = ".".join(place.keys)
    if place.to_list:
        return ".".join(place.to_list) + INSIDE_LIST + name
    return name


class JsonFields:
    def __init__(self, examples: Iterable[str], wanted: Wanted, beside: Sequence[str] = (), prefix: str = "") -> None:
        """`beside` are the table's other columns, if the objects are in a column of their own. They come first."""
        self._places = _columns(examples, prefix)
        self.header = wanted.choose_list([*beside, *self._places])
        self._keeps_empty = wanted.timed_outside_list(self.header)

    def read(self, objects: Batch, columns: Sequence[int], damaged: Callable[[int, str], None]) -> Batch:
        """`objects` has one column, with their text."""
        query = _query([self._places[self.header[column]] for column in columns], self._keeps_empty)
        found = compute(query, line=pa.array(objects.lines), text=objects.cells[0])
        sound = np.array(found["sound"])
        problem = "not a JSON object with a list of events" if "unnest" in query else "not a JSON object"
        for line in np.array(found["line"])[~sound].tolist():
            damaged(line, problem)
        found = found.filter(sound)
        return Batch(np.array(found["line"]), [found[f"cell{index}"].combine_chunks() for index in range(len(columns))])


def without_nested(batch: Batch, damaged: Callable[[int, str], None]) -> Batch:
    """The rows in which each cell could be an id or a time."""
    texts = [column for column in batch.cells if pa.types.is_string(column.type)]
    nested = np.zeros(len(batch.lines), bool)
    for column in texts:
        for start in "{[":
            nested |= np.array(pc.starts_with(column, start))
        nested |= np.array(pc.is_in(column, pa.array(["true", "false"])))
    for row in np.flatnonzero(nested).tolist():
        nested[row] = any(_is_no_value(column[row].as_py()) for column in texts)
        if nested[row]:
            damaged(int(batch.lines[row]), "an object, a list, true or false stands for an id or time")
    return batch.keep(~nested)


def _is_no_value(cell: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(cell), dict | list | bool)
    return False


def _query(columns: list[list[Place]], keeps_empty: bool) -> str:
    """Gives `line`, `sound`, and `cell0` and so on, for each event."""
    places = [place for column in columns for place in column]
    outer = [place for place in places if not place.to_list]
    inner = [place for place in places if place.to_list]
    rows = f"""
        select line, text,
            if(starts_with(text, '{{'), try(json_extract_string(text, {_pointers(outer)})), null) as outside
        from batch"""
    if inner:
        to_list = _pointer(inner[0].to_list)
        events = f"try(json_extract(text, {to_list})::json[])"
        if keeps_empty:
            empty = f"outside is not null and coalesce(try(json_extract_string(text, {to_list})), '[]') = '[]'"
            events = f"if({empty}, ['{{}}'::json], {events})"
        rows = f"select line, outside, unnest(coalesce({events}, [null])) as event from ({rows})"
        rows = f"select line, outside, json_extract_string(event, {_pointers(inner)}) as inside from ({rows})"

    def value(place: Place) -> str:
        if place.to_list:
            return f"inside[{inner.index(place) + 1}]"
        return f"outside[{outer.index(place) + 1}]"

    cells = [f"coalesce({', '.join(map(value, column))}, '') as cell{index}" for index, column in enumerate(columns)]
    parsed = "inside" if inner else "outside"
    return f"select line, {parsed} is not null as sound, {', '.join(cells)} from ({rows})"


def _pointers(places: list[Place]) -> str:
    """A list in SQL. It is never empty, since the text must be parsed to know whether it is sound."""
    if not places:
        return "['/']"
    return f"[{', '.join(_pointer(place.keys) for place in places)}]"
