"""Ids of readers, items and publishers."""

from array import array
from collections.abc import Sequence

Id = int | str
Ids = bytes | list[Id]  # as 64-bit numbers, if all are numbers
NOBODY = 0  # an anonymous reader, or a page that is no item


def canonical(value: Id) -> Id:
    """One form for each id, so that 17 and "17" are equal while "017" stays text."""
    if isinstance(value, int):
        return value if 0 <= value < 2**63 else str(value)
    if value.isascii() and value.isdigit() and len(value) < 20 and (value[0] != "0" or value == "0"):
        return canonical(int(value))
    return value


def pack_ids(ids: Sequence[Id]) -> Ids:
    try:
        return array("q", ids).tobytes()  # type: ignore[type-var]
    except TypeError:
        return list(ids)
