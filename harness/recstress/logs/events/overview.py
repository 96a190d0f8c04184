"""What a log holds, in figures."""

import msgspec

from recstress.logs.events.event import ID_FIELDS
from recstress.logs.events.log import Log
from recstress.logs.files.database import one_value
from recstress.logs.values.event_kinds import NAMES


class Overview(msgspec.Struct):
    events: int
    span_s: float
    users: int
    items: int
    kinds: dict[str, int]
    damaged: int


def overview(log: Log) -> Overview:
    first, last = log.span
    span_s = (last - first) / 1000
    return Overview(
        events=log.damage.read,
        span_s=int(span_s) if span_s % 1 == 0 else span_s,
        users=distinct(log, "user"),
        items=distinct(log, "item"),
        kinds={name: log.kinds[kind] for kind, name in NAMES.items() if log.kinds.get(kind)},
        damaged=log.damage.count,
    )


def distinct(log: Log, field: str) -> int:
    log.tell(f"Counting the {field}s of {log.path.name}")
    return int(one_value(log.database, f'select count(id) from (select distinct "{field}" as id from {log.table})'))


def lookalikes(log: Log) -> list[str]:
    """A note for each field with two ids that may be one, typed in two ways."""
    notes = []
    for field in ID_FIELDS:
        if field not in log.text_ids:
            continue
        query = f"""
            select min(id), max(id) from (select distinct "{field}" as id from {log.table})
            group by lower(rtrim(id, '.')) having count(*) > 1 order by all limit 1"""
        for one, other in log.database.sql(query).fetchall():
            notes.append(
                f"The {field}s {one} and {other} differ only in letter case or a final point, and count as two."
            )
    return notes
