"""From the user's files to what placeholders look up in the spool: each user's views, and the values of columns."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.errors import Refusal, suggest
from recstress.logs.events.log import Log
from recstress.logs.events.order import store
from recstress.logs.files.database import BATCH, Database, literal
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.table import DataFile
from recstress.logs.values.ids_and_counts import EMPTY, read_ids
from recstress.plan.inputs.events import spooled_views
from recstress.plan.inputs.listing import key_in, write_texts
from recstress.plan.inputs.spool import Keyed, put, reserve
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
    used = {each.name: each.source for target in scenario.targets for each in target.placeholders()}
    files = list(dict.fromkeys(lists.values()))
    for name, field in used.items():
        if field in FILES:
            own = [lists[field]] if field in lists else []
            inputs.columns[name] = _column(name, list(dict.fromkeys([*own, *filter(None, [sent]), *files])), spool)
    with_views = [file for file in files if file.named >= set(FILES)]
    if "history" in used and (with_views or sent):
        inputs.text_ids |= {"item" for file in with_views if "item" in file.text_ids}
        inputs.views = _views(with_views, sent, inputs, spool)


def _views(files: list[Log], sent: Log | None, inputs: Inputs, spool: IO[bytes]) -> Keyed:
    database, tables = (sent or files[0]).database, [file.table for file in files]
    if inputs.events:
        spool.flush()
        tables += ["sent_views"] * store(database, "sent_views", spooled_views(spool, inputs))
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
    (count,) = database.sql("select count(*) from keyed").fetchall()[0]
    keys, times, first = reserve(spool, count, "i8"), reserve(spool, count, "i8"), 0
    for batch in database.sql("select key, time_ms from keyed").to_arrow_reader(BATCH):
        put(spool, keys, first, np.array(batch["key"]))
        put(spool, times, first, np.array(batch["time_ms"]))
        first += len(batch)
    values = database.sql("select value from keyed").to_arrow_reader(BATCH)
    return Keyed(keys, times, write_texts(spool, count, (batch["value"] for batch in values)))


def _column(name: str, logs: list[Log], spool: IO[bytes]) -> Keyed:
    """From the first file that has it. An id that has several rows takes the first value that is not empty."""
    field, _, column = name.partition(".")
    wanted, seen = Wanted({"value": [column]}, [], {"value": column}), list[str]()
    for log in (log for log in logs if not log.is_orp):
        tables = [table for table in map(log.reader.open, log.files) if field in table.columns()]
        seen += [title.strip() for table in tables for title in table.header]
        if having := {table: found["value"][0] for table in tables if (found := wanted.by_name(table.header))}:
            log.tell(f"Reading the column {column} of {log.path.name}")
            database = log.database.execute("drop table if exists cells")
            store(database, "cells", _cells(having, field))
            rows, named = "from cells where id is not null and value != ''", f" and lower(value) not in ({_EMPTY})"
            ((typed,),) = database.sql(f"select bool_and({_IS_JSON}) {rows}{named}").fetchall()
            rows += named if typed else ""  # among texts, NA may be Namibia
            value = f"'[' || {'first' if typed else 'to_json(first)::varchar'} || ']'"
            firsts = f"select id, arg_min(value, rowid) as first {rows} group by id"
            return _keyed(
                database, f"select id, {value} as value, 0::bigint as time_ms, 0 as place from ({firsts})", spool
            )
    if not seen:
        key = "users" if field == "user" else "catalogue"
        raise Refusal(f"{{{name}}} needs a table with that column; set {key} under [world]")
    raise Refusal(
        f"{{{name}}}: no file with a {field} has the column {column}; {suggest(column, dict.fromkeys(seen)):.300}"
    )


def _cells(having: dict[DataFile, int], field: str) -> Iterator[pa.RecordBatch]:
    """At least one batch, even if these files have no rows. Damaged rows have been counted already."""
    yield pa.RecordBatch.from_pylist([], _CELLS)
    for table, column in having.items():
        table.format.any_values = True
        columns = {"id": table.columns()[field]}
        for cells in table.read(columns if column == columns["id"] else columns | {"value": column}, lambda *_: None):
            ids, values = (cells.fields.get(key, cells.fields["id"]).cast(pa.string()) for key in _CELLS.names)
            yield pa.record_batch([read_ids(ids, {}, lambda _: None), pc.utf8_trim_whitespace(values)], schema=_CELLS)
