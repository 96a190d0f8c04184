"""HTTP/1. On the hot path."""

import re
from time import monotonic
from typing import Any

import httptools
import msgspec

from recstress.transport.compression import ENCODING, decompress
from recstress.transport.flight import Flight
from recstress.transport.interfaces import Owner
from recstress.transport.plain_heads import PlainHeads
from recstress.transport.request import Head, Request
from recstress.transport.sockets import Route
from recstress.transport.wire import Dialler, Tls, Wire

_HEAD_BYTES = 65536
_END = b"\r\nContent-Length: %d\r\n\r\n"


class _Layout(msgspec.Struct, gc=False):
    """The pieces around the path and the traceparent. Joining them is three times as quick as filling a template."""

    before_path: bytes
    before_trace: bytes
    has_own_trace: bool
    empty_end: bytes  # of a request without a body


def _layout(head: Head) -> _Layout:
    lines = "".join([f"\r\n{name}: {value}" for name, value in head.headers])
    traced = head.traced
    trace = "" if traced else "\r\ntraceparent: "
    empty_end = b"\r\n\r\n" if head.method == "GET" else _END % 0
    head.framed = layout = _Layout(f"{head.method} ".encode(), f" HTTP/1.1{lines}{trace}".encode(), traced, empty_end)
    return layout


def frame(request: Request, traceparent: bytes) -> bytes:
    head, path, body = request
    layout = head.framed or _layout(head)
    if layout.has_own_trace:
        traceparent = b""
    if body is None:
        return b"".join((layout.before_path, path, layout.before_trace, traceparent, layout.empty_end))
    return b"".join((layout.before_path, path, layout.before_trace, traceparent, _END % len(body), body))


class Http1:
    """To one target. A connection carries one request at a time."""

    flush = None

    def __init__(self, dialler: Dialler, max_reply: int) -> None:
        self.dialler, self.max_reply = dialler, max_reply
        self.handshakes = dialler.tls is not None
        self.frame = frame
        self.plain_heads = PlainHeads()

    def unframe(self, framed: bytes) -> tuple[bytes, bytes]:
        head, _, body = framed.partition(b"\r\n\r\n")
        return head, body

    def may_connect(self, route: Route) -> bool:
        return self.dialler.may_dial()

    def connect(self, owner: Owner, route: Route) -> "Connection":
        return (TlsConnection if self.handshakes else Connection)(self, owner, route)


class Connection(Wire):
    def __init__(self, transport: Http1, owner: Owner, route: Route) -> None:
        super().__init__(transport.dialler, route)
        self.transport, self.owner = transport, owner
        self._plain_heads = transport.plain_heads.layouts
        self.flight: Flight | None = None
        self.open = self.used = False
        self.idle_since = 0.0
        self.head = b""  # the start of the reply, as it came
        self.status = 0
        self._received = 0
        self._complete = self._keep_alive = False
        self._reply = b""
        self._body: list[bytes] = []
        self.on_body = self._body.append
        self._parser: Any = httptools.HttpResponseParser(self)

    def send(self, flight: Flight) -> None:
        self.flight = flight
        if self.open:
            self._write(flight.request)

    def alive(self) -> bool:
        """For an idle connection: handles whatever has come since the loop last looked."""
        self._readable()
        return not self.closed

    def close(self) -> None:
        super().close()
        self._parser = None
        self._body.clear()

    def _begin(self) -> None:
        self.open = True
        flight = self.flight
        self.owner.opened(self)
        if flight and not self.closed:
            self._write(flight.request)

    def _break(self, reason: str, said: bytes = b"") -> None:
        if said:
            self.head = said
        if self.flight and reason == "tls":
            self.flight.received = self._on_the_wire(0)
        self.owner.failed(self, reason)

    def _retire(self) -> None:
        self.owner.retire(self)

    def _take(self, data: bytes) -> None:
        if not data or self.flight is None:
            self._ended()
            return
        if not self._received:
            size = len(data)
            for layout in self._plain_heads:
                if found := layout.match(data):
                    end = found.end()
                    if end + int(found[1]) == size <= self.transport.max_reply:
                        self.owner.answered(self, 200, data[: end - 4], data[end:], not self._unsent)
                        return
            self.flight.began = monotonic()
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
            self._deliver(at_once=self._received == len(data))

    def on_message_complete(self) -> None:
        if self._complete:
            raise ValueError("a second reply to one request")
        status = self._parser.get_status_code()
        if status >= 200:
            self.status = status
            self._complete = True
            self._keep_alive = self._parser.should_keep_alive()
            self._reply = b"".join(self._body)
        self._body.clear()

    def _ended(self) -> None:
        """The stream has ended, which completes a reply that gave no length."""
        headers = self._headers()
        if self.flight:
            self.flight.received = self._on_the_wire(self._received)
        if self.flight and headers and not re.search(rb"\n(content-length:|transfer-encoding:[^\n]*chunked)", headers):
            self.status = self._parser.get_status_code()
            self._keep_alive = False
            self._reply = b"".join(self._body)
            self._deliver()
        else:
            self.owner.failed(self, "truncated" if self._received else "closed")

    def _headers(self) -> bytes:
        """Of the final reply, in lower case; empty until they have all come."""
        blocks = self.head.lower().split(b"\r\n\r\n")[:-1]
        return next((block for block in blocks if block[9:10] != b"1"), b"")

    def _deliver(self, at_once: bool = False) -> None:
        head, _, raw = self.head.partition(b"\r\n\r\n")
        status = self.status
        final = self._headers() if head[9:10] == b"1" else head  # an interim reply may have come first
        body = decompress(final, self._reply, self.transport.max_reply)
        self._reply = b""
        if isinstance(body, str):
            self.owner.failed(self, body)
            return
        if at_once and status == 200 and self._keep_alive and raw == body and not ENCODING.search(head):
            self.transport.plain_heads.learn(head)
        self.head, self.status, self._received, self._complete = b"", 0, 0, False
        self.owner.answered(self, status, head, body, self._keep_alive and not self._unsent)


class TlsConnection(Tls, Connection):
    pass
