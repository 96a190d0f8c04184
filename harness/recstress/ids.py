"""Ids of users, items and publishers."""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np

Id = int | str
NOBODY = 0  # is sent for an anonymous user, and where there is no current item


class Texts(msgspec.Struct, gc=False, array_like=True):
    """Ids in UTF-8, end to end. A number is spelt out."""

    data: bytes
    lengths: bytes  # as 32-bit numbers
    has_numbers: bool


Ids = bytes | Texts  # as signed 64-bit numbers, if all are such


def canonical(value: Id) -> Id:
    """One form for each id, so that 17 and "17" are equal while "017" stays text.

    A number is one that fits in 64 bits, with a sign or without.
    """
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**64 else str(value)
    digits = value.removeprefix("-")
    if digits.isascii() and digits.isdigit() and len(digits) <= 20 and (digits[0] != "0" or value == "0"):
        return canonical(int(value))
    return value


def pack_ids(ids: Sequence[Id]) -> Ids:
    try:
        return struct.pack(f"{len(ids)}q", *ids)  # three times as fast as an array
    except struct.error:
        return _pack_texts(ids)


def _pack_texts(ids: Sequence[Any]) -> Texts:
    """numpy finds the separators in a fraction of the time that it takes to ask each id for its length."""
    has_numbers = False
    try:
        joined = "\0".join(ids)
    except TypeError:
        has_numbers = True
        ids = list(map(str, ids))
        joined = "\0".join(ids)
    data = f"\0{joined}\0".encode(errors="replace")
    separators = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    if len(separators) == len(ids) + 1:
        return Texts(data.replace(b"\0", b""), (np.diff(separators) - 1).astype("<i4").tobytes(), has_numbers)
    texts = [each.encode(errors="replace") for each in ids]  # an id holds the separator
    return Texts(b"".join(texts), np.array(list(map(len, texts)), "<i4").tobytes(), has_numbers)


def unpack_ids(ids: Ids, start: int, end: int) -> list[bytes]:
    """Those from one place up to another, each spelt out."""
    if isinstance(ids, bytes):
        return [b"%d" % number for number in np.frombuffer(ids, np.int64)[start:end].tolist()]
    lengths = np.frombuffer(ids.lengths, "<i4")
    edges = accumulate(lengths[start:end].tolist(), initial=int(lengths[:start].sum()))
    return [ids.data[first:last] for first, last in pairwise(edges)]
