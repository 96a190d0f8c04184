"""The file that a scenario's traffic comes from, whether it holds events or recorded requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recstress.logs.events.log import Log, Tell, silently
from recstress.logs.files.database import open_database
from recstress.logs.requests.log import RequestLog
from recstress.scenario.model import Scenario
from recstress.scenario.recorded import takers


@contextmanager
def open_traffic(scenario: Scenario, tell: Tell = silently) -> Iterator[Log]:
    assert scenario.load.log
    path = Path(scenario.load.log)
    with open_database() as database:
        if scenario.load.requests:
            yield RequestLog(database, path, scenario.reading, takers(scenario.targets), tell)
        else:
            yield Log(database, path, scenario.reading, tell)
