"""From the rows of a catalogue or a log to the items and users that the spool holds."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyRelation, NotImplementedException
from duckdb.func import PythonUDFType

from recstress.errors import Refusal
from recstress.ids import Id, canonical
from recstress.logs.events.event import DAY_MS, HISTORY
from recstress.logs.events.log import Log
from recstress.logs.files.database import BATCH, Database, one_row, one_value
from recstress.plan.catalogue.keys import hashes
from recstress.plan.catalogue.own_items import LEVELS, LEVELS_IN_DOUBLING, ItemGroup, Listing
from recstress.plan.inputs.spool import (
    IdSection,
    Section,
    append,
    append_batches,
    append_texts,
    mapped,
    packed,
    put,
    reserve,
)
from recstress.scenario.model import Scenario
from recstress.scenario.world import MAX_PUBLISHERS
from recstress.taxonomy import ITEM_UPDATE

MAX_ITEMS = 20_000_000
MAX_USERS = 200_000_000
_MOST_IN_LOG = 30_000  # publishers
_MOST_COMING = 20_000  # items of all publishers that come out during a run
# A cast that fails is slow, so what cannot be a number is not tried.
_SPELLS = "if({0} < ':' and strlen({0}) <= 20, coalesce(try_cast({0} as {1})::varchar = {0}, false), false)"
_IS_NUMBER = _SPELLS.format("{0}", "bigint")


def _hashed(texts: pa.ChunkedArray) -> pa.Array:
    data, edges = packed(texts.combine_chunks().cast(pa.string()))
    return pa.array(hashes(np.frombuffer(data, np.uint8), np.diff(edges)))


def key_in(database: Database, column: str) -> str:
    """`keys.keys_of` in SQL."""
    with suppress(NotImplementedException):  # if it is there already
        database.create_function("hashed", _hashed, ["varchar"], "bigint", type=PythonUDFType.ARROW)
    return f"if({_IS_NUMBER.format(column)}, try_cast({column} as bigint), hashed({column}))"


def id_as_json(column: str) -> str:
    """`ids.canonical` in SQL."""
    is_number = f"{_IS_NUMBER.format(column)} or {_SPELLS.format(column, 'ubigint')}"
    return f"if({is_number}, {column}, to_json({column})::varchar)"


def _publishers_of(logs: list[Log], most: int) -> list[str]:
    """In the order of their first rows."""
    if not logs[0].has_publishers:
        return list(logs[0].one("any_value(publisher)"))
    found: dict[str, None] = {}
    for log in logs:
        if not log.has_publishers:
            continue
        named = "" if log.only is None else "where item is not null"
        query = f"select publisher from {log.table} {named} group by all order by min(rowid) limit {most + 1}"
        found.update(dict.fromkeys(name for (name,) in log.database.sql(query).fetchall()))
        if len(found) > most:
            raise Refusal(
                f"{log.path} has more than {most:,} publishers; to read it as one, add --column publisher=none"
            )
    return list(found)


def list_items(logs: list[Log], scenario: Scenario, spool: IO[bytes]) -> Listing:
    """The items of a log, a catalogue, or both, in that order. They share one database."""
    first, last = logs[0], logs[-1]
    database = first.database
    simulated = first.only is not None
    last.tell(f"Listing the items of {last.path.name}")
    publishers = _publishers_of(logs, MAX_PUBLISHERS if simulated else _MOST_IN_LOG)
    _create_items(logs, publishers, simulated)
    count, timed = one_row(database, "select count(*), count(added_ms) > 0 from items")
    if count > MAX_ITEMS:
        raise Refusal(f"{last.path} has more than {MAX_ITEMS:,} different items; give a sample of them")
    keys, publisher_indexes = append_columns(
        spool, count, database.sql("select key, publisher_index from items order by key"), ["i8", "i2"]
    )
    levels = reserve(spool, count, "u1")
    order = "order by place" if simulated and not timed else ""
    rows = database.sql(f"select item, key, publisher_index, added_ms from items {order}").to_arrow_reader(BATCH)
    entries = append_batches(spool, rows.schema, rows)
    listing = Listing(list(map(canonical, publishers)), keys, publisher_indexes, levels, entries, withdrawn_ms={})
    spool.flush()
    if simulated:
        _add_groups(listing, database, scenario, spool)
    elif first.is_orp:
        listing.withdrawn_ms = _withdrawals(first, mapped(spool, keys))
    picked_by_code = simulated or _sends_candidates(scenario)
    if picked_by_code and one_value(database, f"select bool_or(not {_IS_NUMBER.format('item')}) from items"):
        ordered = database.sql("select item from items order by key").to_arrow_reader(BATCH)
        listing.texts = append_texts(spool, count, (batch["item"] for batch in ordered))
    database.execute("drop table items; drop table publisher_indexes")
    return listing


def append_columns(spool: IO[bytes], count: int, rows: DuckDBPyRelation, dtypes: list[str]) -> list[Section]:
    """An array for each column of these `count` rows."""
    sections = [reserve(spool, count, dtype) for dtype in dtypes]
    written = 0
    for batch in rows.to_arrow_reader(BATCH):
        for section, column in zip(sections, batch.columns, strict=True):
            put(spool, section, written, np.array(column))
        written += len(batch)
    return sections


def _sends_candidates(scenario: Scenario) -> bool:
    placeholders = chain.from_iterable(target.placeholders() for target in scenario.targets)
    return any(each.name == "candidates" for each in placeholders)


def _create_items(logs: list[Log], publishers: list[str], simulated: bool) -> None:
    """Makes the table `items`, with a row for each, and the table `publisher_indexes`."""
    database = logs[0].database
    indexes = pa.table({"publisher": publishers, "publisher_index": np.arange(len(publishers))})
    database.from_arrow(indexes).create("publisher_indexes")
    rows = " union all ".join(_rows(log, logs[0], len(publishers)) for log in logs)
    key = key_in(database, "item")
    if not any("item" in log.text_ids for log in logs):
        key = f"coalesce(try_cast(item as bigint), {key})"
    popularity = ", count(*) as views, min(place) as place" if simulated else ""
    database.execute(f"""
        create table items as
        select item, {key} as key,
            if(min(publisher_index) = max(publisher_index), min(publisher_index), -1)::smallint as publisher_index,
            min(time_ms) as added_ms {popularity}
        from ({rows}) where item is not null group by item""")


def _rows(log: Log, first: Log, publishers: int) -> str:
    """A file with no publishers does not say who carries an item, unless there is only one."""
    source = log.table
    if publishers == 1:
        publisher_index = "0"
    elif publishers > 1 and log.has_publishers and first.has_publishers:
        publisher_index = "publisher_index"
        source += " join publisher_indexes using (publisher)"
    else:
        publisher_index = "null"
    return f"""
        select item, {publisher_index}::smallint as publisher_index, time_ms, {log.table}.rowid as place
        from {source}"""


def _withdrawals(log: Log, keys: np.ndarray) -> dict[int, list[int]]:
    turns: dict[int, list[int]] = {}
    query = f"""
        select {key_in(log.database, "item")}, time_ms from {log.table}
        where kind = {ITEM_UPDATE} and item is not null and body is not null
        qualify recommendable != lag(recommendable, 1, true) over (partition by item order by time_ms, rowid)
        order by time_ms"""
    for key, time_ms in log.database.sql(query).fetchall():
        turns.setdefault(int(np.searchsorted(keys, key)), []).append(time_ms)
    return turns


def _add_groups(listing: Listing, database: Database, scenario: Scenario, spool: IO[bytes]) -> None:
    """Adds what it takes to pick items by their popularity."""
    keys = mapped(spool, listing.keys)
    publisher_indexes = mapped(spool, listing.publisher_indexes)
    views = database.sql("select views::float as views from items order by key").fetchnumpy()["views"]
    if views.max() <= 1:  # the file does not tell what is popular
        views = np.exp(3 + np.random.default_rng([scenario.seed, 1]).standard_normal(len(keys), np.float32))
    levels = np.rint(np.log2(views) * LEVELS_IN_DOUBLING).clip(0, LEVELS - 1).astype(np.uint8)
    put(spool, listing.levels, 0, levels)
    coming = sorted(_coming(database, listing.publishers, scenario))
    coming_codes = np.searchsorted(keys, np.array([item.key for item in coming], np.int64))
    # The groups are numbered by publisher, from -1 on, and by level. Each item that is yet to come has a higher number.
    first_coming = (len(listing.publishers) + 1) * LEVELS
    group_of = (publisher_indexes.astype(np.int32) + 1) * LEVELS + levels
    group_of[coming_codes] = first_coming + np.arange(len(coming))
    sizes = np.bincount(group_of)
    sums = np.bincount(group_of, views)
    for group in np.flatnonzero(sizes[:first_coming]).tolist():
        listing.groups.append(ItemGroup(group // LEVELS - 1, group % LEVELS, int(sizes[group]), float(sums[group]), 0))
    for code, item in zip(coming_codes.tolist(), coming, strict=True):
        publisher_index = int(publisher_indexes[code])
        listing.groups.append(ItemGroup(publisher_index, int(levels[code]), 1, float(views[code]), item.out_ms))
    listing.grouped = append(spool, np.argsort(group_of, kind="stable").astype(np.int32))


class _ComingItem(NamedTuple):
    out_ms: int  # after the start of the run
    key: int


def _coming(database: Database, publishers: list[Id], scenario: Scenario) -> Iterator[_ComingItem]:
    """A publisher with a flow of its own brings out its latest items during the run."""
    run_ms = scenario.load.length * scenario.load.compression * 1000
    flows = {each.id: each.articles_per_day for each in scenario.world.publishers if each.articles_per_day}
    for publisher_index, name in enumerate(publishers):
        if name not in flows:
            continue
        gap_ms = DAY_MS / flows[name]
        own_items = f"items where publisher_index = {publisher_index}"
        items = one_value(database, f"select count(*) from {own_items}")
        count = min(int(run_ms / gap_ms), items // 2, _MOST_COMING // len(flows))
        latest = f"select key from {own_items} order by added_ms desc, place desc limit {count}"
        for turn, (key,) in enumerate(reversed(database.sql(latest).fetchall())):
            yield _ComingItem(max(round((turn + 0.5) * gap_ms), 1), key)


def list_users(log: Log, spool: IO[bytes]) -> IdSection:
    """The most active first."""
    log.tell(f"Listing the users of {log.path.name}")
    log.database.execute(f"""
        create table users as select "user" as id, count(*) as views, min(rowid) as place
        from {log.table} where id is not null group by id""")
    count, all_numbers = one_row(log.database, f"select count(*), bool_and({_IS_NUMBER.format('id')}) from users")
    if count > MAX_USERS:
        raise Refusal(f"{log.path} has more than {MAX_USERS:,} different users; give a sample of them")
    in_order = "from users order by views desc, place"
    if all_numbers:
        (numbers,) = append_columns(spool, count, log.database.sql(f"select id::bigint {in_order}"), ["i8"])
        return IdSection(numbers)
    batches = log.database.sql(f"select id {in_order}").to_arrow_reader(BATCH)
    return append_texts(spool, count, (batch["id"] for batch in batches))


def list_history(files: list[Log], spool: IO[bytes]) -> Section | None:
    """Who has seen what, by those of the files that have both users and items."""
    logs = [file for file in files if file.named >= {"user", "item"}]
    if not logs:
        return None
    logs[0].tell(f"Listing what the users of {logs[0].path.name} have seen")
    rows = " union all ".join(f'select "user", item, time_ms from {log.table}' for log in logs)
    pairs = logs[0].database.sql(f"""
        select "user", item, min(time_ms) as time_ms from ({rows})
        where "user" is not null and item is not null group by all""")
    return append_batches(spool, HISTORY, pairs.to_arrow_reader(BATCH), compress=True)
