"""The time that a target takes to recover after a fault, or a rise in load."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from recstress.analyze.loading.frames import Records

# A target has recovered once its error rate is within the gate for so long, and over so many requests.
_HOLDS_S = 1.0
_HOLDS_REQUESTS = 20


class Recovery(Struct, frozen=True):
    after: str  # a fault's name, or "rise"
    at_s: float
    seconds: float | None  # None: never


class _Event(NamedTuple):
    at_s: float
    name: str


def rises(records: Records) -> list[float]:
    """The moments at which the planned rate steps up."""
    return [] if records.scenario.load.gradual else [piece.start for piece in records.timeline.rises()]


def recoveries(records: Records) -> list[Recovery]:
    """After each fault and each rise, the time until the error rate is within its gate and stays there.

    It must hold for a second, and also over all that follows until the next fault or rise begins.
    """
    onsets = rises(records)
    events = [_Event(moment, "rise") for moment in onsets]
    for fault in records.scenario.faults:
        if fault.hits(records.target):
            for start, end in fault.windows(records.timeline.length):
                onsets.append(start)
                events.append(_Event(end, fault.name))
    last_due = records.requests["due_s"].to_numpy().max(initial=-np.inf)
    events = sorted(event for event in events if event.at_s < last_due)
    if not events:
        return []
    errors = _Errors(records, onsets)
    return [Recovery(event.name, event.at_s, errors.seconds_to_recover(event.at_s)) for event in events]


class _Errors:
    """A run's errors over time. `onsets` are the moments at which a fault or a rise begins."""

    def __init__(self, records: Records, onsets: list[float]) -> None:
        requests = records.requests
        self._due = due = requests["due_s"].to_numpy()
        self._limit = records.scenario.gates.error_rate
        failed = requests["code"].to_numpy() != 0
        counts = requests["count"].to_numpy(np.int64)
        # Before each row, and at the end.
        self._sent = np.append(0, np.cumsum(counts))
        self._failed = np.append(0, np.cumsum(counts * failed))

        # For each row, the rows at which the spans that begin with it end.
        enough_requests = np.searchsorted(self._sent, self._sent[:-1] + _HOLDS_REQUESTS)
        a_second_on = np.searchsorted(due, due + _HOLDS_S)
        short_end = np.minimum(np.maximum(a_second_on, enough_requests), len(due))
        moments = np.array([*sorted(onsets), np.inf])
        next_onset = np.searchsorted(due, moments)[np.searchsorted(moments, due, side="right")]
        long_end = np.maximum(next_onset, short_end)

        holds = self._within_the_gate(short_end) & self._within_the_gate(long_end)
        self._recovered_rows = np.flatnonzero(holds & ~failed & (enough_requests <= len(due)))

    def _within_the_gate(self, ends: np.ndarray) -> np.ndarray:
        """From each row to its end."""
        failed = self._failed[ends] - self._failed[:-1]
        sent = self._sent[ends] - self._sent[:-1]
        return np.asarray(failed <= self._limit * sent)

    def seconds_to_recover(self, moment: float) -> float | None:
        first = np.searchsorted(self._due, moment)
        if self._failed[first] == self._failed[-1]:  # nothing fails from then on
            return 0.0
        place = np.searchsorted(self._recovered_rows, first)
        if place == len(self._recovered_rows):
            return None
        recovered = self._recovered_rows[place]
        if recovered == first:
            return 0.0
        return float(self._due[recovered - 1] - moment)
