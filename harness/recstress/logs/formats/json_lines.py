"""JSON Lines, flat or nested, with one event or a list of events in each line."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.ahead import ahead
from recstress.logs.columns import INSIDE_LIST, Wanted, plain
from recstress.logs.damage import Damaged
from recstress.logs.database import compute, literal
from recstress.logs.files import blocks_of
from recstress.logs.formats import Batch, lines_in

_DEEPEST = 8
_EXAMPLES = 10  # lines of each block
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


def _columns(lines: Iterable[str]) -> dict[str, list[Place]]:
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
        name = (".".join(to_list) + INSIDE_LIST if to_list else "") + ".".join(keys)
        if (holds or to_list or keys not in parents) and name.isprintable():
            columns.setdefault(spellings.setdefault(plain(name), name), []).append((to_list, keys))
    return columns


class JsonLines:
    name = "JSON Lines"
    any_values = False

    def __init__(self, path: Path, encoding: str, head: list[str], wanted: Wanted) -> None:
        self._path, self._encoding = path, encoding
        self._places = _columns(head)
        self.header = wanted.choose_list(list(self._places))
        if set(wanted.missing(self.header)) <= {*wanted.given, "user"}:
            self._places = _columns([*head, *self._lines_with(wanted.unmatched(self.header))])
            self.header = wanted.choose_list(list(self._places))
        self._keeps_empty = wanted.timed_outside_list(self.header)

    def _lines_with(self, names: list[str]) -> list[str]:
        """Some lines that may have such a key. One that is left out where it is empty can first occur anywhere."""
        keys = "|".join(re.sub(r"[\W_]+", "[^a-z]?", name.rpartition(".")[2]) for name in names)
        found: list[str] = []
        fits = partial(pc.match_substring_regex, pattern=rf'"({keys})"\s*:', ignore_case=True)
        for block in ahead(islice(blocks_of(self._path, self._encoding), 1, None)) if names else ():
            if fits(pa.scalar(block.text, pa.string())).as_py():
                lines = lines_in(block)[1]
                found += lines.filter(fits(lines))[:_EXAMPLES].to_pylist()
        return found

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        chosen = [self._places[self.header[column]] for column in columns]
        query = _query(chosen, self._keeps_empty)
        for numbers, lines in ahead(map(lines_in, blocks_of(self._path, self._encoding))):
            found = compute(query, line=pa.array(numbers), text=lines)
            sound = np.array(found["sound"])
            for line in np.array(found["line"])[~sound].tolist():
                damaged(self._path, line, "not a JSON object" + (" with a list of events" * ("unnest" in query)))
            found = found.filter(sound)
            cells = [found[f"cell{index}"].combine_chunks() for index in range(len(columns))]
            nested = np.zeros(len(found), bool)
            for column in cells:
                for start in "{[":
                    nested |= np.array(pc.starts_with(column, start))
                nested |= np.array(pc.is_in(column, pa.array(["true", "false"])))
            numbers = np.array(found["line"])
            nested &= not self.any_values
            for row in np.flatnonzero(nested).tolist():
                nested[row] = any(_is_no_value(column[row].as_py()) for column in cells)
                if nested[row]:
                    damaged(self._path, int(numbers[row]), "an object, a list, true or false stands for an id or time")
            yield Batch(numbers, cells).keep(~nested)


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
