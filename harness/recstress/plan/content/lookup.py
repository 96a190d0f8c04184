"""Values from the user's files, by id: the views of a user, and the cells of a column."""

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

    def cells(self, ids: list[Id]) -> list[bytes | None]:
        """Each id's one value, as JSON."""
        return [text or None for text in self._texts(ids, 1, None)]

    def latest(self, ids: list[Id], most: Codes, before_ms: Codes | None) -> list[list[Any]]:
        """The last values of each of one or more ids, oldest first."""
        return list(msgspec.json.decode(b"[[%b]]" % b"],[".join(self._texts(ids, most, before_ms))))

    def _texts(self, ids: list[Id], most: Codes | int, before_ms: Codes | None) -> list[bytes]:
        keys = keys_of(ids)
        firsts = np.searchsorted(self._keys, keys, side="left")
        ends = np.searchsorted(self._keys, keys, side="right")
        if before_ms is not None:
            ends = self._first_from(before_ms, firsts, ends)
        starts = self._edges[np.maximum(firsts, ends - most)]
        last_commas = np.maximum(self._edges[ends] - 1, starts)
        return self._text.pieces(starts, last_commas)

    def _first_from(self, time_ms: Codes, low: Codes, high: Codes) -> Codes:
        """In each span, the first place that is not before its time. One binary search serves all the spans."""
        for _ in range(int((high - low).max()).bit_length()):
            middle = (low + high) >> 1
            is_before = (self._times.take(middle, mode="clip") < time_ms) & (middle < high)
            low = np.where(is_before, middle + 1, low)
            high = np.where(is_before, high, middle)
        return low
