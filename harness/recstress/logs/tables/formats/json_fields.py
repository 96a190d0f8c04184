"""The fields of JSON objects, as columns. An object with a list of events gives a row for each."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.files.database import compute, literal
from recstress.logs.tables.columns import INSIDE_LIST, Wanted, plain
from recstress.logs.tables.formats import Batch

_DEEPEST = 8
Keys = tuple[str, ...]
Place = tuple[Keys, Keys]  # the keys that lead to a list, if any, and those that lead on to the value


def _places(value: object, to_list: Keys = (), keys: Keys = ()) -> Iterator[tuple[Place, bool]]:
    """Each place, and whether it holds something."""
    if isinstance(value, dict) and len(keys) < _DEEPEST:
        for key, part in value.items():
            yield from _places(part, to_list, (*keys, key))
    elif isinstance(value, list) and not to_list and keys and any(isinstance(part, dict) for part in value):
        for part in value:
            yield from _places(part, keys, ())
    elif keys:
        yield (to_list, keys), value not in (None, [])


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
    parents = {to_list or keys[:depth] for to_list, keys in filled for depth in range(len(keys))}
    spellings: dict[str, str] = {}
    columns: dict[str, list[Place]] = {}
    for (to_list, keys), holds in filled.items():
        name = prefix + (".".join(to_list) + INSIDE_LIST if to_list else "") + ".".join(keys)
        if (holds or to_list or keys not in parents) and name.isprintable():
            columns.setdefault(spellings.setdefault(plain(name), name), []).append((to_list, keys))
    return columns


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
        for line in np.array(found["line"])[~sound].tolist():
            damaged(line, "not a JSON object" + (" with a list of events" * ("unnest" in query)))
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
    outer, inner = ([place for place in places if bool(place[0]) == in_list] for in_list in (False, True))
    outside, inside = (", ".join(_pointer(keys) for _, keys in each) or "'/'" for each in (outer, inner))
    rows = f"""
        select line, text, if(starts_with(text, '{{'), try(json_extract_string(text, [{outside}])), null) as outside
        from batch"""
    if inner:
        to_list = _pointer(inner[0][0])
        events = f"try(json_extract(text, {to_list})::json[])"
        if keeps_empty:
            empty = f"outside is not null and coalesce(try(json_extract_string(text, {to_list})), '[]') = '[]'"
            events = f"if({empty}, ['{{}}'::json], {events})"
        rows = f"select line, outside, unnest(coalesce({events}, [null])) as event from ({rows})"
        rows = f"select line, outside, json_extract_string(event, [{inside}]) as inside from ({rows})"

    def value(place: Place) -> str:
        return f"inside[{inner.index(place) + 1}]" if place[0] else f"outside[{outer.index(place) + 1}]"

    cells = (f"coalesce({', '.join(map(value, column))}, '') as cell{index}" for index, column in enumerate(columns))
    return f"select line, {'inside' if inner else 'outside'} is not null as sound, {', '.join(cells)} from ({rows})"
