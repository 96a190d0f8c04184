"""From the rows of a catalogue or a log to the items and users that the spool holds."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

import numpy as np
import pyarrow as pa
from duckdb import NotImplementedException
from duckdb.func import PythonUDFType

from recstress.errors import Refusal
from recstress.ids import Id, canonical
from recstress.logs.events.event import DAY_MS, HISTORY
from recstress.logs.events.log import Log
from recstress.logs.files.database import BATCH, Database
from recstress.plan.catalogue.keys import hashes
from recstress.plan.catalogue.own_items import LEVELS_IN_DOUBLING, Listing
from recstress.plan.inputs.spool import IdSection, Section, append, append_batches, mapped, put, reserve
from recstress.scenario.model import Scenario
from recstress.scenario.world import MAX_PUBLISHERS
from recstress.taxonomy import ITEM_UPDATE

MAX_ITEMS = 20_000_000
MAX_USERS = 200_000_000
_MOST_IN_LOG = 30_000  # publishers
_MOST_COMING = 20_000  # items of all publishers that come out during a run
# A cast that fails is slow, so what cannot be a number is not tried.
_IS_NUMBER = "if({0} < ':' and strlen({0}) <= 20, coalesce(try_cast({0} as bigint)::varchar = {0}, false), false)"


def _hashed(texts: pa.ChunkedArray) -> pa.Array:
    column = texts.combine_chunks().cast(pa.string())
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    return pa.array(hashes(np.frombuffer(data, np.uint8)[ends[0] : ends[-1]], np.diff(ends)))


def key_in(database: Database, column: str) -> str:
    """`keys.keys_of` in SQL."""
    with suppress(NotImplementedException):  # if it is there already
        database.create_function("hashed", _hashed, ["varchar"], "bigint", type=PythonUDFType.ARROW)
    return f"if({_IS_NUMBER.format(column)}, try_cast({column} as bigint), hashed({column}))"


def publishers_of(logs: list[Log], most: int) -> list[str]:
    """In the order of their first rows."""
    if not logs[0].has_publishers:
        return [logs[0].one("any_value(publisher)")[0]]
    found: dict[str, None] = {}
    for log in (log for log in logs if log.has_publishers):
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
    database, simulated = logs[0].database, logs[0].only is not None
    logs[-1].tell(f"Listing the items of {logs[-1].path.name}")
    publishers = publishers_of(logs, MAX_PUBLISHERS if simulated else _MOST_IN_LOG)
    database.from_arrow(pa.table({"publisher": publishers, "publisher_index": np.arange(len(publishers))})).create(
        "publisher_indexes"
    )
    rows = " union all ".join(_rows(log, logs[0], len(publishers)) for log in logs)
    key = key_in(database, "item")
    key = key if any("item" in log.text_ids for log in logs) else f"coalesce(try_cast(item as bigint), {key})"
    database.execute(f"""
        create table items as
        select item, {key} as key,
            if(min(publisher_index) = max(publisher_index), min(publisher_index), -1)::smallint as publisher_index,
            min(time_ms) as added_ms {", count(*) as views, min(place) as place" * simulated}
        from ({rows}) where item is not null group by item""")
    count, timed = database.sql("select count(*), count(added_ms) > 0 from items").fetchall()[0]
    if count > MAX_ITEMS:
        raise Refusal(f"{logs[-1].path} has more than {MAX_ITEMS:,} different items; give a sample of them")
    keys, publisher_indexes, levels = (reserve(spool, count, dtype) for dtype in ("i8", "i2", "u1"))
    first = 0
    for batch in database.sql("select key, publisher_index from items order by key").to_arrow_reader(BATCH):
        put(spool, keys, first, np.array(batch["key"]))
        put(spool, publisher_indexes, first, np.array(batch["publisher_index"]))
        first += len(batch)
    order = "order by place" if simulated and not timed else ""
    entries = database.sql(f"select item, key, publisher_index, added_ms from items {order}").to_arrow_reader(BATCH)
    names = list(map(canonical, publishers))
    listing = Listing(names, keys, publisher_indexes, levels, append_batches(spool, entries.schema, entries), {})
    spool.flush()
    if simulated:
        _group(listing, logs[0], scenario, spool)
    elif logs[0].is_orp:
        listing.withdrawn_ms = _withdrawals(logs[0], mapped(spool, keys))
    picked = simulated or any(
        each.name == "candidates" for target in scenario.targets for each in target.placeholders()
    )
    if picked and database.sql(f"select bool_or(not {_IS_NUMBER.format('item')}) from items").fetchall()[0][0]:
        ordered = database.sql("select item from items order by key").to_arrow_reader(BATCH)
        listing.texts = write_texts(spool, count, (batch["item"] for batch in ordered))
    database.execute("drop table items; drop table publisher_indexes")
    return listing


def _rows(log: Log, first: Log, publishers: int) -> str:
    """A file with no publishers does not say who carries an item, unless there is only one."""
    joined = publishers > 1 and log.has_publishers and first.has_publishers
    publisher_index = "publisher_index" if joined else "0" if publishers == 1 else "null"
    source = f"{log.table} join publisher_indexes using (publisher)" if joined else log.table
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


def _group(listing: Listing, log: Log, scenario: Scenario, spool: IO[bytes]) -> None:
    """Adds what it takes to pick items by their popularity."""
    keys, publisher_indexes = mapped(spool, listing.keys), mapped(spool, listing.publisher_indexes)
    views = log.database.sql("select views::float as views from items order by key").fetchnumpy()["views"]
    if views.max() <= 1:
        views = np.exp(3 + np.random.default_rng([scenario.seed, 1]).standard_normal(len(keys), np.float32))
    levels = np.rint(np.log2(views) * LEVELS_IN_DOUBLING).clip(0, 255).astype(np.uint8)
    put(spool, listing.levels, 0, levels)
    coming = sorted(_coming(log, listing.publishers, scenario))
    codes = np.searchsorted(keys, np.array([key for _, key in coming], np.int64))
    later = (len(listing.publishers) + 1) * 256
    group = (publisher_indexes.astype(np.int32) + 1) * 256 + levels
    group[codes] = later + np.arange(len(codes))
    sizes, sums = np.bincount(group), np.bincount(group, views)
    listing.groups = [
        (each // 256 - 1, each % 256, int(sizes[each]), float(sums[each]), 0)
        for each in np.flatnonzero(sizes[:later]).tolist()
    ] + [
        (int(publisher_indexes[code]), int(levels[code]), 1, float(views[code]), out_ms)
        for code, (out_ms, _) in zip(codes.tolist(), coming, strict=True)
    ]
    listing.grouped = append(spool, np.argsort(group, kind="stable").astype(np.int32))


def _coming(log: Log, publishers: list[Id], scenario: Scenario) -> Iterator[tuple[int, int]]:
    """A publisher with a flow of its own brings out its latest items during the run: when, and their keys."""
    run_ms = scenario.load.length * scenario.load.compression * 1000
    flows = {each.id: each.articles_per_day for each in scenario.world.publishers if each.articles_per_day}
    for publisher_index, name in enumerate(publishers):
        if name not in flows:
            continue
        gap_ms = DAY_MS / flows[name]
        own_items = f"items where publisher_index = {publisher_index}"
        (items,) = log.database.sql(f"select count(*) from {own_items}").fetchall()[0]
        count = min(int(run_ms / gap_ms), items // 2, _MOST_COMING // len(flows))
        latest = f"select key from {own_items} order by added_ms desc, place desc limit {count}"
        for turn, (key,) in enumerate(reversed(log.database.sql(latest).fetchall())):
            yield max(round((turn + 0.5) * gap_ms), 1), key


def list_users(log: Log, spool: IO[bytes]) -> IdSection:
    """The most active first."""
    log.tell(f"Listing the users of {log.path.name}")
    log.database.execute(f"""
        create table users as select "user" as id, count(*) as views, min(rowid) as place
        from {log.table} where id is not null group by id""")
    count, numbers = log.database.sql(f"select count(*), bool_and({_IS_NUMBER.format('id')}) from users").fetchall()[0]
    if count > MAX_USERS:
        raise Refusal(f"{log.path} has more than {MAX_USERS:,} different users; give a sample of them")
    ordered = log.database.sql(f"select id{'::bigint' * numbers} from users order by views desc, place")
    ids = (batch[0] for batch in ordered.to_arrow_reader(BATCH))
    if not numbers:
        return write_texts(spool, count, ids)
    section, first = reserve(spool, count, "i8"), 0
    for column in ids:
        put(spool, section, first, np.array(column))
        first += len(column)
    return IdSection(section)


def list_history(files: list[Log], spool: IO[bytes]) -> Section | None:
    """Who has seen what, by those of the files that have both users and items."""
    if not (logs := [file for file in files if file.named >= {"user", "item"}]):
        return None
    logs[0].tell(f"Listing what the users of {logs[0].path.name} have seen")
    rows = " union all ".join(f'select "user", item, time_ms from {log.table}' for log in logs)
    pairs = logs[0].database.sql(f"""
        select "user", item, min(time_ms) as time_ms from ({rows})
        where "user" is not null and item is not null group by all""")
    return append_batches(spool, HISTORY, pairs.to_arrow_reader(BATCH), compress=True)


def write_texts(spool: IO[bytes], count: int, columns: Iterable[pa.Array]) -> IdSection:
    starts, first, size = reserve(spool, count + 1, "i8"), 0, 0
    text = spool.seek(0, os.SEEK_END)
    for column in columns:
        _, offsets, data = column.buffers()
        ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset).astype(np.int64)
        put(spool, starts, first, ends - ends[0] + size)
        spool.seek(text + size)
        spool.write(data[ends[0] : ends[-1]])
        first, size = first + len(column), size + int(ends[-1] - ends[0])
    return IdSection(starts, Section(text, size))
