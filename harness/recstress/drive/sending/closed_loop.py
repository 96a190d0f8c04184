"""Messages outside the run. Each goes straight to its target, once an earlier one has made room."""

import math
from collections import Counter
from collections.abc import Callable

from recstress.drive.sending.outcomes import Outcomes
from recstress.drive.sending.routes import Routes
from recstress.plan.plan import Plan
from recstress.plan.rows import DUE, KIND, TARGET, Rows
from recstress.taxonomy import REQUEST
from recstress.transport.clock import Clock
from recstress.transport.flight import Flight

_SWEEP = 0.02


class ClosedLoop:
    def __init__(
        self, plan: Plan, routes: Routes, clock: Clock, outcomes: Outcomes, stopping: Callable[[], bool]
    ) -> None:
        self._plan = plan
        self._routes = routes
        self._clock = clock
        self._outcomes = outcomes
        self._stopping = stopping
        self.sent = Counter[tuple[int, int]]()  # by target and kind

    def send(self, rows: Rows, at_once: int, patience: float, budget: float = math.inf) -> list[Flight]:
        """The messages that had an outcome, in the order of the rows. Each is given up on after `patience`.

        A row goes no sooner than its due time, which counts from now.
        A page gives an entry for each of its calls, and with `at_once` = 1 they all come before the next row's.
        With a budget it goes on until that is spent. Without one, it ends once nothing was answered for `patience`.
        """
        clock = self._clock
        outcomes = self._outcomes
        pending = self._plan.sendable(rows, outside=True)[::-1]
        calls = outcomes.pages.due
        flights: list[Flight] = []
        finished_before = outcomes.finished
        seen = len(outcomes.waiting)
        now = start = answered = swept = clock.now()
        end = start + budget
        self._sweep(now - patience)  # so that a connection which has rested is used again, and shows that it can be
        while now < end and not self._stopping():
            in_flight = len(flights) - (outcomes.finished - finished_before)
            has_room = in_flight < at_once
            next_at = start + pending[-1][DUE] if pending else math.inf
            if has_room and (calls or next_at <= now):
                if not calls:
                    opened = outcomes.pages.open(pending.pop(), 0, outside=True)
                    calls.extend([Flight(row, 0) for row in opened])
                flight = calls.popleft()
                flights.append(flight)
                self._start(flight)
            elif in_flight or pending:
                clock.await_event(min(swept + _SWEEP, end, next_at if has_room else math.inf))
            else:
                break
            now = clock.now()
            if any(flight.ended - flight.due < patience for flight in outcomes.waiting[seen:]):
                answered = now
            seen = len(outcomes.waiting)
            if budget == math.inf and now - answered > patience:
                pending.clear()
            if now >= swept + _SWEEP:
                swept = now
                self._sweep(now - patience)
        finished = [flight for flight in flights if flight.ended]
        if len(finished) < len(flights):
            self._sweep(math.inf)
        calls.clear()
        outcomes.take()
        return finished

    def _sweep(self, due_before: float) -> None:
        for lane in self._routes.all():
            lane.sweep(due_before)

    def _start(self, flight: Flight) -> None:
        row = flight.row
        if not self._outcomes.pages.replies.complete(row):
            flight.reason = "no_value"
        skipped = flight.reason != "ok"
        flight.request = b"" if skipped else self._routes.request(row, outside=True)
        flight.due = self._clock.now()
        if skipped:
            self._outcomes.add(flight, flight.due, flight.reason)
        else:
            self.sent[row[TARGET], row[KIND]] += 1
            unfaulted = 0 if row[KIND] == REQUEST else ~0  # the key of a notification's lane is the inverted mask
            self._routes.lanes[row[TARGET]][unfaulted].send(flight, flight.due)
