"""Reading columns of the user's tables by the id of their row."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from recstress.errors import Refusal, suggest
from recstress.logs.events.log import Log
from recstress.logs.files.damage import ignore_damage
from recstress.logs.files.database import Database, literal, one_value
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.table import Cells, DataFile
from recstress.logs.values.ids_and_counts import EMPTY, read_ids

EMPTY_WORDS = ", ".join(map(literal, sorted(EMPTY)))  # in SQL
# A number with a leading zero or many digits is a code, and stays text.
_PLAIN = r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]\d\d?)?"
IS_JSON = f"regexp_full_match(value, '{_PLAIN}') or (value[1] in ('[', '{{') and json_valid(value))"


class Found(NamedTuple):
    log: Log
    field: str  # user or item
    places: dict[DataFile, int]  # the column's place in each of the log's files that has it


def tables_with(field: str, log: Log) -> list[DataFile]:
    """The log's files that have a column for the user, or for the item."""
    if log.is_orp:
        return []
    return [table for table in map(log.reader.open, log.files) if field in table.columns()]


def find_column(name: str, logs: Sequence[Log]) -> Found:
    """In the first log that has it. `name` is that of a placeholder, such as user.country."""
    field, _, column = name.partition(".")
    wanted = Wanted({"value": [column]}, [], {"value": column})
    seen: list[str] = []
    for log in logs:
        having = {}
        for table in tables_with(field, log):
            seen += [title.strip() for title in table.header]
            if places := wanted.by_name(table.header).get("value"):
                having[table] = places[0]
        if having:
            log.tell(f"Reading the column {column} of {log.path.name}")
            return Found(log, field, having)
    if not seen:
        key = "users" if field == "user" else "catalogue"
        raise Refusal(f"{{{name}}} needs a table with that column; set {key} under [world]")
    raise Refusal(
        f"{{{name}}}: no file with a {field} has the column {column}; {suggest(column, dict.fromkeys(seen)):.300}"
    )


def cells_of(table: DataFile, field: str, columns: Mapping[str, int]) -> Iterator[Cells]:
    """The `id` of each row that has one, and its text in these columns, or null. Damaged rows were counted before."""
    table.format.any_values = True
    id_place = table.columns()[field]
    for cells in table.read({str(place): place for place in (id_place, *columns.values())}, ignore_damage):
        found = {"id": read_ids(cells.fields[str(id_place)].cast(pa.string()), {}, lambda _: None)}
        for name, place in columns.items():
            texts = pc.utf8_trim_whitespace(cells.fields[str(place)].cast(pa.string()))
            found[name] = pc.if_else(pc.equal(texts, ""), None, texts)
        yield Cells(cells.lines, found).keep(found["id"].is_valid().to_numpy(zero_copy_only=False))


def text_batches(
    field: str, places: Mapping[DataFile, Mapping[str, int]], columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """The `id` and these columns, which are null for a file that lacks one. There is a batch even with no rows."""
    schema = pa.schema(dict.fromkeys(["id", *columns], pa.string()))
    yield pa.RecordBatch.from_pylist([], schema)
    for table, own in places.items():
        for cells in cells_of(table, field, own):
            nulls = pa.nulls(len(cells.lines), pa.string())
            yield pa.record_batch([cells.fields.get(column, nulls) for column in schema.names], schema)


def one_row_each(database: Database, columns: Sequence[str]) -> str:
    """A query of the table `cells`. An id with several rows takes the first value that is not null."""
    if one_value(database, "select count(*) = count(distinct id) from cells"):
        return f"select id, {', '.join(columns)} from cells"
    firsts = ", ".join(f"arg_min({column}, rowid) as {column}" for column in columns)
    return f"select id, {firsts} from cells group by id"
