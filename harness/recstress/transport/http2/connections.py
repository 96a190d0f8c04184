"""HTTP/2, for JSON and for gRPC. On the hot path.

To the pool, a connection carries one request. Here that is a slot, which puts each request on a link that has room.
"""

from collections import deque
from time import monotonic

from recstress.transport.flight import Flight
from recstress.transport.http2.header_blocks import Block
from recstress.transport.http2.messages import Framed, framer, unframe, unpack_grpc, unpack_http
from recstress.transport.http2.streams import MOST_STREAMS, Session, Stream
from recstress.transport.interfaces import Owner
from recstress.transport.sockets import Route
from recstress.transport.wire import Dialler, Tls, Wire

_MOST_REFUSALS = 5  # by connections that served nothing, before a request fails


class Http2:
    """To one target."""

    handshakes = True

    def __init__(self, dialler: Dialler, max_reply: int, grpc: bool) -> None:
        self.dialler, self.max_reply, self._grpc = dialler, max_reply, grpc
        self.frame = framer(dialler.tls is not None, grpc)
        self.unpack = unpack_grpc if grpc else unpack_http
        self.limit = MOST_STREAMS  # as the server last said
        self.unwritten: list[Link] = []
        self._shared: dict[Route, Links] = {}

    def unframe(self, framed: Framed) -> tuple[bytes, bytes]:
        return unframe(framed, self._grpc)

    def may_connect(self, route: Route) -> bool:
        return (route in self._shared and self._shared[route].has_room()) or self.dialler.may_dial()

    def connect(self, owner: Owner, route: Route) -> "Slot":
        if not route.shared:
            return Slot(Links(self, route), owner)
        if route not in self._shared:
            self._shared[route] = Links(self, route)
        return Slot(self._shared[route], owner)

    def write_soon(self, link: "Link") -> None:
        """The pacer flushes after each burst. All else is written before the loop next waits."""
        if not self.unwritten:
            self.dialler.loop.run_callback(self.flush)
        self.unwritten.append(link)

    def flush(self) -> None:
        while self.unwritten:
            self.unwritten.pop().flush()


class Links:
    """The sockets that some slots share. They are closed with the last of those."""

    def __init__(self, transport: Http2, route: Route) -> None:
        self.transport, self._route = transport, route
        self.all: list[Link] = []
        self.slots = 0
        self.latest: Link | None = None  # the last that took a request at once

    def has_room(self) -> bool:
        return self.slots < len(self.all) * max(self.transport.limit, 1)

    def dial(self) -> "Link":
        sort = TlsLink if self.transport.dialler.tls else Link
        link = sort(self, self._route)
        self.all.append(link)
        return link

    def with_room(self, size: int) -> "Link":
        """For a body of that size. One that waited for the window would seem to have a slow target."""
        for link in self.all:
            session = link.session
            takes_more = session.ready and len(session.streams) < session.limit and not session.retiring
            if takes_more and (size <= session.window or not session.streams):
                self.latest = link
                return link
        limit = max(self.transport.limit, 1)
        for link in self.all:
            if not link.session.ready and len(link.waiting) < limit:
                return link
        return self.dial()


class Link(Wire):
    def __init__(self, links: Links, route: Route) -> None:
        super().__init__(links.transport.dialler, route)
        self.links = links
        self.session = Session(links.transport.max_reply)
        self.waiting: deque[Slot] = deque()  # for the server's settings
        self.received = 0
        self._start = b""
        self._writable_yet = False
        self._ending = "closed"

    def close(self) -> None:
        if not self.closed:
            super().close()
            self.session.retiring = True
            self.links.all.remove(self)

    def flush(self) -> None:
        session = self.session
        if session.out and self._writable_yet and not self.closed:
            data, session.out = b"".join(session.out), []
            self._write(data)
        if session.retiring and not session.streams and not self.waiting:
            self.close()

    def _begin(self) -> None:
        self._writable_yet = True
        self.flush()

    def _retire(self) -> None:
        if self.session.ready:
            self.session.retiring = True
            self.flush()

    def _cannot_write(self) -> None:
        """What the server said before it closed is yet to be read, and may be a GOAWAY."""
        self._ending = "reset"

    def _take(self, data: bytes) -> None:
        session = self.session
        if not data:
            self._break("truncated" if self.received and not session.ready else self._ending)
            return
        self.received = self.received + len(data)
        session.now = monotonic()
        if not session.ready:
            self._start += data
        try:
            session.receive(data)
        except ValueError as error:
            self._break("bad_http", str(error).encode() if session.ready else self._start)
            return
        if self.waiting and session.ready:
            self._let_go()
        self.flush()

    def _let_go(self) -> None:
        self.links.transport.limit = self.session.limit
        served = self.session.limit and not self.session.retiring
        while self.waiting:
            slot = self.waiting.popleft()
            slot.link = None
            if not slot.flight:
                slot.open = True
                slot.owner.opened(slot)
            else:
                slot.turn_away(bool(served))
        if not served:
            self.session.retiring = True

    def _break(self, reason: str, said: bytes = b"") -> None:
        self.close()
        for stream in (*self.waiting, *self.session.streams.values()):
            if isinstance(stream, Slot) and stream.flight:
                stream.flight.received = self._on_the_wire(self.received)
                stream.said = said
        self.session.end(reason)
        while self.waiting:
            self.waiting.popleft().fail(reason)

    def drop(self, slot: "Slot") -> None:
        """A link on which a request got no answer may be dead, so it takes no more."""
        if slot in self.waiting:
            self.waiting.remove(slot)
            if not self.waiting:
                self.close()
        else:
            self.session.cancel(slot)
            self.session.retiring = True
            self.flush()


class TlsLink(Tls, Link):
    pass


class Slot(Stream):
    def __init__(self, links: Links, owner: Owner) -> None:
        self._links = links
        self._transport = links.transport
        self.owner = owner
        self.flight: Flight | None = None
        self.link: Link | None = None  # while it has a stream, or waits for the link to open
        self._refused: Flight | None = None  # the last that went a second time
        self.used = self.closed = False
        self.idle_since = 0.0
        self.status = 0
        self.head = b""
        self.said = b""
        self._refusals = 0
        newest = links.all[-1] if links.has_room() else links.dial()
        links.slots += 1
        self.open = newest.session.ready
        if not self.open:
            self._wait_for(newest)

    def _wait_for(self, link: Link) -> None:
        self.open, self.link = False, link
        link.waiting.append(self)

    def send(self, flight: Flight) -> None:
        self.flight = flight
        block, body = flight.request
        link = self._links.latest
        size = len(body) if body else 0
        if self.link:  # it is new
            self.link.waiting.remove(self)
        if (
            not link
            or link.session.retiring
            or len(link.session.streams) >= link.session.limit
            or size > link.session.window
        ):
            try:
                link = self._links.with_room(size)
            except OSError:
                self.fail("not_sent")
                return
            if not link.session.ready:
                self._wait_for(link)
                return
        if not self.open:
            self.open = True
            self.owner.opened(self)
        session = link.session
        if not session.out:
            self._transport.write_soon(link)
        self.link = link
        session.request(self, block, body)

    def complete(self, reply: Block, body: bytes, trailers: Block | None) -> None:
        assert self.flight
        self.flight.began = self.began
        self.link = None
        self.data = b""
        self._refusals = 0
        head = reply.text + trailers.text if trailers else reply.text
        found = self._transport.unpack(reply, body, trailers, self._transport.max_reply)
        if isinstance(found, str):
            self.said = head
            self.fail(found)
        else:
            status, body = found
            self.owner.answered(self, status, head, body, True)

    def fail(self, reason: str) -> None:
        self.link = None
        if self.said:
            self.head = self.said
        else:
            self.head = self.reply.text if self.reply and self.open else b""
        self.status = 200 if reason == "empty_body" else 0
        self.owner.failed(self, reason)

    def turn_away(self, in_order: bool) -> None:
        assert self.flight
        self.link = None
        if not in_order:
            self._refusals += 1
        if self._refusals <= _MOST_REFUSALS:
            self.send(self.flight)
        else:
            self.fail("stream_refused")

    def refuse(self) -> None:
        """It goes once more, as from gRPC's own clients."""
        assert self.flight
        if self._refused is self.flight:
            self.fail("stream_refused")
        else:
            self.link, self._refused = None, self.flight
            self.send(self.flight)

    def alive(self) -> bool:
        return True

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        links = self._links
        if self.link:
            self.link.drop(self)
        links.slots -= 1
        if not links.slots:
            for link in list(links.all):
                link.close()
