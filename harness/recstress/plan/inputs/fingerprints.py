"""Short marks of what was read from the user's files, so that two runs can be known to have had the same traffic.

They follow from the content as it was understood, and not from a file's name, format or compression.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from recstress.plan.inputs.spool import Section, packed

_AT_ONCE = 2**22  # bytes


def of_sections(spool: IO[bytes], *sections: Section | None) -> str:
    spool.flush()
    total = 0
    for section in filter(None, sections):
        end = section.start + section.count * np.dtype(section.dtype).itemsize
        for start in range(section.start, end, _AT_ONCE):
            total = zlib.crc32(os.pread(spool.fileno(), min(_AT_ONCE, end - start), start), total)
    return f"{total:08x}"


class EventsFingerprint:
    """Each column has a sum of its own, so it does not matter where the batches are cut."""

    def __init__(self, most: float, further: Iterable[str] = ()) -> None:
        """It covers the first `most` events, with the usual columns and some `further` ones."""
        self._sums = dict.fromkeys(("time_ms", "kind", "publisher", "user", "item", *further), 0)
        self._left = most

    def passing(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            counted = batch[: int(min(self._left, len(batch)))]
            self._left -= len(counted)
            for name, total in self._sums.items():
                self._sums[name] = zlib.crc32(_content(counted[name]), total)
            yield batch

    def text(self) -> str:
        return "".join(f"{total:08x}" for total in self._sums.values())


def _content(column: pa.Array) -> memoryview:
    if not pa.types.is_string(column.type):
        return column.to_numpy().data  # type: ignore[no-any-return]
    return packed(column).data
