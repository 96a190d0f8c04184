"""What `{event.COLUMN}` needs beside each event's own cells: the columns' types, and values for the witnesses."""

from collections.abc import Sequence

import pyarrow as pa

from recstress.errors import Refusal
from recstress.logs.events.log import Log
from recstress.logs.files.database import one_value
from recstress.plan.content.event_columns import EventColumns
from recstress.plan.inputs.cells import EMPTY_WORDS, IS_JSON
from recstress.plan.witnesses.visits import Witnesses
from recstress.taxonomy import REQUEST

_SAMPLES = 200


def event_columns(names: Sequence[str], log: Log | None, witnesses: Witnesses | None) -> EventColumns:
    if not log:
        raise Refusal(f"{{{names[0]}}} needs a log with that column; set log under [load]")
    database = log.database
    quoted = [f'"{name}"' for name in names]
    samples = database.sql(f"""
        select {", ".join(quoted)} from {log.table}
        where kind = {REQUEST} or {not log.kinds[REQUEST]} order by hash(rowid) limit {_SAMPLES}""").fetchall()

    users = [str(visit.user) for visit in witnesses.visits if visit.user is not None] if witnesses else []
    database.register("visitors", pa.table({"user": pa.array(users, pa.string())}))
    latest = ", ".join(f"arg_max({column}, time_ms)" for column in quoted)
    own = database.sql(f'select "user", {latest} from {log.table} semi join visitors using ("user") group by "user"')
    return EventColumns(
        typed={name for name in names if _is_typed(name, log)},
        of_witnesses={user: dict(zip(names, cells, strict=True)) for user, *cells in own.fetchall()},
        samples=[dict(zip(names, cells, strict=True)) for cells in samples] or [dict.fromkeys(names)],
    )


def _is_typed(name: str, log: Log) -> bool:
    values = f'(select "{name}" as value from {log.table}) where lower(value) not in ({EMPTY_WORDS})'
    return bool(one_value(log.database, f"select bool_and({IS_JSON}) from {values}"))
