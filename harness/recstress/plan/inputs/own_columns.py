"""From the columns of the users or the catalogue to a stream in the spool, with the groups of each id."""

from itertools import product
from typing import IO

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.events.log import Log
from recstress.logs.events.order import store
from recstress.logs.files.database import BATCH, Database, literal, one_value
from recstress.logs.tables.columns import INSIDE_LIST, plain
from recstress.logs.tables.table import DataFile
from recstress.personal_data import without_addresses
from recstress.plan.inputs.cells import EMPTY_WORDS, cells_of, one_row_each, tables_with, text_batches
from recstress.plan.inputs.groupings import A_VECTOR, RARE, Grouping, OwnColumns, grouping_of, left_out_by_name
from recstress.plan.inputs.spool import Section, append_batches
from recstress.secret import Secrets

TITLE = "title"  # the stream's other columns are `id`, and those such as user.platform
DESCRIPTION = b"columns"  # the key of the OwnColumns in its metadata
_TITLES = list(product(("title", "name", "headline"), ("", "item", "product", "article", "movie", "display")))
_OF_AN_EVENT = ("user", "item", "time", "date", "kind", "session")
_MOST_COLUMNS = 50
_LONGEST_VALUE = 100  # characters
_LONGEST_TITLE = 200
_IDS_TALLIED = 200_000  # about; of more, a sample decides on the groups

_Places = dict[DataFile, dict[str, int]]  # in each file, the place of each column by its name


def spool_columns(field: str, log: Log, secrets: Secrets, spool: IO[bytes]) -> Section | None:
    """None if the file has no columns but those of ids and events."""
    places = {table: _own_places(table, field) for table in tables_with(field, log)}
    names = list(dict.fromkeys(name for own in places.values() for name in own))
    if not names:
        return None
    log.tell(f"Reading the columns of {log.path.name}")
    title = _title_among(names)
    found = OwnColumns(left_out=_left_out(field, names, places, title))
    candidates = {name: f"c{number}" for number, name in enumerate(names) if name not in found.left_out}
    stored = candidates | {title: TITLE} if title else candidates  # each column's name in SQL
    database = log.database
    _store(database, field, places, stored)

    selected = {TITLE: f"left({TITLE}, {_LONGEST_TITLE})"} if title else {}
    step = 1 + one_value(database, "select approx_count_distinct(id) from cells") // _IDS_TALLIED
    for name, column in candidates.items():
        grouping = grouping_of(name, _tally(database, column, step), secrets)
        if isinstance(grouping, str):
            found.left_out[name] = grouping
        else:
            found.groupings[name] = grouping
            selected[name] = _group_in_sql(column, grouping)

    schema = pa.schema(dict.fromkeys(["id", *selected], pa.string()), {DESCRIPTION: msgspec.json.encode(found)})
    if not selected:  # a batch with no rows still tells the reasons
        return append_batches(spool, schema, [pa.RecordBatch.from_pylist([], schema)])
    numbers = [f"{_number_in_sql(column)} as {column}_number" for column in candidates.values()]
    rows = f"select {', '.join(['*', *numbers])} from ({one_row_each(database, list(stored.values()))})"
    batches = database.sql(f"select id, {', '.join(selected.values())} from ({rows})").to_arrow_reader(4 * BATCH)
    return append_batches(spool, schema, (pa.record_batch(each.columns, schema) for each in batches), compress=True)


def _own_places(table: DataFile, field: str) -> dict[str, int]:
    taken = {place for its_field, place in table.columns().items() if its_field in _OF_AN_EVENT}
    names = [without_addresses(name.strip()) for name in table.header]
    return {f"{field}.{name}": place for place, name in enumerate(names) if name and place not in taken}


def _title_among(names: list[str]) -> str | None:
    by_plain_name = {plain(name): name for name in names}
    usual = (f"item{owner}{word}" for word, owner in _TITLES)
    return next((by_plain_name[name] for name in usual if name in by_plain_name), None)


def _left_out(field: str, names: list[str], places: _Places, title: str | None) -> dict[str, str]:
    """The columns that can make no groups, whatever their later rows hold."""
    found = left_out_by_name(names)
    if title:
        found[title] = "it holds the titles"
    for table, own in places.items():
        undecided = {name: place for name, place in own.items() if name not in found}
        found |= dict.fromkeys(_too_wide(table, field, undecided), A_VECTOR)
    others = [name for name in names if name not in found]
    return found | dict.fromkeys(others[_MOST_COLUMNS:], f"only the first {_MOST_COLUMNS} columns make groups")


def _too_wide(table: DataFile, field: str, places: dict[str, int]) -> list[str]:
    """The columns of lists, vectors or prose, as the first rows show them."""
    wide = [name for name in places if INSIDE_LIST in name]
    others = {name: place for name, place in places.items() if name not in wide}
    first = next(cells_of(table, field, others), None)
    if first is None:
        return wide
    for name in others:
        texts = first.fields[name].drop_null()
        is_wide = pc.or_(pc.greater(pc.utf8_length(texts), _LONGEST_VALUE), pc.match_substring_regex(texts, r"^[\[{]"))
        if is_wide.true_count > len(texts) / 2:
            wide.append(name)
    return wide


def _store(database: Database, field: str, places: _Places, stored: dict[str, str]) -> None:
    """Makes the table `cells`."""
    to_read = {}
    for table, own in places.items():
        if columns := {column: own[name] for name, column in stored.items() if name in own}:
            to_read[table] = columns
    database.execute("drop table if exists cells")
    store(database, "cells", text_batches(field, to_read, list(stored.values())))


def _number_in_sql(column: str) -> str:
    """Null for what is no finite number. A price may have a decimal comma."""
    with_a_point = rf"regexp_replace({column}, '^(-?\d+),(\d\d?)$', '\1.\2')"
    number = f"coalesce(try_cast({column} as double), try_cast({with_a_point} as double))"
    return f"if(isfinite({number}), {number}, null)"


def _tally(database: Database, column: str, step: int) -> pd.DataFrame:
    """For `grouping_of`, of one id in `step`."""
    by_id = f"""
        select min({column}) as value, min({column}) != max({column}) as varies from cells
        where hash(id) % {step} = 0 and length({column}) <= {_LONGEST_VALUE} group by id"""
    tally: pd.DataFrame = database.sql(f"""
        select value, {_number_in_sql("value")} as number, lower(value) in ({EMPTY_WORDS}) as nothing,
            count(*) as ids, count_if(varies)::bigint as varying
        from ({by_id}) group by value order by ids desc, value""").df()
    return tally


def _group_in_sql(column: str, grouping: Grouping) -> str:
    """The name of a row's group, or null if it has no value."""
    number = f"{column}_number"
    if grouping.ranges:
        highest_first = reversed(list(zip(grouping.starts, grouping.values, strict=True)))
        cases = (f"when {number} >= '{start}'::double then {literal(name)}" for start, name in highest_first)
        return f"case {' '.join(cases)} end"
    values = ", ".join(map(literal, grouping.values))
    filled = f"{number if grouping.starts else column} is not null"
    return f"case when {column} in ({values}) then {column} when {filled} then {literal(RARE)} end"
