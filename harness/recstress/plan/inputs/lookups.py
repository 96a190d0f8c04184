"""From the user's files to what is looked up in the spool: each user's views, and the values of columns."""

from typing import IO

from recstress.logs.events.log import Log
from recstress.logs.events.order import store
from recstress.logs.files.database import BATCH, Database, one_value
from recstress.logs.values.numbers import respell_numbers
from recstress.plan.inputs.cells import EMPTY_WORDS, IS_JSON, Found, find_column, text_batches
from recstress.plan.inputs.event_values import event_columns
from recstress.plan.inputs.events import spooled_views
from recstress.plan.inputs.ideals import spool_ideals
from recstress.plan.inputs.listing import append_columns, id_as_json, key_in
from recstress.plan.inputs.own_columns import spool_columns
from recstress.plan.inputs.spool import Keyed, append_texts
from recstress.plan.traffic.source import Inputs
from recstress.scenario.model import Scenario
from recstress.scenario.placeholders import FILES

_NO_TIME = -(2**62)  # before all else


def add_lookups(scenario: Scenario, lists: dict[str, Log], sent: Log | None, inputs: Inputs, spool: IO[bytes]) -> None:
    """`lists` holds the catalogue and the users, by their field. `sent` is the log that the traffic comes from."""
    used: dict[str, str] = {}
    for target in scenario.targets:
        used |= {placeholder.name: placeholder.source for placeholder in target.placeholders()}
    files = list(dict.fromkeys(lists.values()))
    for name, field in used.items():
        if field in FILES:
            inputs.columns[name] = _first_values(_find(name, lists, sent), spool)
    if scenario.event_columns:
        inputs.event_columns = event_columns(scenario.event_columns, sent, inputs.witnesses)
    with_views = [file for file in files if file.named >= set(FILES)]
    if "history" in used and (with_views or sent):
        if any("item" in file.text_ids for file in with_views):
            inputs.text_ids.add("item")
        inputs.views = _views(with_views, sent, inputs, spool)
    _add_own_columns(scenario, lists, sent, inputs, spool)


def _find(name: str, lists: dict[str, Log], sent: Log | None) -> Found:
    """A column such as user.country, in the users' own file before any other."""
    field, _, _ = name.partition(".")
    searched = [log for log in (lists.get(field), sent, *lists.values()) if log]
    return find_column(name, list(dict.fromkeys(searched)))


def _add_own_columns(
    scenario: Scenario, lists: dict[str, Log], sent: Log | None, inputs: Inputs, spool: IO[bytes]
) -> None:
    """What only the analysis needs."""
    calls = [call for target in scenario.targets for call in target.requests.values()]
    for name in dict.fromkeys(call.ideal_column for call in calls):
        if name:
            inputs.own_columns[name] = spool_ideals(name, _find(name, lists, sent), spool)
    for field, file in (("user", scenario.world.users), ("item", scenario.world.catalogue)):
        log = lists.get(field, sent)  # a file that is not among the lists is the log itself
        if file and log and (section := spool_columns(field, log, scenario.secrets(), spool)):
            inputs.own_columns[field] = section


def _views(files: list[Log], sent: Log | None, inputs: Inputs, spool: IO[bytes]) -> Keyed:
    database = sent.database if sent else files[0].database
    tables = [file.table for file in files]
    if inputs.events:
        spool.flush()
        if store(database, "sent_views", spooled_views(spool, inputs)):
            tables.append("sent_views")
    rows = " union all ".join(
        f"""select "user" as id, {id_as_json("item")} as value, coalesce(time_ms, {_NO_TIME}) as time_ms, rowid as place
        from {table} where "user" is not null and item is not null"""
        for table in tables
    )
    return _keyed(database, rows, spool)


def _keyed(database: Database, rows: str, spool: IO[bytes]) -> Keyed:
    """`rows` selects an id, a value as JSON, a time_ms and a place."""
    database.execute(f"""
        create or replace table keyed as select {key_in(database, "id")} as key, value, time_ms
        from ({rows}) order by key, time_ms, place""")
    count = one_value(database, "select count(*) from keyed")
    keys, times = append_columns(spool, count, database.sql("select key, time_ms from keyed"), ["i8", "i8"])
    values = database.sql("select value || ',' as value from keyed").to_arrow_reader(BATCH)
    return Keyed(keys, times, append_texts(spool, count, (batch["value"] for batch in values)))


def _first_values(found: Found, spool: IO[bytes]) -> Keyed:
    """Each id's first. They keep their types only if every value of the column reads as JSON."""
    database = found.log.database
    database.execute("drop table if exists cells")
    places = {table: {"value": place} for table, place in found.places.items()}
    store(database, "cells", text_batches(found.field, places, ["value"]))
    respell_numbers(database, "cells", "value")
    filled = "from cells where value is not null"
    meaningful = f"{filled} and lower(value) not in ({EMPTY_WORDS})"
    if one_value(database, f"select bool_and({IS_JSON}) {meaningful}"):
        rows = meaningful
        as_json = "first"
    else:
        rows = filled  # among texts, NA may be Namibia
        as_json = "to_json(first)::varchar"
    firsts = f"select id, arg_min(value, rowid) as first {rows} group by id"
    values = f"select id, {as_json} as value, 0::bigint as time_ms, 0 as place from ({firsts})"
    return _keyed(database, values, spool)
