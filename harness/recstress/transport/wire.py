"""Bytes on a non-blocking socket, plain or in TLS. This is the hot path: plain callbacks, and no greenlet."""

import _socket
import errno
import random
import ssl
from time import thread_time
from typing import TYPE_CHECKING

from recstress.transport.sockets import Route

if TYPE_CHECKING:
    from recstress.transport.loop_clock import LoopClock

_READ, _WRITE = 1, 2
_AT_ONCE, _TLS_RECORD = 2**16, 2**14
_OUT_OF_RESOURCES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL}
_REASONS = {errno.ECONNRESET: "reset", errno.EPIPE: "reset", errno.ETIMEDOUT: "connect_timeout"}
_OF_IDLE_TIME, _OF_ALL_TIME = 0.6, 0.05  # what TLS handshakes may take
_MOST_SAVED = 0.01  # the seconds of that time which can be saved up
_IF_URGENT = 0.3  # of its cost is charged to a handshake on a route that is `urgent`
_LEAST_OF_AGE = 0.8  # connections that were opened together should not all be replaced together


class Dialler:
    """Opens the connections to one target.

    After a pause, many messages are due at once. If each began a TLS handshake, those would cause a longer pause, and
    so on without end. So handshakes get mostly the time that the loop has to spare, and resume a session if they can.
    """

    def __init__(self, clock: "LoopClock", host: str, tls: ssl.SSLContext | None, age: float | None = None) -> None:
        """A connection takes no new request once it is `age` seconds old."""
        self.age = age
        self._clock = clock
        self.loop = clock.loop
        self.host = host
        self.tls = tls
        self.sessions: dict[object, ssl.SSLSession | None] = {}  # by address
        self._cost = 0.002
        self._spent = 0.0

    @property
    def _earned(self) -> float:
        return _OF_IDLE_TIME * self._clock.idle + _OF_ALL_TIME * self._clock.now()

    def may_dial(self) -> bool:
        return self._spent <= self._earned

    def book(self, urgent: bool) -> None:
        earned = self._earned
        cost = self._cost * _IF_URGENT if urgent else self._cost
        self._spent = min(max(self._spent, earned - _MOST_SAVED), earned) + cost

    def took(self, seconds: float) -> None:
        self._cost += (seconds - self._cost) / 8


class Wire:
    """A subclass defines `_begin`, `_take`, `_break` and `_retire`."""

    def __init__(self, dialler: Dialler, route: Route) -> None:
        """Raises OSError if this machine has no socket to spare."""
        self._dialler, self._route = dialler, route
        self.closed = False
        self._unsent = b""
        family, address = next(route.endpoints)
        self._socket = _socket.socket(family)
        self._socket.setblocking(False)
        self._socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self._reader = dialler.loop.io(self._socket.fileno(), _READ)
        self._writer = dialler.loop.io(self._socket.fileno(), _WRITE)
        self._error = self._socket.connect_ex(address)
        if self._error in _OUT_OF_RESOURCES:
            self._socket.close()
            raise OSError(self._error, "no local port or buffer is free")
        if dialler.tls:
            dialler.book(route.urgent)
        self._writer.start(self._connected)
        self._watchers = [self._reader, self._writer]
        if dialler.age:
            age = dialler.age * random.uniform(_LEAST_OF_AGE, 1)
            timer = dialler.loop.timer(age, repeat=age)
            timer.start(self._retire, update=True)
            self._watchers.append(timer)

    def _begin(self) -> None:
        """It can be written to."""
        raise NotImplementedError

    def _take(self, data: bytes) -> None:
        """No data is the end of the stream."""
        raise NotImplementedError

    def _break(self, reason: str, said: bytes = b"") -> None:
        raise NotImplementedError

    def _retire(self) -> None:
        """It is too old for new requests. This is called again if it stays open for as long once more."""
        raise NotImplementedError

    def _on_the_wire(self, plain_bytes: int) -> int:
        return plain_bytes

    def close(self) -> None:
        self.closed = True
        for watcher in self._watchers:
            watcher.stop()
            watcher.close()
        self._socket.close()

    def _connected(self) -> None:
        self._writer.stop()
        error = self._error
        if error in (0, errno.EINPROGRESS):
            error = self._socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR)
        if error:
            self._break(_REASONS.get(error, "refused"))
        else:
            self._reader.start(self._readable)
            self._begin()

    def _write(self, data: bytes) -> None:
        if self._unsent:
            self._unsent += data
            return
        try:
            written = self._socket.send(data)
        except BlockingIOError:
            written = 0
        except OSError:
            self._cannot_write()
            return
        if written < len(data):
            self._unsent = data[written:]
            self._writer.start(self._writable)

    def _cannot_write(self) -> None:
        self._break("reset")

    def _writable(self) -> None:
        self._writer.stop()
        data, self._unsent = self._unsent, b""
        Wire._write(self, data)

    def _readable(self) -> None:
        try:
            data = self._socket.recv(_AT_ONCE)
        except BlockingIOError:
            return
        except OSError:
            self._break("reset")
            return
        self._take(data)


class Tls(Wire):
    """Goes before a subclass of Wire among the bases of a class."""

    _wire_bytes, _spent = 0, 0.0
    _secured = _has_new_session = False
    _held = b""  # what waits for a renegotiation to end

    def _on_the_wire(self, plain_bytes: int) -> int:
        return self._wire_bytes

    def _begin(self) -> None:
        dialler = self._dialler
        start = thread_time()
        assert dialler.tls
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._offered = dialler.sessions.get(self._route.sockets)
        self._tls = dialler.tls.wrap_bio(self._incoming, self._outgoing, False, dialler.host, self._offered)
        self._shake_hands(start)

    def _shake_hands(self, start: float) -> None:
        try:
            self._tls.do_handshake()
            self._secured = True
            self._has_new_session = not self._tls.session_reused
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self._refuse(error)
            return
        self._flush()
        self._spent += thread_time() - start
        if self._secured and not self.closed:
            super()._begin()

    def close(self) -> None:
        if not self._secured:
            self._dialler.took(self._spent)
        super().close()

    def _keep_session(self) -> None:
        """Unless another connection has just done so, since copying one costs as much as a handshake."""
        self._has_new_session = False
        sessions = self._dialler.sessions
        if sessions.get(self._route.sockets) is self._offered:
            sessions[self._route.sockets] = self._tls.session

    def _refuse(self, error: ssl.SSLError) -> None:
        self._dialler.sessions.pop(self._route.sockets, None)
        self._break("tls", f"{error.reason or ''} {getattr(error, 'verify_message', '')}".strip().encode())

    def _flush(self) -> None:
        if self._outgoing.pending:
            Wire._write(self, self._outgoing.read())

    def _write(self, data: bytes) -> None:
        try:
            self._tls.write(data)
        except ssl.SSLWantReadError:
            self._held += data
        except ssl.SSLError as error:
            self._refuse(error)
            return
        Wire._write(self, self._outgoing.read())

    def _take(self, data: bytes) -> None:
        if not data:
            if self._secured:
                super()._take(data)
            else:
                self._break("tls")
            return
        self._wire_bytes += len(data)
        incoming = self._incoming
        incoming.write(data)
        if not self._secured:
            self._shake_hands(thread_time())
            if not self._secured:
                return
            self._dialler.took(self._spent)
        while incoming.pending and not self.closed:
            try:
                plain = self._tls.read(_TLS_RECORD)
            except ssl.SSLWantReadError:
                held, self._held = self._held, b""
                if held:
                    self._write(held)
                else:
                    self._flush()  # the server may have asked for a new handshake
                return
            except ssl.SSLZeroReturnError:
                plain = b""
            except ssl.SSLError as error:
                self._refuse(error)
                return
            if self._has_new_session:  # in TLS 1.3 its ticket comes after the handshake
                self._keep_session()
            super()._take(plain)
