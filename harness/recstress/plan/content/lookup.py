"""Values from the user's files, by id: the views of a user, and the cells of a column."""

import json
from typing import IO, Any

import msgspec
import numpy as np

from recstress.ids import Id
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.inputs.spool import Keyed, Text, mapped
from recstress.plan.rows import Codes


class Lookup:
    def __init__(self, spool: IO[bytes], keyed: Keyed) -> None:
        assert keyed.values.text
        self._keys = mapped(spool, keyed.keys)
        self._times = mapped(spool, keyed.times)
        self._edges = mapped(spool, keyed.values.numbers)
        self._text = Text(spool, keyed.values.text)
        self.mean_bytes = keyed.values.text.count // max(keyed.keys.count, 1)  # of a value

    def latest(self, ids: list[Id], most: Codes | int, before_ms: Codes | None = None) -> list[list[Any]]:
        """The last values of each of one or more ids, oldest first."""
        keys = keys_of(ids)
        firsts = np.searchsorted(self._keys, keys, side="left")
        ends = np.searchsorted(self._keys, keys, side="right")
        if before_ms is not None:
            ends = self._first_from(before_ms, firsts, ends)
        starts = self._edges[np.maximum(firsts, ends - most)]
        last_commas = np.maximum(self._edges[ends] - 1, starts)
        return _parsed(b"[[%b]]" % b"],[".join(self._text.pieces(starts, last_commas)))

    def _first_from(self, time_ms: Codes, low: Codes, high: Codes) -> Codes:
        """In each span, the first place that is not before its time. One binary search serves all the spans."""
        for _ in range(int((high - low).max()).bit_length()):
            middle = (low + high) >> 1
            is_before = (self._times.take(middle, mode="clip") < time_ms) & (middle < high)
            low = np.where(is_before, middle + 1, low)
            high = np.where(is_before, high, middle)
        return low


def _parsed(lists: bytes) -> list[list[Any]]:
    try:
        return list(msgspec.json.decode(lists))
    except msgspec.DecodeError:  # a cell holds NaN, or a number that is too large for a float
        return list(json.loads(lists))
