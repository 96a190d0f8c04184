"""The open loop: each message goes when it is due, whatever became of the earlier ones. On the hot path."""

from collections import deque
from collections.abc import Callable, Iterator
from operator import itemgetter

from recstress.drive.recording.recorder import Recorder
from recstress.drive.sending.outcomes import Outcomes, has_chained_calls
from recstress.drive.sending.routes import Routes
from recstress.plan.plan import Plan
from recstress.plan.rows import DUE, EFFECTS, KIND, TARGET, TRACE, Row, Rows
from recstress.records.record import Batch
from recstress.transport.clock import Clock
from recstress.transport.flight import Flight

_BURST = 48  # messages sent before replies get their turn
_ENCODED_AT_ONCE = _READ_AT_ONCE = 128
_NAP = 0.003  # the longest sleep, and so the longest pause that can go unnoticed
_SWEEP = 0.02
# A small batch is a short pause; a large one costs less for each message. At high rates its seconds bound the pause.
_FLUSH_SECONDS, _LEAST_FLUSH_SECONDS = 0.05, 0.016
_FLUSH_ROWS, _FLUSH_ROWS_IF_BEHIND = 160, 1000


class Pacer:
    def __init__(self, plan: Plan, routes: Routes, clock: Clock, outcomes: Outcomes, recorder: Recorder) -> None:
        self._plan, self._routes, self._clock, self._outcomes, self._recorder = plan, routes, clock, outcomes, recorder
        self._lanes = routes.all()
        self._now = clock.now
        self.stopping = False
        self._started = 0
        self._follow_ups: deque[Row] = deque()
        self._calls = outcomes.pages.due

    @property
    def _in_flight(self) -> int:
        return self._started - self._outcomes.finished

    @property
    def _encodes_late(self) -> bool:
        """Whether a message cannot be encoded until it goes."""
        return bool(self._routes.hooks or self._outcomes.pages.replies.targets)

    def run(self, chunks: Iterator[Rows], origin: float, report: Callable[[Batch], None]) -> None:
        # What the loop uses for each message is in locals, which are quicker than attributes.
        clock = self._clock
        outcomes = self._outcomes
        lanes = self._routes.lanes
        encodes_late = self._encodes_late
        checks_lists = bool(outcomes.check)
        give_up = self._plan.scenario.give_up
        network_effects = self._plan.routing.network
        hiccup = clock.hiccup
        events = deque(sorted(self._routes.events, key=itemgetter(0)))
        closing = origin + self._plan.timeline.length + give_up
        self._started = outcomes.finished  # messages outside the run have finished too
        coming = self._encoded(chunks, origin)
        flights: deque[Flight] = deque()
        more = True  # the plan has rows that are not yet among `flights`
        disturbed_until = sweep_at = flushed_at = 0.0
        calls = self._calls
        follow_ups = self._follow_ups
        flushes = [transport.flush for transport in self._routes.transports.values() if transport.flush]
        # A call that waits for a reply goes as soon as that has come.
        chained = any(map(has_chained_calls, self._plan.scenario.targets))
        rest = clock.await_event if chained else clock.sleep_until
        while not self.stopping and (more or flights or self._in_flight or outcomes.waiting or follow_ups or calls):
            if calls:
                self._send_calls(closing)
            now = self._now()
            while events:
                second, action = events[0]
                if origin + second > now:
                    break
                events.popleft()
                action()
            for _ in range(_BURST):
                if not flights or flights[0].due > now:
                    break
                flight = flights.popleft()
                if encodes_late:
                    if not outcomes.pages.replies.complete(flight.row):
                        flight.reason = "no_value"
                        calls.append(flight)
                        continue
                    self._encode_now(flight)
                now = self._now()
                flight.lag = flight.send_lag = late = now - flight.due
                if late > hiccup and now + 2 * late > disturbed_until:
                    disturbed_until = now + 2 * late  # catching up is a burst that the plan did not ask of the target
                flight.disturbed = now < disturbed_until
                self._started += 1
                if late > give_up:
                    outcomes.add(flight, now, "not_sent")
                else:
                    row = flight.row
                    effects = row[EFFECTS] & network_effects
                    lane = ~effects if row[KIND] else effects  # notifications have lanes of their own
                    lanes[row[TARGET]][lane].send(flight, now)
            if self._follow_ups:
                self._send_follow_ups(origin, closing)
            for flush in flushes:
                flush()
            if checks_lists:  # a slow check would make a long pause of many replies
                outcomes.read()
            enough = _FLUSH_ROWS_IF_BEHIND if flights and flights[0].due < now else _FLUSH_ROWS
            between_flushes = _LEAST_FLUSH_SECONDS if len(outcomes.waiting) >= enough else _FLUSH_SECONDS
            # One chore in a turn, so that no pause is long.
            if more and len(flights) < 3 * _BURST:
                ready = next(coming, None)
                flights.extend(ready or ())
                more = ready is not None
            elif outcomes.waiting and now > flushed_at + between_flushes:
                flushed_at = now
                self._flush(origin, report)
            elif now > sweep_at:
                sweep_at = now + _SWEEP
                self._sweep(now - give_up if now < closing else now)
            elif len(outcomes.unread) >= _READ_AT_ONCE:
                outcomes.read()
            if follow_ups or calls or (more and not flights):
                rest(0)
            elif flights:
                rest(min(self._now() + _NAP, flights[0].due))
            else:
                rest(self._now() + _NAP)
        if self.stopping:
            self._wind_down(origin, report)

    def _encoded(self, chunks: Iterator[Rows], origin: float) -> Iterator[list[Flight]]:
        """Encoded ahead, many at a time: a tight loop costs half as much as one between system calls."""
        encoders = {target: codec.encode for target, codec in self._routes.codecs.items()}
        framers = {target: transport.frame for target, transport in self._routes.transports.items()}
        for chunk in chunks:
            yield []
            rows = self._outcomes.pages.open_all(self._plan.sendable(chunk), origin)
            for start in range(0, len(rows), _ENCODED_AT_ONCE):
                some = rows[start : start + _ENCODED_AT_ONCE]
                if self._encodes_late:
                    yield [Flight(row, origin + row[DUE]) for row in some]
                else:
                    yield [
                        Flight(row, origin + row[DUE], framers[row[TARGET]](encoders[row[TARGET]](row), row[TRACE]))
                        for row in some
                    ]

    def _sweep(self, due_before: float) -> None:
        for lane in self._lanes:
            lane.sweep(due_before)

    def _flush(self, origin: float, report: Callable[[Batch], None]) -> None:
        batch, follow_ups = self._recorder.record(self._outcomes.take())
        report(batch)
        if len(follow_ups):
            due = self._now() - origin
            follow_ups["due"], follow_ups["effects"] = due, 0
            for target, start, end, effects in self._routes.outages:
                if start <= due < end:
                    follow_ups["effects"][follow_ups["target"] == target] = effects
            self._follow_ups.extend(self._plan.sendable(follow_ups))

    def _send_follow_ups(self, origin: float, closing: float) -> None:
        for _ in range(min(len(self._follow_ups), _BURST)):
            row = self._follow_ups.popleft()
            if self._now() < closing:
                self._launch(row, origin + row[DUE], ~row[EFFECTS])
            else:
                self._started += 1
                self._outcomes.add(Flight(row, origin + row[DUE]), self._now(), "not_sent")

    def _send_calls(self, closing: float) -> None:
        for _ in range(min(len(self._calls), _BURST)):
            flight = self._calls.popleft()
            if flight.reason == "ok" and self._now() < closing:
                self._launch(flight.row, flight.due, flight.row[EFFECTS] & self._plan.routing.network)
            else:
                self._started += 1
                if flight.reason == "ok":
                    self._outcomes.add(flight, self._now(), "not_sent")
                else:  # it is skipped
                    self._outcomes.add(flight, flight.due, flight.reason)

    def _encode_now(self, flight: Flight) -> None:
        """The message is due once the hooks are done with it, so that their time is no part of its latency."""
        start = self._now()
        flight.request = self._routes.request(flight.row)
        if self._routes.hooks:
            flight.due += self._now() - start

    def _launch(self, row: Row, due: float, lane: int) -> None:
        flight = Flight(row, due)
        self._encode_now(flight)
        now = self._now()
        flight.lag = flight.send_lag = now - flight.due
        self._started += 1
        self._routes.lanes[row[TARGET]][lane].send(flight, now)

    def _wind_down(self, origin: float, report: Callable[[Batch], None]) -> None:
        """After an interruption, what is in flight gets until its deadline. What has no outcome by then is left out."""
        deadline = self._plan.scenario.deadline
        until = self._now() + min(deadline, 1)
        while self._in_flight and self._now() < until:
            self._clock.sleep_until(self._now() + _NAP)
        self._sweep(self._now() - deadline)
        if self._outcomes.waiting:
            self._flush(origin, report)
