"""A planned message. It is a numpy row while planned and analysed, and a plain tuple (`sendable`) while it is sent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK = 1024
REMEMBERED = 3  # the items of a session that its user remembers
ROW = np.dtype(
    [
        ("due", "f8"),
        ("kind", "i1"),
        ("target", "i1"),
        ("effects", "i8"),  # a bit for each effect; see routing.py
        ("publisher", "O"),
        ("user", "O"),
        ("item", "O"),
        ("limit", "i2"),
        ("time_ms", "i8"),
        ("region", "i4"),
        ("category", "i4"),
        ("content", "O"),  # None, or the Content of content/fields.py
        ("seq", "i8"),  # the place in the plan; a follow-up has that of its request, inverted
        ("publisher_index", "i4"),
        ("article", "i8"),  # the item's code in the catalogue, or -1
        ("anonymous", "?"),  # then the user is sent as 0, which can also be a real id
        ("no_item", "?"),  # likewise for the item
        ("session", "i8"),
        ("choice", "i1"),  # of a target with several calls, the page or call that a request turns into
        ("call", "i1"),  # its place among the target's calls; set as the page is sent
        ("interest", "i4"),
        ("draw", "f8"),  # the user clicks if this is below the chance of a click
        *((f"read{back}", "i8") for back in range(REMEMBERED)),
    ]
)
# The places in a sendable row.
DUE, KIND, TARGET, EFFECTS, PUBLISHER, USER, ITEM, LIMIT, TIME_MS, REGION, CATEGORY, CONTENT, PACKED, TRACE = range(14)
NUMBERS = np.dtype([(name, ROW[name]) for name in ROW.names or () if not ROW[name].hasobject])

Row = tuple[Any, ...]
Rows = NDArray[np.void]
Codes = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def blank(count: int) -> Rows:
    rows = np.zeros(count, ROW)
    rows["content"] = None
    for back in range(REMEMBERED):
        rows[f"read{back}"] = -1
    return rows


def sendable(rows: Rows, traceparents: list[bytes] | None = None) -> list[Row]:
    """The fields that go on the wire; all numbers as bytes, of which an array is quick to make again; the trace."""
    packed = rows[list(NUMBERS.names or ())].astype(NUMBERS).view(f"V{NUMBERS.itemsize}")
    fields = (rows[name].tolist() for name in (ROW.names or ())[:PACKED])
    return list(zip(*fields, packed.tolist(), traceparents or [b""] * len(rows), strict=True))


def mixed(keys: NDArray[Any], salt: int) -> NDArray[np.uint64]:
    """64 bits that depend only on the key and the salt (SplitMix64), so that nothing need be stored."""
    bits = (keys.astype(np.uint64) + np.uint64(salt * 0xD1B54A32D192ED03 % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def scatter(keys: NDArray[Any], salt: int) -> Floats:
    """As a number in [0, 1)."""
    return np.asarray((mixed(keys, salt) >> np.uint64(11)) / 2.0**53)


def remainder(numbers: Codes, divisor: int) -> Codes:
    """As `%`, which takes numpy three times as long."""
    return numbers - numbers // divisor * divisor


def choose(cumulative: Floats, uniform: Floats) -> Codes:
    """Indices, each with a chance in proportion to its step in `cumulative`."""
    return np.asarray(np.searchsorted(cumulative, uniform * cumulative[-1], side="right"))
