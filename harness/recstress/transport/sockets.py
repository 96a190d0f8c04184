"""The connections that one worker has to one address of a target, whichever route and pool they serve."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import cycle

from recstress.transport.interfaces import Connection, Endpoint, Transport

_PROBATION = 0.05


class Sockets:
    def __init__(self, transport: Transport, limit: int) -> None:
        """`limit` is this address's share of the files that the process may open."""
        self.transport, self.limit = transport, limit
        self.open: set[Connection] = set()
        self.routes: list[Route] = []
        self.keeps_alive = False  # a connection has served twice
        self.held_up = 0  # the messages that a cap kept from a target which was answering in time

    def close(self, connection: Connection) -> None:
        self.open.discard(connection)
        connection.close()

    def close_an_idle_one(self) -> bool:
        """The one that has been idle for longest, if there is any."""
        shelves = []
        for route in self.routes:
            route.forget_closed()
            shelves += [shelf for shelf in (route.idle, route.resting) if shelf]
        if shelves:
            self.close(min(shelves, key=lambda shelf: shelf[0].idle_since).popleft())
        return bool(shelves)


class Route:
    """The way to an address, straight or through one combination of faults, with the connections that are free."""

    def __init__(
        self,
        sockets: Sockets,
        endpoints: Sequence[Endpoint],
        reuse: bool = True,
        silent: bool = False,
        shared: bool = True,
        delay: float = 0,
        proxy_stalled: Callable[[float], bool] | None = None,
    ) -> None:
        """On a `silent` route no reply can come. On a `shared` one, requests may use a socket at the same time.

        `delay` is the most that its faults are known to add.
        """
        self.sockets = sockets
        self.endpoints = cycle(endpoints)
        self.shared = shared
        self.reuse, self.silent, self.delay, self.proxy_stalled = reuse, silent, delay, proxy_stalled
        self.spares = 0  # connections that are yet to be opened ahead of their use
        self.urgent = False  # no open connection will be free soon: none is at work, or the target is slow
        self.idle: deque[Connection] = deque()  # the latest last
        # Some servers close after each reply without saying so. Until one connection has served twice, each rests
        # before its second use, for long enough that such a close is seen.
        self.resting: deque[Connection] = deque()
        sockets.routes.append(self)

    def forget_closed(self) -> None:
        for shelf in (self.idle, self.resting):
            while shelf and shelf[0].closed:
                shelf.popleft()

    def end_rests(self, now: float) -> None:
        while self.resting and self.resting[0].idle_since < now - _PROBATION:
            self.idle.append(self.resting.popleft())
        self.forget_closed()

    def close_idle(self, keep: int = 0) -> None:
        """One that rests may be kept too: its second use ends the probation, which spares the load many new ones."""
        for shelf, kept in ((self.idle, keep), (self.resting, max(keep - len(self.idle), 0))):
            while len(shelf) > kept:
                self.sockets.close(shelf.popleft())
