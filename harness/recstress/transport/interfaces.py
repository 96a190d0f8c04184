"""A transport frames requests and carries them on connections. It knows nothing of what they say."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from recstress.transport.flight import Flight
from recstress.transport.request import Request

if TYPE_CHECKING:
    from recstress.transport.sockets import Route

Endpoint = tuple[int, Any]  # an address family, and an address in it


class Connection(Protocol):
    """Carries one request at a time. In HTTP/2, many of these share a socket."""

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
    def retire(self, connection: Connection) -> None: ...


class Transport(Protocol):
    """To one target."""

    handshakes: bool  # whether a connection takes more than the connect to open

    @property
    def flush(self) -> Callable[[], None] | None:
        """If it gathers what is sent, to write it in one go."""

    @property
    def frame(self) -> Callable[[Request, bytes], Any]:
        """Takes a request and its traceparent."""

    def unframe(self, framed: Any) -> tuple[bytes, bytes]:
        """The head as text, and the body."""

    def may_connect(self, route: "Route") -> bool:
        """False if a new connection has to wait for its turn."""

    def connect(self, owner: Owner, route: "Route") -> Connection:
        """Raises OSError if this machine has no socket to spare."""
