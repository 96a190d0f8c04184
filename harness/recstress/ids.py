"""Ids of users, items and publishers."""

import struct
from collections.abc import Sequence

Id = int | str
Ids = bytes | list[Id]  # as signed 64-bit numbers, if all are such
NOBODY = 0  # is sent for an anonymous user, and where there is no current item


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
        return list(ids)
