"""Links that stay open between runs, so that a target which points at one is never cut off from its service.

The keeper lends each link to one run at a time, through a Unix socket that is named after its `listen` address. That
connection closes however the run ends, and then the keeper takes out whatever the run has left on the link.
"""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
import platformdirs

from recstress.errors import Refusal
from recstress.scenario.model import Scenario, Toxiproxy
from recstress.scenario.targets import Service
from recstress.toxiproxy.links import Link, open_link
from recstress.toxiproxy.server import Proxy, Server

_PATIENCE = 5.0  # for a keeper that is still clearing up after the run before
_POLL_SECONDS = 0.1


class _Offer(msgspec.Struct):
    url: str  # of the keeper's Toxiproxy
    proxy: Proxy


def _socket_path(service: Service) -> Path:
    return platformdirs.user_cache_path("recstress") / "links" / quote(service.listen or "", safe=":")


def _reach_keeper(service: Service) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(_PATIENCE)
    try:
        connection.connect(str(_socket_path(service)))
    except OSError:
        connection.close()
        return None
    return connection


def _has_closed(connection: socket.socket) -> bool:
    """Waits a moment for that."""
    connection.settimeout(_POLL_SECONDS)
    try:
        return not connection.recv(1)
    except OSError as error:
        return not isinstance(error, TimeoutError)


def is_kept(service: Service) -> bool:
    connection = _reach_keeper(service)
    if connection:
        connection.close()
    return connection is not None


def borrow(service: Service, address: str, stack: ExitStack) -> Link | None:
    """The link to a service, if one is kept open. It is given back when the stack closes."""
    connection = _reach_keeper(service) if service.listen else None
    if not connection:
        return None
    stack.enter_context(connection)
    place = f"service {service.name}: the link at {service.listen}"
    try:
        with connection.makefile("rb") as lines:
            offer = msgspec.json.decode(lines.readline(), type=_Offer)
    except (OSError, msgspec.DecodeError):
        raise Refusal(f"{place} is in use by another run; wait until that has ended") from None
    if (upstream := offer.proxy.settings["upstream"]) != address:
        raise Refusal(f"{place} is kept open to {upstream}, not to {address}; start `recstress link` again")

    def trouble() -> str | None:
        return f"the link to {service.name} was closed during the run" if _has_closed(connection) else None

    return Link(Server(Toxiproxy(url=offer.url)), offer.proxy, trouble)


class _Lender:
    def __init__(self, service: Service, link: Link) -> None:
        self._link = link
        self._path = _socket_path(service)
        self._closing = threading.Event()
        self.failure: str | None = None
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.unlink(missing_ok=True)  # of a keeper that was killed
            self._listener = socket.create_server(str(self._path), family=socket.AF_UNIX)
        except OSError as error:
            raise Refusal(f"cannot keep a link open: {self._path}: {error}; set XDG_CACHE_HOME to a folder") from None
        self._listener.settimeout(_POLL_SECONDS)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with self._listener:
            try:
                while not self._closing.is_set():
                    with suppress(TimeoutError):
                        self._lend()
            except Refusal as refusal:
                self.failure = str(refusal)

    def _lend(self) -> None:
        connection, _ = self._listener.accept()
        with connection, suppress(ConnectionError):
            connection.sendall(msgspec.json.encode(_Offer(self._link.server.url, self._link.proxy)) + b"\n")
            while not _has_closed(connection):
                if self._closing.is_set() or self._link.trouble():
                    return
        self._link.server.restore(self._link.proxy)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._closing.set()
        self._thread.join()


class Keeper:
    """Keeps the links to these services open until the stack closes."""

    def __init__(self, services: Iterable[Service], settings: Toxiproxy, stack: ExitStack) -> None:
        self._server = Server(settings)
        stack.callback(self._server.close)
        self._lenders: list[_Lender] = []
        for service in services:
            lender = _Lender(service, open_link(self._server, service, service.address or ""))
            stack.callback(lender.close)
            self._lenders.append(lender)

    def trouble(self) -> str | None:
        failures = [self._server.trouble(), *(lender.failure for lender in self._lenders)]
        return next(filter(None, failures), None)


def lasting_services(scenario: Scenario) -> list[Service]:
    """Those whose links can outlast a run: they run by themselves, and their links have fixed addresses."""
    return [service for service in scenario.services if service.listen and not service.command]


def closing_note(service: Service, closes_with: str) -> str:
    return (
        f"The link to {service.name} at {service.listen} closes with this {closes_with}, which cuts off a target that "
        "points at it. To keep it open between runs, leave `recstress link SCENARIO` running."
    )


@contextmanager
def links_held(scenario: Scenario, announce: Callable[[str], None]) -> Iterator[None]:
    """For a study: the runs that it makes inside find these links by themselves."""
    services = [service for service in lasting_services(scenario) if not is_kept(service)]
    with ExitStack() as stack:
        if services:
            Keeper(services, scenario.toxiproxy, stack)
        for service in services:
            announce(closing_note(service, "study"))
        yield
