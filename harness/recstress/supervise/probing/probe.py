"""Asking a target outside the load, and asking again until it answers as it should."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Protocol, Self

from recstress.drive.cluster.orders import Answer, Answers, Ask, Outside, Stop
from recstress.drive.cluster.packed_rows import PackedRows
from recstress.interruptions import Interruptions
from recstress.plan.rows import Rows
from recstress.records.record import Sample
from recstress.supervise.workers import FIRST, Workers

_PAUSE = 0.1
_MOST_AT_ONCE = 200  # for each target


class Clock(Protocol):
    def monotonic(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


@dataclass(frozen=True)
class Probe:
    """The first worker sends its messages, so that they go as the load's do, but with no fault and no record.

    It can ask a group that is prepared, before the load starts or once every worker is done.
    """

    workers: Workers
    interruptions: Interruptions
    sent: Outside = field(default_factory=dict)
    watch: Callable[[], None] = lambda: None
    clock: Clock = time

    def watched_by(self, watch: Callable[[], None]) -> Self:
        """The same probe, which calls `watch` again and again while it waits. That ends the wait by raising."""
        return replace(self, watch=watch)

    @property
    def cut_short(self) -> bool:
        """Then the lack of an answer says nothing about the target."""
        return bool(self.interruptions.count or self.workers.lost or self.workers.failed)

    def tries(self, within_s: float, pauses: Iterable[float] = repeat(_PAUSE)) -> Iterator[float]:
        """For a loop that is left once its condition holds. Gives the seconds that remain at each try.

        The first is at once. There are no more when the time or the pauses run out, or the run is cut short.
        """
        limit = self.clock.monotonic() + within_s
        yield within_s
        for pause in pauses:
            self.watch()
            if self.cut_short or self.clock.monotonic() >= limit:
                return
            self.clock.sleep(pause)
            left = limit - self.clock.monotonic()
            if left <= 0:
                return
            yield left

    def ask(self, rows: Rows, budget_s: float) -> tuple[list[list[Answer]], Rows]:
        """Sends each row at its due time, which counts from now.

        Gives the answers to each row's calls, and the rows with the cookies that they had. A row has no answer if the
        budget ran out or the run was cut short.
        """
        targets = max(len(set(rows["target"].tolist())), 1)
        found = self._send(Ask(PackedRows.of(rows), budget_s, _MOST_AT_ONCE * targets))
        if found is None:
            return [[] for _ in rows], rows
        return found.answers, found.rows.unpack()

    def ask_in_turn(self, rows: Rows) -> list[Answer]:
        """Sends one call at a time, and no more of the rows once a call has been given up on."""
        found = self._send(Ask(PackedRows.of(rows), math.inf, at_once=1))
        if found is None:
            return []
        return [answer for answers in found.answers for answer in answers]

    def exchanges(self, rows: Rows) -> list[Sample]:
        """Like `ask_in_turn`, but gives each request and reply in full. For a group that is prepared for a check."""
        found = self._send(Ask(PackedRows.of(rows), math.inf, at_once=1))
        return found.samples if found else []

    def _send(self, order: Ask) -> Answers | None:
        self.watch()
        if self.cut_short:
            return None
        self.workers.send(FIRST, order)
        stopping = False
        for heard in self.workers.turns({FIRST}):
            self.watch()
            if heard and isinstance(heard.report, Answers):
                self.sent.update(heard.report.outside)
                return heard.report
            if self.interruptions.count and not stopping:
                stopping = True
                self.workers.send(FIRST, Stop())
        return None
