"""Pings through a proxy that has no toxic, so that Toxiproxy's slowness is not taken for the target's."""

import socket
from contextlib import suppress
from time import monotonic

import gevent
from gevent.server import StreamServer

from recstress.errors import Refusal
from recstress.toxiproxy.server import Server

_INTERVAL = 0.02
_PINGS_PER_CONNECTION = 10  # a new connection shows that Toxiproxy still accepts
_HOPELESS = 1.0


def _echo(connection: socket.socket, _: object) -> None:
    with suppress(OSError):
        while data := connection.recv(16):
            connection.sendall(data)


class ProxyPing:
    def __init__(self, server: Server, hiccup: float, problems: set[str]) -> None:
        self._server, self._hiccup, self._problems = server, hiccup, problems
        self._echo = StreamServer(("127.0.0.1", 0), _echo)
        self._echo.start()
        self._port = server.proxy(f"127.0.0.1:{self._echo.server_port}").port
        self._asked: float | None = None
        self._stalled_until = 0.0
        try:
            self._ping(1)
        except OSError:
            self._echo.stop()
            raise Refusal("Toxiproxy cannot reach this machine's loopback; run it on this host's network") from None
        self._greenlet = gevent.spawn(self._run)

    def stalled_since(self, moment: float) -> bool:
        return self._stalled_until >= moment or (self._asked is not None and monotonic() - self._asked > self._hiccup)

    def _ping(self, times: int) -> None:
        self._asked = monotonic()
        with socket.create_connection(("127.0.0.1", self._port), _HOPELESS) as connection:
            for _ in range(times):
                if self._asked is None:
                    self._asked = monotonic()
                connection.sendall(b".")
                if not connection.recv(1):
                    raise ConnectionResetError
                took = monotonic() - self._asked
                if took > self._hiccup:
                    self._stalled_until = monotonic() + took
                self._asked = None
                gevent.sleep(_INTERVAL)

    def _run(self) -> None:
        while True:
            try:
                self._ping(_PINGS_PER_CONNECTION)
                trouble = None
            except OSError as error:
                gevent.sleep(0.1)
                trouble = (
                    "Toxiproxy fell more than a second behind" if isinstance(error, TimeoutError) else "Toxiproxy died"
                )
            if known_to_server := self._server.trouble():
                trouble = known_to_server
            if trouble:
                self._stalled_until = monotonic() + _HOPELESS
                self._problems.add(trouble)

    def close(self) -> None:
        self._greenlet.kill()
        self._echo.stop()
