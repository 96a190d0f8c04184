"""The requests, or the notifications, that are under way on one route. On the hot path."""

from collections import deque
from itertools import takewhile

from recstress.drive.sending.outcomes import SAMPLE_BYTES, Outcomes
from recstress.scenario.model import MAX_CONNECTIONS, Scenario
from recstress.transport.clock import Clock
from recstress.transport.flight import Flight
from recstress.transport.interfaces import Connection
from recstress.transport.sockets import Route

MAX_QUEUE = 5000
_OVERDUE_CONNECTIONS = 1000  # what a target that has stopped answering in time may hold, beyond the rate's need
_OUR_SHARE_OF_A_WAIT = 0.2  # above this, the harness may be why a message waited
_RECENT, _USUAL_PAUSE = 0.005, 0.01
_SLOW = 0.02
_NO_SOCKET = "the generator could not open a connection"


class Pool:
    """Requests and notifications share a route's idle connections, but each has a cap and a queue of its own."""

    def __init__(self, route: Route, clock: Clock, outcomes: Outcomes, scenario: Scenario, requests: bool) -> None:
        self._route = route
        self._sockets = route.sockets
        self._idle = route.idle
        self._reuse = route.reuse
        self._clock, self._now, self._outcomes = clock, clock.now, outcomes
        self._proxy_stalled = route.proxy_stalled
        self._deadline = scenario.deadline + route.delay
        self._in_time = self._deadline if requests else scenario.give_up  # a notification is never late
        # Half of the files are kept for requests that meet no fault. Toxiproxy, too, needs two for a connection.
        may_use_all_files = requests and not route.proxy_stalled
        self._files = max(self._sockets.limit if may_use_all_files else self._sockets.limit // 2, 1)
        self._most = min(scenario.connections or MAX_CONNECTIONS, self._files)
        self._elastic = not scenario.connections
        self._cap = min(self._most, _OVERDUE_CONNECTIONS) if self._elastic else self._most
        self._busy: dict[Connection, Flight] = {}  # the oldest first
        self._queue: deque[Flight] = deque()
        self._newcomers: deque[tuple[Connection, Flight]] = deque()
        self._stale: set[Connection] = set()
        self._latest: Flight | None = None  # the last to be answered
        self._landed = 0.0  # when the last message ended, of those that ended while others waited
        self._wasted = 0.0  # the time for which the harness, not the target, was why the queue did not move
        self._draining = False
        self._paced_at = 0.0  # when a new connection last had to wait for its turn
        self._each_needs_one = not route.reuse  # then no message can wait for another's connection

    def send(self, flight: Flight, now: float) -> None:
        if self._queue or not self._dispatch(flight, now):
            flight.queued, flight.wasted = now, self._wasted
            self._queue.append(flight)
            if len(self._queue) > MAX_QUEUE:
                self._outcomes.add(self._dequeue(now), now, "not_sent")
            if now - self._paced_at < _RECENT:
                self._drain()

    def _dispatch(self, flight: Flight, now: float) -> bool:
        busy, idle = self._busy, self._idle
        if len(busy) >= self._cap:
            return False
        while idle:
            connection = idle.pop()
            if not connection.closed and (now - connection.idle_since < _RECENT or connection.alive()):
                break
        else:
            if len(busy) + len(self._route.resting) >= self._cap and self._route.resting:
                idle.append(self._route.resting.popleft())
                return self._dispatch(flight, now)
            if not self._may_connect():
                return False
            try:
                connection = self._connect()
            except OSError as error:
                flight.disturbed = True
                self._outcomes.problems.add(f"{_NO_SOCKET} ({error.strerror})")
                self._outcomes.add(flight, now, "not_sent")
                return True
        if not connection.used and not self._route.silent:
            self._newcomers.append((connection, flight))
        flight.sent, flight.stalled = now, self._clock.stalled
        busy[connection] = flight
        connection.owner = self
        connection.send(flight)
        return True

    def _may_connect(self) -> bool:
        if self._each_needs_one or self._sockets.transport.may_connect(self._route):
            return len(self._sockets.open) < self._files or self._sockets.close_an_idle_one()
        now = self._now()
        oldest = next(iter(self._busy.values()), None)
        if self._queue and (oldest is None or now - oldest.sent <= self._in_time):
            self._wasted += now - max(self._paced_at, self._queue[0].queued)
        self._paced_at = now
        return False

    def _service(self) -> float:
        """How long the last reply took, without what the generator may have added."""
        last = self._latest
        if not last:
            return 0
        return max(last.ended - last.due - last.lag - last.connecting, 0)

    def _connect(self) -> Connection:
        self._route.urgent = not self._busy or self._service() > _SLOW
        connection = self._sockets.transport.connect(self, self._route)
        self._sockets.open.add(connection)
        self._route.spares -= 1
        return connection

    def expect(self, rate: float) -> None:
        """Opens ahead of time what a load at this rate will need."""
        needed = int(rate * (min(self._service(), self._deadline) + _USUAL_PAUSE))
        if not self._each_needs_one:
            self.open_spares(needed - len(self._idle) - len(self._busy))

    def open_spares(self, count: int) -> None:
        """Those that have to wait for their turn are opened by later sweeps."""
        self._route.spares = min(count, self._cap, self._files - len(self._sockets.open))
        while self._route.spares > 0 and self._sockets.transport.may_connect(self._route):
            connection = self._connect()
            if connection.open:
                self.opened(connection)

    def opened(self, connection: Connection) -> None:
        now = self._now()
        flight = connection.flight
        if flight is None:
            connection.idle_since = now
            self._idle.append(connection)
            self._drain()
            return
        waited = now - flight.sent - flight.connecting
        flight.connecting = now - flight.sent
        if self._proxy_stalled and self._sockets.transport.handshakes:
            flight.lag += waited  # the fault hit this handshake too, and it is the fault's route that needed one
        else:
            flight.lag += min(now - self._clock.heard, waited)

    def answered(self, connection: Connection, status: int, head: bytes, body: bytes, keep_alive: bool) -> None:
        now = self._now()
        self._latest = flight = self._land(connection, now)
        flight.head, flight.body = head, body
        self._outcomes.add(flight, now, "ok" if status < 300 else "http_status", status)
        if not (keep_alive and self._reuse) or (self._stale and connection in self._stale):
            self._each_needs_one = not (self._reuse and (keep_alive or connection.used))
            self._close(connection)
        elif self._sockets.keeps_alive:
            self._each_needs_one = False
            connection.used, connection.idle_since = True, now
            self._idle.append(connection)
        else:
            self._put_on_probation(connection, now)
        if self._queue:
            if status < 300 and now - flight.sent <= self._in_time:
                self._wasted += now - max(self._landed, flight.sent)  # the target would have taken more
            self._landed = now
            self._drain()

    def _put_on_probation(self, connection: Connection, now: float) -> None:
        """Unless a new one is costly, no more rest than are at work, as each may hold one of the target's threads."""
        resting = self._route.resting
        self._sockets.keeps_alive = connection.used
        connection.used, connection.idle_since = True, now
        if self._sockets.keeps_alive:
            self._idle.append(connection)
        elif len(resting) <= len(self._busy) or self._sockets.transport.handshakes:
            resting.append(connection)
        else:
            self._close(connection)

    def failed(self, connection: Connection, reason: str) -> None:
        """An idle connection that the target closed comes here too, and is no error."""
        if connection.flight:
            self._landed = now = self._now()
            flight = self._land(connection, now)
            if reason == "refused" and self._proxy_stalled:
                flight.disturbed = True
                self._outcomes.problems.add("Toxiproxy refused a connection")
            if reason == "not_sent":
                flight.disturbed = True
                self._outcomes.problems.add(_NO_SOCKET)
            if not connection.open:
                flight.connecting = now - flight.sent
            flight.head = connection.head[:SAMPLE_BYTES]
            self._outcomes.add(flight, now, reason, connection.status)
        self._close(connection)
        self._drain()

    def retire(self, connection: Connection) -> None:
        """An idle one goes now, and a busy one once it is answered."""
        if connection.flight:
            self._stale.add(connection)
        else:
            self._close(connection)

    def _land(self, connection: Connection, now: float) -> Flight:
        flight = self._busy.pop(connection)
        connection.flight = None
        clock = self._clock
        unread = now - (clock.heard if clock.heard > flight.sent else flight.sent)
        # A stall of the whole machine holds the target up as well, so one in mid-flight counts too.
        stalled = clock.stalled - flight.stalled
        flight.lag += unread if unread > stalled else stalled
        if self._queue:
            self._wasted += unread / self._cap
        if self._proxy_stalled and self._proxy_stalled(flight.sent):
            flight.disturbed = True
        return flight

    def _close(self, connection: Connection) -> None:
        self._stale.discard(connection)
        self._sockets.close(connection)

    def _dequeue(self, now: float) -> Flight:
        """A wait is the target's doing only while it sits on the connections for longer than it may."""
        flight = self._queue.popleft()
        waited = now - flight.queued
        ours = min(self._wasted - flight.wasted, waited) if self._busy or self._landed > flight.queued else waited
        flight.lag += ours
        if waited > self._clock.hiccup and ours > _OUR_SHARE_OF_A_WAIT * waited:
            flight.disturbed = True
            if self._paced_at < flight.queued:
                self._sockets.held_up += 1
        return flight

    def _has_room(self) -> bool:
        if len(self._busy) >= self._cap:
            return False
        return bool(self._idle) or self._may_connect()

    def _drain(self) -> None:
        if self._draining:
            return
        self._draining = True
        while self._queue and self._has_room():
            now = self._now()
            flight = self._dequeue(now)
            if not self._dispatch(flight, now):
                flight.queued, flight.wasted = now, self._wasted
                self._queue.appendleft(flight)
                break
        self._draining = False

    def sweep(self, due_before: float) -> None:
        """Gives up on the messages that were due before the given time, and sees to the connections."""
        now = self._now()
        self._route.end_rests(now)
        while self._queue and self._queue[0].due < due_before:
            self._outcomes.add(self._dequeue(now), now, "not_sent")
        # One that went at the last moment still gets its deadline, or a long queue would make every target look hung.
        sent_before = max(now - self._deadline, due_before)
        for connection, flight in self._busy_and_due_before(due_before):
            if flight.sent < sent_before and connection.flight is flight:
                self.failed(connection, "no_reply" if connection.open else "connect_timeout")
        if self._route.spares > 0:
            self.open_spares(self._route.spares)
        if self._newcomers:
            self._make_way(now)
        if self._elastic and max(2 * len(self._busy), self._cap) > _OVERDUE_CONNECTIONS:
            self._fit_cap(now)
        self._drain()

    def _busy_and_due_before(self, moment: float) -> list[tuple[Connection, Flight]]:
        found = []
        for connection, flight in self._busy.items():
            if flight.due >= moment:
                break
            found.append((connection, flight))
        return found

    def _make_way(self, now: float) -> None:
        """A server with a thread for each connection leaves a new one waiting while an idle one holds its thread."""
        usual = self._latest.ended - self._latest.sent if self._latest else self._route.delay
        sent_before = now - max(self._deadline / 4, 3 * usual)
        newcomers = self._newcomers
        while newcomers:
            connection, flight = newcomers[0]
            if connection.flight is flight and not (flight.sent < sent_before and self._sockets.close_an_idle_one()):
                return
            newcomers.popleft()

    def _fit_cap(self, now: float) -> None:
        """A target that answers in time gets all the connections that it needs. One that does not gets a bound."""
        latest = self._latest
        needed = len(self._busy)
        answering = latest and latest.ended - latest.sent <= self._in_time and now - latest.ended <= self._in_time
        if not answering:
            timely = takewhile(lambda flight: flight.due > now - self._deadline, reversed(self._busy.values()))
            needed = sum(1 for _ in timely)
        self._cap = min(_OVERDUE_CONNECTIONS + 2 * needed, self._most)

    def drop_connections(self, keep: int = 0) -> None:
        """Idle ones go now; busy ones once they are answered."""
        self._stale.update(self._busy)
        self._route.close_idle(keep)
