"""Columns that a log's events carry along for `{event.COLUMN}`. Each goes by the name of its placeholder."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from recstress.errors import Refusal, suggest
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.table import DataFile
from recstress.scenario.placeholders import EVENT

_PREFIX = f"{EVENT}."


def carried_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(_PREFIX)]


def carried_places(file: DataFile, names: Iterable[str]) -> dict[str, int]:
    """The column of each. It also lets the file's cells be true, false or nested."""
    places = {}
    for name in names:
        column = name.removeprefix(_PREFIX)
        found = Wanted({name: [column]}, [], {name: column}).by_name(file.header)
        if not found:
            raise Refusal(f"{{{name}}}: {file.path} has no column {column}; {suggest(column, file.header):.300}")
        places[name] = found[name][0]
        file.format.any_values = True
    return places


def carried_texts(fields: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """Null for an empty cell."""
    found = {}
    for name in carried_among(fields):
        texts = pc.utf8_trim_whitespace(fields[name].cast(pa.string()))
        found[name] = pc.if_else(pc.equal(texts, ""), None, texts)
    return found
