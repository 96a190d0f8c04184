"""HTTP/2's header blocks. Neither side keeps a table of earlier headers, so a block always means the same."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import hpack

NO_TABLE = b"\x20"  # a block must say so after a server has lowered its table's size, and may at any time
MOST_BYTES = 2**16
_LONGEST_KEPT = 2000


class Block(NamedTuple):
    """Of a reply."""

    text: bytes  # as HTTP/1 would have it
    status: int  # 0 in trailers
    length: int | None
    encoded: bool
    grpc_status: int | None


def string(value: bytes) -> bytes:
    rest = len(value) - 127
    if rest < 0:
        return b"%c%b" % (len(value), value)
    size = bytearray([127])
    while rest > 127:
        rest, low = divmod(rest, 128)
        size.append(low | 128)
    return b"%b%c%b" % (bytes(size), rest, value)


def name(text: str) -> bytes:
    """The start of a field, to be followed by the `string` of its value."""
    return b"\0" + string(text.lower().encode())


def encode(headers: Iterable[tuple[str, str]]) -> bytes:
    return b"".join([name(key) + string(value.strip().encode()) for key, value in headers])


def _number(block: bytes, at: int, most: int) -> tuple[int, int]:
    """An integer whose first byte holds up to `most`, and the place after it."""
    value = block[at] & most
    at += 1
    more = value == most
    shift = 0
    while more and shift < 35:
        value += (block[at] & 127) << shift
        more = block[at] > 127
        at += 1
        shift += 7
    return value, at


def _fields(block: bytes) -> Iterator[bytes]:
    """A field's first bits tell its sort, and how many are left for an index (RFC 7541, section 6)."""
    at = 0
    while at < len(block):
        start = at
        first = block[at]
        if first > 127:  # all of it is in a table
            _, at = _number(block, at, 127)
        elif 31 < first < 64:  # the table's new size
            _, at = _number(block, at, 31)
        else:
            index_of_name, at = _number(block, at, 63 if first > 63 else 15)
            strings = 1 if index_of_name else 2
            for _ in range(strings):
                length, at = _number(block, at, 127)
                at += length
        yield block[start:at]


@lru_cache(1024)
def _field(encoded: bytes) -> list[tuple[bytes, bytes]]:
    return [(key, value) for key, value in hpack.Decoder().decode(encoded, raw=True)]


def decode(block: bytes) -> list[tuple[bytes, bytes]]:
    """Field by field, since most repeat even where a reply has an id of its own. Raises ValueError."""
    try:
        return [pair for field in _fields(block) for pair in _field(field)]
    except (hpack.HPACKError, IndexError) as error:
        raise ValueError(error) from None


class Blocks(dict[bytes, Block]):
    """Those that have been read before."""

    def __missing__(self, block: bytes) -> Block:
        pairs = decode(block)
        named = dict(pairs)
        status = int(named.get(b":status", 0))
        length, grpc_status = (int(named[key]) if key in named else None for key in (b"content-length", b"grpc-status"))
        if not 0 <= status <= 999 or not 0 <= (grpc_status or 0) <= 999:
            raise ValueError("no status")
        lines = b"".join([b"\r\n%b: %b" % (key, value) for key, value in pairs if key != b":status"])
        text = b"HTTP/2 %d%b" % (status, lines) if status else lines
        found = Block(text, status, length, b"content-encoding" in named, grpc_status)
        if len(self) >= 1024:
            self.clear()
        if len(block) <= _LONGEST_KEPT:
            self[block] = found
        return found
