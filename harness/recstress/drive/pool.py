"""A pool of connections to one target, straight or through one combination of faults. On the hot path."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import cycle

from recstress.drive.clock import Clock
from recstress.drive.flight import Flight
from recstress.drive.outcomes import SAMPLE_BYTES, Outcomes
from recstress.drive.transport import Connection, Endpoint, Transport

MAX_QUEUE = 5000
_OUR_PART_OF_A_WAIT = 0.2  # above this, the generator may be why a message waited
_PROBATION = 0.05
_RECENT = 0.005


class Pool:
    def __init__(
        self,
        transport: Transport,
        clock: Clock,
        outcomes: Outcomes,
        endpoints: Sequence[Endpoint],
        cap: int,
        reuse: bool = True,
        proxy_stalled: Callable[[float], bool] | None = None,
    ) -> None:
        self._transport, self._clock, self._now, self._outcomes = transport, clock, clock.now, outcomes
        self._endpoints, self._cap, self._reuse = cycle(endpoints), cap, reuse
        self._proxy_stalled = proxy_stalled
        self.connections: set[Connection] = set()
        self.queue: deque[Flight] = deque()
        self._idle: list[Connection] = []
        # Some servers close after each reply without saying so. Until one connection has served twice, each rests
        # before its second use, for long enough that such a close is seen.
        self._resting: deque[Connection] = deque()
        self._keeps_alive = False
        self._stale: set[Connection] = set()
        self._wasted = 0.0  # the time for which the pool held replies that the generator had yet to read
        self._draining = False

    def send(self, flight: Flight, now: float) -> None:
        if self.queue or not self._dispatch(flight, now):
            flight.queued, flight.wasted = now, self._wasted
            self.queue.append(flight)
            if len(self.queue) > MAX_QUEUE:
                self._outcomes.add(self._dequeue(now), now, "not_sent")

    def _dispatch(self, flight: Flight, now: float) -> bool:
        idle = self._idle
        while idle:
            connection = idle.pop()
            if not connection.closed and (now - connection.idle_since < _RECENT or connection.alive()):
                break
        else:
            if len(self.connections) >= self._cap:
                if not self._resting:
                    return False
                idle.append(self._resting.popleft())
                return self._dispatch(flight, now)
            try:
                connection = self._connect()
            except OSError as error:
                flight.disturbed = True
                self._outcomes.problems.add(f"the generator could not open a connection ({error.strerror})")
                self._outcomes.add(flight, now, "not_sent")
                return True
        flight.sent, flight.stalled = now, self._clock.stalled
        connection.send(flight)
        return True

    def _connect(self) -> Connection:
        connection = self._transport.connect(self, next(self._endpoints))
        self.connections.add(connection)
        return connection

    def open_spares(self, count: int) -> None:
        for _ in range(min(count, self._cap) - len(self.connections)):
            self._connect()

    def opened(self, connection: Connection) -> None:
        now = self._now()
        if (flight := connection.flight) is None:
            self._idle.append(connection)
        elif self._proxy_stalled and self._transport.secure:
            # The fault hit this handshake too, and it is the fault's route that needed one.
            flight.lag += now - flight.sent
        else:
            flight.lag += now - self._clock.heard

    def answered(self, connection: Connection, status: int, head: bytes, body: bytes, keep_alive: bool) -> None:
        flight = self._land(connection, now := self._now())
        assert flight
        flight.head, flight.body = head, body
        self._outcomes.add(flight, now, "ok" if status < 300 else "http_status", status)
        if keep_alive and self._reuse and not (self._stale and connection in self._stale):
            if connection.used:
                self._keeps_alive = True
            connection.used, connection.idle_since = True, now
            (self._idle if self._keeps_alive else self._resting).append(connection)
        else:
            self._close(connection)
        if self.queue:
            self._drain()

    def failed(self, connection: Connection, reason: str) -> None:
        """An idle connection that the target closed comes here too, and is no error."""
        if flight := self._land(connection, now := self._now()):
            if reason == "refused" and self._proxy_stalled:
                flight.disturbed = True
                self._outcomes.problems.add("Toxiproxy refused a connection")
            flight.head = connection.head[:SAMPLE_BYTES]
            self._outcomes.add(flight, now, reason, connection.status)
        self._close(connection)
        self._drain()

    def _land(self, connection: Connection, now: float) -> Flight | None:
        flight, connection.flight = connection.flight, None
        if flight:
            clock = self._clock
            unread = now - (clock.heard if clock.heard > flight.sent else flight.sent)
            # A stall of the whole machine holds the target up as well, so one in mid-flight counts too.
            stalled = clock.stalled - flight.stalled
            flight.lag += unread if unread > stalled else stalled
            self._wasted += unread / self._cap
            if self._proxy_stalled and self._proxy_stalled(flight.sent):
                flight.disturbed = True
        return flight

    def _close(self, connection: Connection) -> None:
        self.connections.discard(connection)
        self._stale.discard(connection)
        connection.close()

    def _dequeue(self, now: float) -> Flight:
        flight = self.queue.popleft()
        self._charge_wait(flight, now)
        return flight

    def _charge_wait(self, flight: Flight, now: float) -> None:
        """Waiting for a connection is the target's doing, unless the generator sat on the connections itself."""
        wasted = self._wasted - flight.wasted
        flight.lag += wasted
        waited = now - flight.queued
        if waited > self._clock.hiccup and wasted > _OUR_PART_OF_A_WAIT * waited:
            flight.disturbed = True
        flight.queued, flight.wasted = now, self._wasted

    def _drain(self) -> None:
        if self._draining:
            return
        self._draining = True
        while self.queue and (self._idle or self._resting or len(self.connections) < self._cap):
            flight = self._dequeue(now := self._now())
            if not self._dispatch(flight, now):
                self.queue.appendleft(flight)
        self._draining = False

    def sweep(self, due_before: float = math.inf) -> None:
        """Gives up on the messages that were due before the given time."""
        now = self._now()
        while self.queue and self.queue[0].due < due_before:
            self._outcomes.add(self._dequeue(now), now, "not_sent")
        for connection in [each for each in self.connections if each.flight and each.flight.due < due_before]:
            if connection.flight and connection.flight.due < due_before:
                self.failed(connection, "no_reply" if connection.open else "connect_timeout")
        while self._resting and self._resting[0].idle_since < now - _PROBATION:
            self._idle.append(self._resting.popleft())
        if len(self._idle) > len(self.connections):
            self._idle[:] = [connection for connection in self._idle if not connection.closed]

    def drop_connections(self) -> None:
        """Idle ones go now; busy ones once they are answered."""
        for connection in list(self.connections):
            if connection.flight:
                self._stale.add(connection)
            else:
                self._close(connection)

    def close(self) -> None:
        self.queue.clear()
        for connection in list(self.connections):
            self._close(connection)
