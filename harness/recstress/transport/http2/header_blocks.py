"""HTTP/2's header blocks. Neither side keeps a table of earlier headers, so a block always means the same."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import hpack
from hpack.huffman_table import decode_huffman

NO_TABLE = b"\x20"  # a block must say so after a server has lowered its table's size, and may at any time
MOST_BYTES = 2**16
_LONGEST_KEPT = 2000
Pairs = list[tuple[bytes, bytes]]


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


def _after_string(block: bytes, at: int) -> int:
    length = block[at] & 127
    if length < 127:
        return at + 1 + length
    length, at = _number(block, at, 127)
    return at + length


@lru_cache(1024)
def _whole_field(encoded: bytes) -> Pairs:
    return [(key, value) for key, value in hpack.Decoder().decode(encoded, raw=True)]


@lru_cache(1024)
def _literal_field(encoded: bytes, value_at: int) -> Pairs:
    """Its name is decoded apart, since that comes again even if its value never does."""
    ((key, _),) = _whole_field(encoded[:value_at] + string(b""))
    length, start = _number(encoded, value_at, 127)
    value = encoded[start:]
    if len(value) < length:
        raise ValueError("a header is cut short")
    return [(key, decode_huffman(value) if encoded[value_at] > 127 else value)]


def _pairs(block: bytes) -> Pairs:
    """A field's first bits tell its sort, and how many are left for an index (RFC 7541, section 6)."""
    pairs: Pairs = []
    at = 0
    while at < len(block):
        start = at
        first = block[at]
        if first > 127 or 31 < first < 64:  # all of it is in a table, or it is the table's new size
            _, at = _number(block, at, 127 if first > 127 else 31)
            pairs += _whole_field(block[start:at])
        else:
            index_of_name, at = _number(block, at, 63 if first > 63 else 15)
            value_at = at if index_of_name else _after_string(block, at)
            at = _after_string(block, value_at)
            pairs += _literal_field(block[start:at], value_at - start)
    return pairs


def decode(block: bytes) -> Pairs:
    """Field by field, since most repeat even where a reply has an id of its own. Raises ValueError."""
    try:
        return _pairs(block)
    except (hpack.HPACKError, IndexError) as error:
        raise ValueError(error) from None


class Blocks(dict[bytes, Block]):
    """Those that have been read before."""

    def __missing__(self, block: bytes) -> Block:
        pairs = decode(block)
        named = dict(pairs)
        status = int(named.get(b":status", 0))
        length = int(named[b"content-length"]) if b"content-length" in named else None
        grpc_status = int(named[b"grpc-status"]) if b"grpc-status" in named else None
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
