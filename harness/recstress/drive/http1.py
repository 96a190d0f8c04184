"""HTTP/1 on non-blocking sockets. This is the hot path: plain callbacks, and no greenlet."""

import _socket
import errno
import re
import ssl
from functools import lru_cache
from typing import Any

import httptools

from recstress.drive.compression import decompress
from recstress.drive.flight import Flight
from recstress.drive.transport import Endpoint, Owner
from recstress.protocols.codec import Head

_READ, _WRITE = 1, 2
_HEAD_BYTES = 65536
_MOST_HEADS = 256
_OUT_OF_RESOURCES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EADDRNOTAVAIL}


@lru_cache(256)
def _header_lines(headers: tuple[tuple[str, str], ...]) -> str:
    return "".join([f"{name}: {value}\r\n" for name, value in headers])


@lru_cache(4096)
def _framed_head(head: Head, length: int | None) -> bytes:
    size = "" if length is None and head.method == "GET" else f"Content-Length: {length or 0}\r\n"
    return f"{head.method} {head.path} HTTP/1.1\r\n{_header_lines(head.headers)}{size}\r\n".encode()


def frame(head: Head, body: bytes | None) -> bytes:
    return _framed_head(head, None) if body is None else _framed_head(head, len(body)) + body


class Http1:
    """To one target. A connection carries one request at a time."""

    def __init__(self, loop: Any, host: str, tls: ssl.SSLContext | None, max_reply: int) -> None:
        self.loop, self.host, self.tls, self.max_reply = loop, host, tls, max_reply
        self.secure, self.frame = tls is not None, frame
        self.plain_heads: dict[bytes, int] = {}  # heads of simple replies, each with the length of its body

    def connect(self, owner: Owner, endpoint: Endpoint) -> "Connection":
        return (TlsConnection if self.tls else Connection)(self, owner, *endpoint)


class Connection:
    def __init__(self, transport: Http1, owner: Owner, family: int, address: Any) -> None:
        self.transport, self.owner = transport, owner
        self.flight: Flight | None = None
        self.open = self.used = self.closed = False
        self.idle_since = 0.0
        self.head = b""  # the start of the reply, as it came
        self.status = 0
        self._received = 0
        self._complete = self._keep_alive = False
        self._unsent = self._reply = b""
        self._body: list[bytes] = []
        self.on_body = self._body.append
        self._parser: Any = httptools.HttpResponseParser(self)
        self._socket = _socket.socket(family)
        self._socket.setblocking(False)
        self._socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self._reader = transport.loop.io(self._socket.fileno(), _READ)
        self._writer = transport.loop.io(self._socket.fileno(), _WRITE)
        self._error = self._socket.connect_ex(address)
        if self._error in _OUT_OF_RESOURCES:
            self._socket.close()
            raise OSError(self._error, "no local port or buffer is free")
        self._writer.start(self._connected)

    def send(self, flight: Flight) -> None:
        self.flight = flight
        if self.open:
            self._write(flight.request)

    def alive(self) -> bool:
        """For an idle connection: handles whatever has come since the loop last looked."""
        self._readable()
        return not self.closed

    def close(self) -> None:
        self.closed = True
        for watcher in (self._reader, self._writer):
            watcher.stop()
            watcher.close()
        self._socket.close()
        self._parser = None
        self._body.clear()

    def _connected(self) -> None:
        self._writer.stop()
        early = self._error if self._error != errno.EINPROGRESS else 0
        if error := early or self._socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR):
            self.owner.failed(
                self,
                {errno.ECONNRESET: "reset", errno.EPIPE: "reset", errno.ETIMEDOUT: "connect_timeout"}.get(
                    error, "refused"
                ),
            )
        else:
            self._reader.start(self._readable)
            self._begin()

    def _begin(self) -> None:
        self.open = True
        self.owner.opened(self)
        if self.flight:
            self._write(self.flight.request)

    def _write(self, data: bytes) -> None:
        try:
            written = self._socket.send(data)
        except BlockingIOError:
            written = 0
        except OSError:
            self.owner.failed(self, "reset")
            return
        if written < len(data):
            self._unsent = data[written:]
            self._writer.start(self._writable)

    def _writable(self) -> None:
        self._writer.stop()
        data, self._unsent = self._unsent, b""
        Connection._write(self, data)

    def _readable(self) -> None:
        try:
            data = self._socket.recv(65536)
        except BlockingIOError:
            return
        except OSError:
            self.owner.failed(self, "reset")
            return
        self._take(data)

    def _take(self, data: bytes) -> None:
        if not data or self.flight is None:
            self._ended()
            return
        if not self._received:
            # Replies mostly repeat their heads. One that the parser has accepted before tells the body's length.
            head, blank, body = data.partition(b"\r\n\r\n")
            if self.transport.plain_heads.get(head) == len(body) and blank:
                self.owner.answered(self, 200, head, body, not self._unsent)
                return
        if self._received < _HEAD_BYTES:
            self.head += data
        self._received += len(data)
        if self._received > self.transport.max_reply:
            self.owner.failed(self, "too_large")
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._keep_alive = False
            if not self._complete:
                self.owner.failed(self, "bad_http")
        if self._complete:
            self._deliver()

    def on_message_complete(self) -> None:
        if self._complete:
            raise ValueError("a second reply to one request")
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self._complete, self._keep_alive = status, True, self._parser.should_keep_alive()
            self._reply = b"".join(self._body)
        self._body.clear()

    def _ended(self) -> None:
        """The stream has ended, which completes a reply that gave no length."""
        headers = self._headers()
        if self.flight:
            self.flight.received = self._on_the_wire()
        if self.flight and headers and not re.search(rb"\n(content-length:|transfer-encoding:[^\n]*chunked)", headers):
            self.status, self._keep_alive, self._reply = self._parser.get_status_code(), False, b"".join(self._body)
            self._deliver()
        else:
            self.owner.failed(self, "truncated" if self._received else "closed")

    def _on_the_wire(self) -> int:
        return self._received

    def _headers(self) -> bytes:
        blocks = self.head.lower().split(b"\r\n\r\n")[:-1]
        return next((block for block in blocks if block[9:10] != b"1"), b"")

    def _deliver(self) -> None:
        (head, _, raw), status, known = self.head.partition(b"\r\n\r\n"), self.status, self.transport.plain_heads
        final = self._headers() if head[9:10] == b"1" else head  # an interim reply may have come first
        body, self._reply = decompress(final, self._reply, self.transport.max_reply), b""
        if isinstance(body, str):
            self.owner.failed(self, body)
            return
        if status == 200 and self._keep_alive and raw == body and len(self.head) == self._received < 4096:
            if len(known) >= _MOST_HEADS:
                known.clear()
            known[head] = len(body)
        self.head, self.status, self._received, self._complete = b"", 0, 0, False
        self.owner.answered(self, status, head, body, self._keep_alive and not self._unsent)


class TlsConnection(Connection):
    _wire_bytes = 0
    _held = b""  # a request that waits for a renegotiation to end

    def _on_the_wire(self) -> int:
        return self._wire_bytes

    def _begin(self) -> None:
        assert self.transport.tls
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = self.transport.tls.wrap_bio(self._incoming, self._outgoing, server_hostname=self.transport.host)
        self._shake_hands()

    def _shake_hands(self) -> None:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            self._flush()
        except ssl.SSLError as error:
            self._refuse(error)
        else:
            self._flush()
            if not self.closed:
                super()._begin()

    def _refuse(self, error: ssl.SSLError) -> None:
        self.head = f"{error.reason or ''} {getattr(error, 'verify_message', '')}".strip().encode()
        self.owner.failed(self, "tls")

    def _flush(self) -> None:
        if self._unsent:
            self._unsent += self._outgoing.read()
        elif self._outgoing.pending:
            super()._write(self._outgoing.read())

    def _write(self, data: bytes) -> None:
        try:
            self._tls.write(data)
        except ssl.SSLWantReadError:
            self._held = data
        except ssl.SSLError as error:
            self._refuse(error)
            return
        self._flush()

    def _take(self, data: bytes) -> None:
        if not data:
            if self.flight:
                self.flight.received = self._wire_bytes
            self._ended() if self.open else self.owner.failed(self, "tls")
            return
        self._wire_bytes += len(data)
        self._incoming.write(data)
        if not self.open:
            self._shake_hands()
        while self.open and not self.closed:
            try:
                plain = self._tls.read(65536)
            except ssl.SSLWantReadError:
                held, self._held = self._held, b""
                self._write(held) if held else self._flush()  # the server may have asked for a new handshake
                return
            except ssl.SSLZeroReturnError:
                plain = b""
            except ssl.SSLError as error:
                self._refuse(error)
                return
            super()._take(plain)
