"""What a log holds, in figures."""

import msgspec

from recstress.logs.events.log import ID_FIELDS, Log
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
    kinds = {name: log.kinds[kind] for kind, name in NAMES.items() if log.kinds.get(kind)}
    users, items = (distinct(log, field) for field in ("user", "item"))
    return Overview(log.damage.read, int(span_s) if span_s % 1 == 0 else span_s, users, items, kinds, log.damage.count)


def distinct(log: Log, field: str) -> int:
    log.tell(f"Counting the {field}s of {log.path.name}")
    return int(
        log.database.sql(f'select count(id) from (select distinct "{field}" as id from {log.table})').fetchall()[0][0]
    )


def lookalikes(log: Log) -> list[str]:
    """A note for each field with two ids that may be one, typed in two ways."""
    notes = []
    for field in (field for field in ID_FIELDS if field in log.text_ids):
        query = f"""
            select min(id), max(id) from (select distinct "{field}" as id from {log.table})
            group by lower(rtrim(id, '.')) having count(*) > 1 order by all limit 1"""
        for one, other in log.database.sql(query).fetchall():
            notes.append(
                f"The {field}s {one} and {other} differ only in letter case or a final point, and count as two."
            )
    return notes
