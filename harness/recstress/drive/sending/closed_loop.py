"""Messages outside the run. Each goes straight to its target, once an earlier one has made room."""

import math
from collections import Counter
from collections.abc import Callable

from recstress.drive.sending.outcomes import Outcomes
from recstress.drive.sending.routes import Routes
from recstress.plan.plan import Plan
from recstress.plan.rows import DUE, KIND, TARGET, Rows
from recstress.transport.clock import Clock
from recstress.transport.flight import Flight

_SWEEP = 0.02


class ClosedLoop:
    def __init__(
        self, plan: Plan, routes: Routes, clock: Clock, outcomes: Outcomes, stopping: Callable[[], bool]
    ) -> None:
        self._plan, self._routes, self._clock, self._outcomes, self._stopping = plan, routes, clock, outcomes, stopping
        self.sent = Counter[tuple[int, int]]()  # by target and kind

    def send(self, rows: Rows, at_once: int, patience: float, budget: float = math.inf) -> list[Flight]:
        """The messages that had an outcome, in the order of the rows. Each is given up on after `patience`.

        A row goes no sooner than its due time, which counts from now.
        A page gives an entry for each of its calls, and with `at_once` = 1 they all come before the next row's.
        With a budget it goes on until that is spent. Without one, it ends once nothing was answered for `patience`.
        """
        clock, outcomes, lanes = self._clock, self._outcomes, self._routes.all()
        pending, flights, before = self._plan.sendable(rows, outside=True)[::-1], list[Flight](), outcomes.finished
        now = start = answered = swept = clock.now()
        end, seen = now + budget, len(outcomes.waiting)
        for lane in lanes:  # so that a connection which has rested is used again, and shows that it can be
            lane.sweep(now - patience)
        due = outcomes.pages.due
        while now < end and not self._stopping():
            in_flight = len(flights) - (outcomes.finished - before)
            next_at = start + pending[-1][DUE] if pending else math.inf
            if (due or next_at <= now) and in_flight < at_once:
                if not due:
                    row = pending.pop()
                    due.extend([Flight(each, 0) for each in outcomes.pages.open(row, 0, outside=True)])
                flights.append(flight := due.popleft())
                self._start(flight)
            elif in_flight or pending:
                clock.await_event(min(swept + _SWEEP, end, next_at if in_flight < at_once else math.inf))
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
                for lane in lanes:
                    lane.sweep(now - patience)
        finished = [flight for flight in flights if flight.ended]
        if len(finished) < len(flights):
            for lane in lanes:
                lane.sweep(math.inf)
        due.clear()
        outcomes.take()
        return finished

    def _start(self, flight: Flight) -> None:
        row, skipped = flight.row, flight.reason != "ok"
        flight.request = b"" if skipped else self._routes.request(row, outside=True)
        flight.due = self._clock.now()
        if skipped:
            self._outcomes.add(flight, flight.due, flight.reason)
        else:
            self.sent[row[TARGET], row[KIND]] += 1
            self._routes.lanes[row[TARGET]][~0 if row[KIND] else 0].send(flight, flight.due)
