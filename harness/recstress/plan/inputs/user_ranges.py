"""A log's users, set out by chance between 0 and 1, so that runs can each take a range of their own."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from recstress.errors import Refusal
from recstress.logs.events.log import Log
from recstress.plan.inputs.traffic_log import open_traffic
from recstress.plan.rows import Codes
from recstress.scenario.model import Scenario
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, REQUEST

LOTS = 1000
# An event with no user falls into a lot by itself. The hash's low bits already choose where witnesses are looked for.
_LOT = f"""(if("user" is null, hash(rowid), hash("user")) >> 32) % {LOTS}"""


class Census(NamedTuple):
    """By lot."""

    events: Codes  # that the run would send
    users: Codes
    has_other_users: bool  # in the files under [world], who can be witnesses


def census(scenario: Scenario) -> Census:
    events, users = np.zeros((2, LOTS), np.int64)
    with open_traffic(scenario) as log:
        sent = {*scenario.kinds_taken, REQUEST if log.kinds[REQUEST] else IMPRESSION} - {ITEM_UPDATE}
        query = f'select {_LOT}, count(*), count(distinct "user") from {log.table} where kind in {sorted(sent)}'
        for lot, its_events, its_users in log.database.sql(f"{query} group by all").fetchall():
            events[lot], users[lot] = its_events, its_users
        files = {"user": scenario.world.users, "item": scenario.world.catalogue}
        others = [
            Log(log.database, Path(name), scenario.reading, only=field)
            for field, name in files.items()
            if name and Path(name).resolve() != log.path.resolve()
        ]
        return Census(events, users, any("user" in file.named for file in others))


def keep_user_range(log: Log, scenario: Scenario) -> None:
    """Takes the other users' events out of the log. Item updates are everyone's."""
    if not scenario.user_range:
        return
    first, end = (round(share * LOTS) for share in scenario.user_range)
    log.database.execute(
        f"delete from {log.table} where kind != {ITEM_UPDATE} and {_LOT} not between {first} and {end - 1}"
    )
    (left,) = log.one(f"count(*) filter (kind != {ITEM_UPDATE})")
    if not left:
        raise Refusal(f"{scenario.name}: user_range: {log.path} has no user in that range; widen it")
