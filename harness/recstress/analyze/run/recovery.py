"""The time that a target takes to recover after a fault, or a rise in load."""

import numpy as np
from msgspec import Struct

from recstress.analyze.lists.after_faults import Event, Troubles
from recstress.analyze.loading.frames import Records
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.statistics.tails import Marked

RISE = "rise"
# A target has recovered once its error rate is within the gate for so long, and over so many requests.
_HOLDS_S = 1.0
_HOLDS_REQUESTS = 20


class Recovery(Struct, frozen=True):
    after: str  # a fault's name, or "rise"
    at_s: float
    seconds: float | None  # the longer of the next two; None: never
    errors_s: float | None  # None: never
    lists_s: float | None  # for which the lists were seen to stay degraded; None if they were not judged
    stuck: bool  # the lists never came back
    at_least: bool  # they were still degraded when the load ended or the next trouble began
    hits_lost: float | None = None  # to those lists, as a share of the run's hits
    hits_lost_interval: Interval = None


def rises(records: Records) -> list[float]:
    """The moments at which the planned rate steps up."""
    return Troubles(records.folder, records.target).rises


class Recoveries:
    """After each fault and each rise, the time until the errors and the lists are within their gates.

    The error rate must hold for a second, and also over all that follows until the next fault or rise begins.
    """

    def __init__(self, records: Records, troubles: Troubles, marked: list[Marked], lists_are_judged: bool) -> None:
        """`marked` has each way in which a list is known to be a fallback."""
        self._troubles = troubles
        self._marked = marked
        self._lists_are_judged = lists_are_judged
        self._mended = records.evidence.witnesses.mended if records.has_lists else None
        self._errors = _Errors(records, troubles.onsets)

    def after(self, event: Event) -> Recovery:
        errors_s = self._errors.seconds_to_recover(event.at_s)
        tail = self._troubles.tail(event, self._marked)
        stuck = not tail.ended and self._never_ended(event)
        return Recovery(
            after=event.fault or RISE,
            at_s=event.at_s,
            seconds=None if stuck or errors_s is None else max(errors_s, tail.seconds),
            errors_s=errors_s,
            lists_s=tail.seconds if self._lists_are_judged or tail.seconds else None,
            stuck=stuck,
            at_least=not tail.ended and not stuck,
        )

    def _never_ended(self, event: Event) -> bool:
        """Of lists that were degraded for as long as they were watched. Only the calm answers can clear them."""
        watch = self._troubles.watch(event)
        if watch.end < self._troubles.length:
            return False
        if self._mended is None:
            return watch.end - watch.start >= _HOLDS_S
        return not self._mended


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
