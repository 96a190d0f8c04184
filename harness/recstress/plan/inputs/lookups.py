"""From the user's files to what placeholders look up in the spool: each user's views, and the values of columns."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from recstress.errors import Refusal, suggest
from recstress.logs.events.log import Log
from recstress.logs.events.order import store
from recstress.logs.files.damage import ignore_damage
from recstress.logs.files.database import BATCH, Database, literal, one_value
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.table import DataFile
from recstress.logs.values.ids_and_counts import EMPTY, read_ids
from recstress.plan.inputs.events import spooled_views
from recstress.plan.inputs.listing import append_columns, key_in
from recstress.plan.inputs.spool import Keyed, append_texts
from recstress.plan.traffic.source import Inputs
from recstress.scenario.model import Scenario
from recstress.scenario.placeholders import FILES

_CELLS = pa.schema({"id": pa.string(), "value": pa.string()})
_EMPTY = ", ".join(map(literal, sorted(EMPTY)))
_NO_TIME = -(2**62)  # before all else
# A number with a leading zero or many digits is a code, and stays text.
_PLAIN = r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]\d\d?)?"
_IS_JSON = f"regexp_full_match(value, '{_PLAIN}') or (value[1] in ('[', '{{') and json_valid(value))"


def add_lookups(scenario: Scenario, lists: dict[str, Log], sent: Log | None, inputs: Inputs, spool: IO[bytes]) -> None:
    """`lists` holds the catalogue and the users, by their field. `sent` is the log that the traffic comes from."""
    used: dict[str, str] = {}
    for target in scenario.targets:
        used |= {placeholder.name: placeholder.source for placeholder in target.placeholders()}
    files = list(dict.fromkeys(lists.values()))
    for name, field in used.items():
        if field in FILES:
            searched = [log for log in (lists.get(field), sent, *files) if log]
            inputs.columns[name] = _column(name, list(dict.fromkeys(searched)), spool)
    with_views = [file for file in files if file.named >= set(FILES)]
    if "history" in used and (with_views or sent):
        if any("item" in file.text_ids for file in with_views):
            inputs.text_ids.add("item")
        inputs.views = _views(with_views, sent, inputs, spool)


def _views(files: list[Log], sent: Log | None, inputs: Inputs, spool: IO[bytes]) -> Keyed:
    database = sent.database if sent else files[0].database
    tables = [file.table for file in files]
    if inputs.events:
        spool.flush()
        if store(database, "sent_views", spooled_views(spool, inputs)):
            tables.append("sent_views")
    rows = " union all ".join(
        f"""select "user" as id, item as value, coalesce(time_ms, {_NO_TIME}) as time_ms, rowid as place
        from {table} where "user" is not null and item is not null"""
        for table in tables
    )
    return _keyed(database, rows, spool)


def _keyed(database: Database, rows: str, spool: IO[bytes]) -> Keyed:
    """`rows` selects an id, a value, a time_ms and a place."""
    database.execute(f"""
        create or replace table keyed as select {key_in(database, "id")} as key, value, time_ms
        from ({rows}) order by key, time_ms, place""")
    count = one_value(database, "select count(*) from keyed")
    keys, times = append_columns(spool, count, database.sql("select key, time_ms from keyed"), ["i8", "i8"])
    values = database.sql("select value from keyed").to_arrow_reader(BATCH)
    return Keyed(keys, times, append_texts(spool, count, (batch["value"] for batch in values)))


def _column(name: str, logs: list[Log], spool: IO[bytes]) -> Keyed:
    """From the first file that has it. An id that has several rows takes the first value that is not empty."""
    field, _, column = name.partition(".")
    wanted = Wanted({"value": [column]}, [], {"value": column})
    seen: list[str] = []
    for log in logs:
        if log.is_orp:
            continue
        having: dict[DataFile, int] = {}  # the column's place in each file that has it
        for table in map(log.reader.open, log.files):
            if field in table.columns():
                seen += [title.strip() for title in table.header]
                if places := wanted.by_name(table.header).get("value"):
                    having[table] = places[0]
        if having:
            log.tell(f"Reading the column {column} of {log.path.name}")
            return _first_values(log.database, _cells(having, field), spool)
    if not seen:
        key = "users" if field == "user" else "catalogue"
        raise Refusal(f"{{{name}}} needs a table with that column; set {key} under [world]")
    raise Refusal(
        f"{{{name}}}: no file with a {field} has the column {column}; {suggest(column, dict.fromkeys(seen)):.300}"
    )


def _first_values(database: Database, cells: Iterator[pa.RecordBatch], spool: IO[bytes]) -> Keyed:
    """Each as JSON in an array. They keep their types only if every value of the column reads as JSON."""
    database.execute("drop table if exists cells")
    store(database, "cells", cells)
    filled = "from cells where id is not null and value != ''"
    meaningful = f"{filled} and lower(value) not in ({_EMPTY})"
    if one_value(database, f"select bool_and({_IS_JSON}) {meaningful}"):
        rows = meaningful
        as_json = "first"
    else:
        rows = filled  # among texts, NA may be Namibia
        as_json = "to_json(first)::varchar"
    firsts = f"select id, arg_min(value, rowid) as first {rows} group by id"
    values = f"select id, '[' || {as_json} || ']' as value, 0::bigint as time_ms, 0 as place from ({firsts})"
    return _keyed(database, values, spool)


def _cells(having: dict[DataFile, int], field: str) -> Iterator[pa.RecordBatch]:
    """At least one batch, even if these files have no rows. Damaged rows have been counted already."""
    yield pa.RecordBatch.from_pylist([], _CELLS)
    for table, column in having.items():
        table.format.any_values = True
        columns = {"id": table.columns()[field]}
        if column != columns["id"]:
            columns["value"] = column
        for cells in table.read(columns, ignore_damage):
            ids = cells.fields["id"].cast(pa.string())
            values = cells.fields.get("value", ids).cast(pa.string())
            yield pa.record_batch([read_ids(ids, {}, lambda _: None), pc.utf8_trim_whitespace(values)], schema=_CELLS)
