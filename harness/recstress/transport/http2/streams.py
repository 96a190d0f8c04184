"""A client's side of one HTTP/2 connection (RFC 9113), from bytes to streams. It has no socket. On the hot path.

The library `h2` does the same, but too slowly for a load generator. The tests hold this against it.
"""

import struct
from abc import ABC, abstractmethod
from typing import Any

from recstress.transport.http2.header_blocks import MOST_BYTES, Block, Blocks

DATA, HEADERS, _PRIORITY, RESET, SETTINGS, PUSH, PING, GOAWAY, WINDOW, CONTINUATION = range(10)
_END_STREAM = _ACK = 1
_END_HEADERS, _PADDED, _WEIGHTED = 4, 8, 32
_TABLE_SIZE, _PUSH, _MOST_STREAMS, _STREAM_WINDOW, _FRAME_SIZE = range(1, 6)
_REFUSED, _CANCEL = 7, 8
_LARGEST, _FIRST_WINDOW, _FIRST_FRAME = 2**31 - 1, 2**16 - 1, 2**14
_HEAD = struct.Struct(">IBI")  # the length and the type, the flags, the stream
_pack, _unpack = _HEAD.pack, _HEAD.unpack_from
_blocks = Blocks()
MOST_STREAMS = 100  # even if a server allows more: all on one connection wait for the same lost packet


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return _pack(len(payload) << 8 | kind, flags, stream) + payload


# Our windows are as wide as can be, so that the client never slows a reply down.
_PREFACE = (
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    + _frame(SETTINGS, 0, 0, struct.pack(">HIHIHI", _TABLE_SIZE, 0, _PUSH, 0, _STREAM_WINDOW, _LARGEST))
    + _frame(WINDOW, 0, 0, (_LARGEST - _FIRST_WINDOW).to_bytes(4))
)


class Stream(ABC):
    """A request. Exactly one of the methods is called, unless it is cancelled."""

    number = 0
    reply: Block | None = None
    data: Any = b""  # the body so far: bytes, or a bytearray once there are several pieces
    began = 0.0  # the session's `now` when the reply began

    @abstractmethod
    def complete(self, reply: Block, body: bytes, trailers: Block | None) -> None: ...

    @abstractmethod
    def fail(self, reason: str) -> None: ...

    @abstractmethod
    def turn_away(self, in_order: bool) -> None:
        """The server has not looked at it, so it may go on another connection.

        `in_order` is false if this connection has served none at all.
        """

    def refuse(self) -> None:
        """The server has not looked at it, though it was within the server's limits."""
        self.fail("stream_refused")


class Session:
    def __init__(self, max_reply: int) -> None:
        self.out = [_PREFACE]  # what is to be written
        self.streams: dict[int, Stream] = {}
        self.ready = False  # the server has told its settings
        self.retiring = False  # it takes no new request
        self.limit = MOST_STREAMS
        self.window = _FIRST_WINDOW  # the bytes of bodies that the server will take
        self.now = 0.0
        self._max_reply = max_reply
        self._next = 1
        self._unread = b""
        self._stream_window = _FIRST_WINDOW
        self._frame_size = _FIRST_FRAME
        self._taken = 0
        self._blocked: dict[int, tuple[memoryview, int]] = {}  # the rest of a body, and its stream's window
        self._begun: tuple[int, int, bytes] | None = None  # a header block that goes on: its flags, stream and start

    def request(self, stream: Stream, block: bytes, body: bytes | None) -> None:
        stream.number = number = self._next
        stream.reply = None
        stream.data = b""
        self.streams[number] = stream
        self._next = number + 2
        if number >= _LARGEST - 2:
            self.retiring = True
        if len(block) > self._frame_size:
            self._in_pieces(number, block, 0 if body else _END_STREAM)
        else:
            flags = _END_HEADERS if body else _END_HEADERS | _END_STREAM
            self.out += _pack(len(block) << 8 | HEADERS, flags, number), block
        if not body:
            return
        size = len(body)
        if size <= self.window and size <= self._stream_window and size <= self._frame_size:
            self.window -= size
            self.out += _pack(size << 8, _END_STREAM, number), body
        else:
            self._blocked[number] = memoryview(body), self._stream_window
            self._unblock()

    def _in_pieces(self, number: int, block: bytes, flags: int) -> None:
        size = self._frame_size
        for start in range(0, len(block), size):
            kind = CONTINUATION if start else HEADERS
            its_flags = 0 if start else flags
            if start + size >= len(block):
                its_flags |= _END_HEADERS
            self.out.append(_frame(kind, its_flags, number, block[start : start + size]))

    def _unblock(self) -> None:
        for number, (rest, window) in list(self._blocked.items()):
            while rest and window > 0 and self.window > 0:
                size = min(len(rest), window, self.window, self._frame_size)
                flags = _END_STREAM if size == len(rest) else 0
                self.out.append(_frame(DATA, flags, number, bytes(rest[:size])))
                rest = rest[size:]
                window -= size
                self.window -= size
            if rest:
                self._blocked[number] = rest, window
            else:
                del self._blocked[number]

    def cancel(self, stream: Stream) -> None:
        if self.streams.pop(stream.number, None):
            self._blocked.pop(stream.number, None)
            self.out.append(_frame(RESET, 0, stream.number, _CANCEL.to_bytes(4)))

    def end(self, reason: str) -> None:
        """The connection is gone. If it was `closed`, a reply that had begun is truncated."""
        streams = self.streams
        self.retiring = True
        cut = None  # the stream whose frame was cut short
        if len(self._unread) >= _HEAD.size:
            _, _, cut = _unpack(self._unread)
        while streams:
            number = next(iter(streams))
            stream = streams.pop(number)
            begun = stream.reply or number == cut or (self._unread and not streams)
            stream.fail("truncated" if reason == "closed" and begun else reason)

    def receive(self, data: bytes) -> None:
        """Raises ValueError if the server breaks the protocol."""
        if self._unread:
            data = self._unread + data
        at = 0
        size = len(data)
        streams = self.streams
        while size - at >= 9:
            first, flags, number = _unpack(data, at)
            kind = first & 255
            start = at + 9
            end = start + (first >> 8)
            if end > size:
                if end - start > _FIRST_FRAME or not (self.ready or kind == SETTINGS):
                    raise ValueError("no frame")
                break
            payload, at = data[start:end], end
            if kind > HEADERS or flags & (_PADDED | _WEIGHTED) or self._begun or (kind and not flags & _END_HEADERS):
                whole = self._unusual(kind, flags, number & _LARGEST, payload)
                if not whole:
                    continue
                kind, flags, payload = whole
            if kind == DATA:
                self._taken += end - start
            stream = streams.get(number & _LARGEST)
            if stream is None:
                continue
            trailers = None
            if kind == DATA:
                if not stream.data:
                    stream.data = payload
                elif type(stream.data) is bytes:
                    stream.data = bytearray(stream.data + payload)
                else:
                    stream.data += payload
                if len(stream.data) > self._max_reply:
                    self.cancel(stream)
                    stream.fail("too_large")
                    continue
            elif stream.reply:
                trailers = _blocks[payload]
            else:
                block = _blocks[payload]
                if block.status >= 200:  # an interim reply is passed over
                    stream.reply, stream.began = block, self.now
            if flags & _END_STREAM:
                if not stream.reply:
                    raise ValueError("a reply has no status")
                if self._blocked and stream.number in self._blocked:  # it answered before it had the whole request
                    self.cancel(stream)
                else:
                    del streams[stream.number]
                stream.complete(stream.reply, bytes(stream.data), trailers)
        self._unread = data[at:]
        if self._taken > _LARGEST // 2:
            self.out.append(_frame(WINDOW, 0, 0, self._taken.to_bytes(4)))
            self._taken = 0

    def _unusual(self, kind: int, flags: int, number: int, payload: bytes) -> tuple[int, int, bytes] | None:
        """Returns data, or a whole header block, as a plain frame."""
        if (kind == CONTINUATION) != bool(self._begun) or kind == PUSH or not (self.ready or kind == SETTINGS):
            raise ValueError("a frame is out of place")
        if self._begun:
            first_flags, first_number, start = self._begun
            self._begun = None
            kind = HEADERS
            flags |= first_flags & _END_STREAM
            payload = start + payload
            if number != first_number or len(payload) > MOST_BYTES:
                raise ValueError("a header block does not end")
        elif kind > HEADERS:
            try:
                self._control(kind, flags, number, payload)
            except struct.error as error:
                raise ValueError(error) from None
            return None
        else:
            skipped = padding = 0
            if flags & _PADDED:
                skipped = 1
                padding = int.from_bytes(payload[:1])
            if kind == HEADERS and flags & _WEIGHTED:
                skipped += 5
            if skipped + padding > len(payload):
                raise ValueError("too much padding")
            payload = payload[skipped : len(payload) - padding]
        if kind == HEADERS and not flags & _END_HEADERS:
            self._begun = flags, number, payload
            return None
        return kind, flags, payload

    def _control(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        if kind == WINDOW:
            more = struct.unpack(">I", payload)[0] & _LARGEST
            if not number:
                self.window += more
            elif number in self._blocked:
                rest, window = self._blocked[number]
                self._blocked[number] = rest, window + more
        elif kind == SETTINGS and not flags & _ACK:
            self._settle(dict(struct.iter_unpack(">HI", payload)))
        elif kind == PING and not flags & _ACK:
            self.out.append(_frame(PING, _ACK, 0, payload))
        elif kind == RESET and number in self.streams:
            self._reset(number, struct.unpack(">I", payload)[0])
        elif kind == GOAWAY:
            last = struct.unpack_from(">I", payload)[0] & _LARGEST
            self.retiring = True
            for later in [each for each in self.streams if each > last]:
                self._blocked.pop(later, None)
                if unseen := self.streams.pop(later, None):
                    unseen.turn_away(last > 0)
        if self._blocked:
            self._unblock()

    def _reset(self, number: int, code: int) -> None:
        unforeseen = self.retiring or len(self.streams) > self.limit  # the server's word was on its way
        was_full = len(self.streams) == self.limit
        stream = self.streams.pop(number)
        self._blocked.pop(number, None)
        if code != _REFUSED or stream.reply:
            stream.fail("reset")
        elif unforeseen:
            stream.turn_away(False)
        elif was_full:  # a busy server still counts a stream that it has answered, and would refuse a second try here
            self.limit -= 1
            self.retiring = not self.limit
            stream.turn_away(False)
        else:
            stream.refuse()

    def _settle(self, settings: dict[int, int]) -> None:
        change = settings.get(_STREAM_WINDOW, self._stream_window) - self._stream_window
        self._blocked = {number: (rest, window + change) for number, (rest, window) in self._blocked.items()}
        self._stream_window += change
        self._frame_size = max(settings.get(_FRAME_SIZE, self._frame_size), _FIRST_FRAME)
        self.limit = min(settings.get(_MOST_STREAMS, self.limit), MOST_STREAMS)
        self.ready = True
        self.out.append(_frame(SETTINGS, _ACK, 0))
