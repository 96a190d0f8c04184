"""What a reply sets off. A new kind of follow-up is a function here, and a line in FOLLOW_UPS."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recstress.ids import Id
from recstress.plan.content.contents import Contents
from recstress.plan.content.fields import Content
from recstress.plan.rows import CONTENT, ITEM, NUMBERS, PUBLISHER, TARGET, USER, Rows, blank
from recstress.records.record import REASON_CODES
from recstress.scenario.model import Scenario
from recstress.taxonomy import CLICK, ERROR_NOTICE, REQUEST
from recstress.transport.flight import Flight


class Finished(NamedTuple):
    """A batch of finished messages."""

    flights: list[Flight]
    numbers: Rows
    outcomes: Rows
    clicked: dict[int, Id]  # by place in the batch


def _error_notices(batch: Finished, scenario: Scenario, _: Contents) -> dict[int, Content]:
    out = batch.outcomes
    codes = REASON_CODES[out["reason"]]
    # The target is not told of a 408 that may be the generator's own, or falling behind would double the load.
    withheld = out["disturbed"] & (codes == 408)
    failed = np.flatnonzero((out["kind"] == REQUEST) & (codes > 0) & ~withheld & scenario.error_notices)
    return {place: {"error_code": code} for place, code in zip(failed.tolist(), codes[failed].tolist(), strict=True)}


def _clicks(batch: Finished, _: Scenario, contents: Contents) -> dict[int, Content]:
    found = {}
    for place, item in batch.clicked.items():
        flight = batch.flights[place]
        found[place] = contents.of_click(flight.row[CONTENT], item, flight.row[TARGET], flight.kept)
    return found


# For each kind of message: the places of the requests that set one off, each with its content.
FOLLOW_UPS: dict[int, Callable[[Finished, Scenario, Contents], dict[int, Content]]] = {
    ERROR_NOTICE: _error_notices,
    CLICK: _clicks,
}


def follow_ups(batch: Finished, scenario: Scenario, contents: Contents) -> Rows:
    """They have no due time yet."""
    found = []
    for kind, find in FOLLOW_UPS.items():
        for place, content in find(batch, scenario, contents).items():
            if scenario.targets[batch.flights[place].row[TARGET]].takes(kind):
                found.append((place, kind, content))
    rows = blank(len(found))
    if not found:
        return rows
    places, kinds, their_contents = zip(*found, strict=True)
    rows[list(NUMBERS.names or ())] = batch.numbers.take(places)
    for key, field in (("publisher", PUBLISHER), ("user", USER), ("item", ITEM)):
        rows[key] = np.array([batch.flights[place].row[field] for place in places], object)
    rows["kind"] = kinds
    rows["seq"] = ~rows["seq"]
    rows["content"] = np.array(their_contents, object)
    return rows
