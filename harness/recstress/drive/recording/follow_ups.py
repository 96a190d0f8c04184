"""What a reply sets off. A new kind of follow-up is a function here, and a line in FOLLOW_UPS."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recstress.ids import Id
from recstress.plan.content.contents import Contents
from recstress.plan.rows import DETAIL, ITEM, NUMBERS, PUBLISHER, TARGET, USER, Rows, blank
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


def _error_notices(batch: Finished, scenario: Scenario) -> dict[int, int]:
    out = batch.outcomes
    codes = REASON_CODES[out["reason"]]
    # The target is not told of a 408 that may be the generator's own, or falling behind would double the load.
    withheld = out["disturbed"] & (codes == 408)
    failed = np.flatnonzero((out["kind"] == REQUEST) & (codes > 0) & ~withheld & scenario.error_notices)
    return dict(zip(failed.tolist(), codes[failed].tolist(), strict=True))


def _clicks(batch: Finished, _: Scenario) -> dict[int, Id]:
    return batch.clicked


# For each kind of message: the places of the requests that set one off, each with its detail.
FOLLOW_UPS: dict[int, Callable[[Finished, Scenario], dict[int, int] | dict[int, Id]]] = {
    ERROR_NOTICE: _error_notices,
    CLICK: _clicks,
}


def follow_ups(batch: Finished, scenario: Scenario, contents: Contents) -> Rows:
    """They have no due time yet."""
    found = [
        (place, kind, detail)
        for kind, find in FOLLOW_UPS.items()
        for place, detail in find(batch, scenario).items()
        if scenario.targets[batch.flights[place].row[TARGET]].takes(kind)
    ]
    rows = blank(len(found))
    if found:
        places, kinds, details = zip(*found, strict=True)
        rows[list(NUMBERS.names or ())] = batch.numbers.take(places)
        for key, field in (("publisher", PUBLISHER), ("user", USER), ("item", ITEM)):
            rows[key] = np.array([batch.flights[place].row[field] for place in places], object)
        rows["kind"], rows["seq"], rows["detail"] = kinds, ~rows["seq"], np.array(details, object)
        for at, row in enumerate(batch.flights[place].row for place in places):
            if row[TARGET] in contents.needs:  # then it is a click
                rows["detail"][at] = contents.of_click(row[DETAIL], details[at], row[TARGET])
    return rows
