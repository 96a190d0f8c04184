"""The time that a target takes to recover after a fault, or a rise in load."""

from itertools import pairwise

import numpy as np
from msgspec import Struct

from recstress.analyze.frames import Records

RISE = 1.5
_CALM_SECONDS, _CALM_REQUESTS = 1.0, 20


class Recovery(Struct, frozen=True):
    after: str  # a fault's name, or "rise"
    at_s: float
    seconds: float | None  # None: never


def rises(records: Records) -> list[float]:
    """The moments at which the planned rate steps up by half or more."""
    pairs = pairwise([] if records.scenario.load.gradual else records.timeline.pieces)
    return [after.start for before, after in pairs if after.rate >= RISE * before.rate and after.rate]


def recoveries(records: Records) -> list[Recovery]:
    """After each fault and each rise, the time until the error rate is within its gate for a second."""
    requests, scenario, timeline, target = records.requests, records.scenario, records.timeline, records.target
    events = [(moment, "rise") for moment in rises(records)]
    for fault in scenario.faults:
        events += [(end, fault.name) for _, end in fault.windows(timeline.length) if fault.hits(target)]
    due, failed = requests["due_s"].to_numpy(), requests["code"].to_numpy() != 0
    events = sorted(event for event in events if len(due) and event[0] < due[-1])
    if not events:
        return []
    starts, total = np.arange(len(due)), np.append(0, np.cumsum(failed))
    ends = np.minimum(np.maximum(np.searchsorted(due, due + _CALM_SECONDS), starts + _CALM_REQUESTS), len(due))
    within = total[ends] - total[:-1] <= scenario.gates.error_rate * (ends - starts)
    calm = np.flatnonzero(within & ~failed & (ends - starts >= _CALM_REQUESTS))
    found = []
    for moment, cause in events:
        first = np.searchsorted(due, moment)
        later = calm[np.searchsorted(calm, first) :][:1]
        if total[-1] == total[first] or first in later:
            seconds = 0.0
        else:
            seconds = float(due[later[0] - 1] - moment) if len(later) else None  # type: ignore[assignment]
        found.append(Recovery(cause, moment, seconds))
    return found
