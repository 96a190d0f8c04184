"""A transport frames requests and carries them on connections. It knows nothing of what they say."""

from collections.abc import Callable
from typing import Any, Protocol

from recstress.drive.flight import Flight
from recstress.protocols.codec import Head

Endpoint = tuple[int, Any]  # an address family, and an address in it


class Connection(Protocol):
    owner: "Owner"  # the pool that used it last
    flight: Flight | None
    open: bool  # connected, with any handshake done
    used: bool
    closed: bool
    idle_since: float
    head: bytes  # the start of the reply so far
    status: int

    def send(self, flight: Flight) -> None:
        """At once, or as soon as it is open."""

    def alive(self) -> bool: ...
    def close(self) -> None: ...


class Owner(Protocol):
    """The pool, as a connection sees it."""

    def opened(self, connection: Connection) -> None: ...
    def answered(self, connection: Connection, status: int, head: bytes, body: bytes, keep_alive: bool) -> None: ...
    def failed(self, connection: Connection, reason: str) -> None: ...


class Transport(Protocol):
    secure: bool

    @property
    def frame(self) -> Callable[[Head, bytes | None], bytes]: ...

    def connect(self, owner: Owner, endpoint: Endpoint) -> Connection:
        """Raises OSError if this machine has no socket to spare."""
