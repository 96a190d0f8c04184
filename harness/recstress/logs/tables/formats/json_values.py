"""Following the steps to values in whole columns of JSON. Parquet's lists of structs become JSON only if they must."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.logs.files.database import compute, compute_column, literal
from recstress.logs.tables.formats.json_places import TEXT, Step, Steps
from recstress.logs.values.ids_and_counts import EMPTY

Mask = NDArray[np.bool_]
_NOTHING = pa.array([*EMPTY, *map(str.upper, EMPTY), "None", "NaN"])


class Entries(NamedTuple):
    rows: NDArray[np.int64]  # for each entry, the row of its list
    texts: list[pa.Array]  # for each column of lists


def reach(texts: pa.Array, paths: Iterable[Steps], broken: Mask) -> dict[Steps, pa.Array]:
    """The text at the end of each path, or null. Marks in `broken` the rows whose JSON cannot be read."""
    if pa.types.is_nested(texts.type):
        return {steps: _in_nested(texts, steps, broken) for steps in paths}
    rests: defaultdict[Steps, set[Steps]] = defaultdict(set)
    for steps in filter(None, paths):
        # Keys that follow each other are one look-up.
        start = tuple(takewhile(lambda step: step.kind == "key", steps)) or steps[:1]
        rests[start].add(steps[len(start) :])
    reached = _by_keys(texts, [start for start in rests if start[0].kind == "key"], broken)
    found: dict[Steps, pa.Array] = {(): texts}
    for start, its_rests in rests.items():
        cells = reached[start] if start in reached else _by_step(texts, start[0], broken)
        found |= {start + rest: inner for rest, inner in reach(cells, its_rests, broken).items()}
    return found


def is_list_of_structs(cells: pa.Array) -> bool:
    is_list = pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type)
    return bool(is_list and pa.types.is_struct(cells.type.value_type))


def json_text(cells: pa.Array) -> pa.Array:
    """What a look-up in their JSON would give."""
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type) or pa.types.is_integer(cells.type):
        return cells.cast(pa.string())
    if pa.types.is_nested(cells.type):
        return compute_column("select to_json(cell)::varchar from batch", cell=cells)
    return compute_column("select to_json(cell) ->> '$' from batch", cell=cells)


def _has_field(cells: pa.Array, name: str) -> bool:
    return bool(pa.types.is_struct(cells.type) and cells.type.get_field_index(name) >= 0)


def _in_nested(cells: pa.Array, steps: Steps, broken: Mask) -> pa.Array:
    if is_list_of_structs(cells) and steps == (TEXT,):  # which needs no opening, and goes on to `entries_of`
        return cells
    while steps and steps[0].kind == "key" and _has_field(cells, steps[0].key):
        cells = pc.struct_field(cells, [steps[0].key])
        steps = steps[1:]
    return reach(json_text(cells), [steps], broken)[steps]


def _entries_in(cells: pa.Array, broken: Mask) -> pa.Array:
    if is_list_of_structs(cells):
        return cells
    return _from_lists(cells, "json_extract_string(text, '$[*]')", broken)


def _by_keys(texts: pa.Array, paths: list[Steps], broken: Mask) -> dict[Steps, pa.Array]:
    if not paths:
        return {}
    pointers = ["".join("/" + step.key.replace("~", "~0").replace("/", "~1") for step in steps) for steps in paths]
    values = _parsing("{", f"json_extract_string(text, [{', '.join(map(literal, pointers))}])")
    cells = ", ".join(f"found[{number + 1}] as cell{number}" for number in range(len(paths)))
    query = f"select found is not null, {cells} from (select {values} as found from batch)"
    read, *columns = (column.combine_chunks() for column in compute(query, text=texts).columns)
    broken |= np.array(texts.is_valid()) & ~np.array(read)
    return dict(zip(paths, columns, strict=True))


def _by_step(texts: pa.Array, step: Step, broken: Mask) -> pa.Array:
    if step.kind == "text":
        return _filled(texts)
    if step.kind == "entry":
        place = step.key.replace("-", "#-")
        wanted = f"'$[{place}]'"
    else:
        keys = f"json_extract_string(text, '$[*].{step.pair_key}')"
        wanted = f"'/' || coalesce(list_position({keys}, {literal(step.key)}) - 1, json_array_length(text))"
    return pc.list_element(_from_lists(texts, f"[json_extract_string(text, {wanted})]", broken), 0)


def _filled(texts: pa.Array) -> pa.Array:
    trimmed = pc.ascii_trim_whitespace(texts)
    return pc.if_else(pc.is_in(trimmed, _NOTHING), None, trimmed)


def _parsing(start: str, expression: str) -> str:
    """Null unless the text is sound JSON with this start."""
    return f"if(starts_with(text, '{start}'), try({expression}), null)"


def _from_lists(texts: pa.Array, expression: str, broken: Mask) -> pa.Array:
    texts = _filled(texts)
    found = compute_column(f"select {_parsing('[', expression)} from batch", text=texts)
    broken |= np.array(texts.is_valid()) & np.array(found.is_null())
    return found


def entries_of(columns: Sequence[pa.Array], keeps_empty: bool, broken: Mask) -> Entries:
    """The lists of one row run side by side. With `keeps_empty`, a row without entries gets one that is null."""
    lists = [_entries_in(cells, broken) for cells in columns]
    sizes, *other_sizes = (np.array(pc.list_value_length(each).fill_null(0)) for each in lists)
    for others in other_sizes:
        broken |= others != sizes
    counts = np.maximum(sizes, 1 if keeps_empty else 0) * ~broken
    rows = np.arange(len(counts)).repeat(counts)
    within = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    places = [pa.array(np.array(each.offsets)[rows] + within, mask=sizes[rows] == 0) for each in lists]
    return Entries(rows, [each.values.take(its) for each, its in zip(lists, places, strict=True)])
