"""The time that a target takes to recover after a fault, or a rise in load."""

import numpy as np
from msgspec import Struct

from recstress.analyze.loading.frames import Records

_CALM_SECONDS, _CALM_REQUESTS = 1.0, 20


class Recovery(Struct, frozen=True):
    after: str  # a fault's name, or "rise"
    at_s: float
    seconds: float | None  # None: never


def rises(records: Records) -> list[float]:
    """The moments at which the planned rate steps up."""
    return [] if records.scenario.load.gradual else [piece.start for piece in records.timeline.rises()]


def recoveries(records: Records) -> list[Recovery]:
    """After each fault and each rise, the time until the error rate is within its gate and stays there.

    It must hold for a second, and also over all that follows until the next fault or rise begins.
    """
    scenario, length, risen = records.scenario, records.timeline.length, rises(records)
    windows = [
        (fault.name, *span) for fault in scenario.faults if fault.hits(records.target) for span in fault.windows(length)
    ]
    due, failed = records.requests["due_s"].to_numpy(), records.requests["code"].to_numpy() != 0
    events = [*((moment, "rise") for moment in risen), *((end, name) for name, _, end in windows)]
    events = sorted(event for event in events if len(due) and event[0] < due[-1])
    if not events:
        return []
    counts = records.requests["count"].to_numpy(np.int64)
    sent, total = np.append(0, np.cumsum(counts)), np.append(0, np.cumsum(counts * failed))
    enough = np.searchsorted(sent, sent[:-1] + _CALM_REQUESTS)
    onsets = np.array([*sorted([*risen, *(start for _, start, _ in windows)]), np.inf])
    a_second_on = np.minimum(np.maximum(np.searchsorted(due, due + _CALM_SECONDS), enough), len(due))
    next_onset = np.maximum(np.searchsorted(due, onsets)[np.searchsorted(onsets, due, side="right")], a_second_on)
    holds = [
        total[ends] - total[:-1] <= scenario.gates.error_rate * (sent[ends] - sent[:-1])
        for ends in (a_second_on, next_onset)
    ]
    calm = np.flatnonzero(holds[0] & holds[1] & ~failed & (enough <= len(due)))

    def seconds_after(moment: float) -> float | None:
        first = np.searchsorted(due, moment)
        later = calm[np.searchsorted(calm, first) :][:1]
        if total[-1] == total[first] or first in later:
            return 0.0
        return float(due[later[0] - 1] - moment) if len(later) else None

    return [Recovery(cause, moment, seconds_after(moment)) for moment, cause in events]
