"""Times of any number of messages, with exact percentiles in bounded memory."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from recstress.errors import Refusal

STORED = {"latency_ms": np.float64, "best_ms": np.float64, "service_ms": np.float32, "send_lag_ms": np.float32}
_AT_ONCE = 2**21
_DROPPED_BITS = 13  # of a 32-bit float, which leaves bins a thousandth wide


def _bins(values: np.ndarray) -> np.ndarray:
    return np.maximum(values.astype(np.float32).view(np.int32), 0) >> _DROPPED_BITS


class Values:
    def __init__(self, size: int, parts: Callable[[], Iterable[np.ndarray]]) -> None:
        self._size, self._parts = size, parts

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[np.ndarray]:
        return (part for part in self._parts() if len(part))

    def __add__(self, other: "Values") -> "Values":
        return Values(len(self) + len(other), lambda: chain(self, other))

    def percentiles(self, points: Sequence[float], endless: int = 0) -> list[float]:
        """Nearest rank, so each is a value that was measured. There are `endless` more, each larger than any."""
        shares = np.divide(points, 100) - 1e-12  # in floating point, 7% of 100 is a little over 7
        ranks = np.maximum(np.ceil(shares * (self._size + endless)).astype(np.int64) - 1, 0)
        found = np.full(len(ranks), np.inf)
        if (finite := ranks < self._size).any():
            found[finite] = self.at(ranks[finite])
        return list(map(float, found))

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """Of many values, a first pass finds the narrow bins in which the ranks lie, and a second sorts just those."""
        if self._size <= _AT_ONCE:
            return np.asarray(np.sort(np.concatenate(list(self)))[ranks])
        counts = np.zeros(size := 2 ** (31 - _DROPPED_BITS), np.int64)
        for part in self:
            counts += np.bincount(_bins(part), minlength=size)
        bins, wanted = np.searchsorted(np.cumsum(counts), ranks, side="right"), np.zeros(size, bool)
        wanted[bins] = True
        pieces = (np.unique(part[wanted[_bins(part)]], return_counts=True) for part in self)
        values, times = map(np.concatenate, zip(*pieces, strict=True))
        order, skipped = np.argsort(values), np.cumsum(counts * ~wanted)[bins]
        return np.asarray(values[order[np.searchsorted(np.cumsum(times[order]), ranks - skipped, side="right")]])


class Store:
    """The times of the messages that a cell stands for, in temporary files. Those of a cell start at its `at`."""

    def __init__(self) -> None:
        self._files = {column: tempfile.TemporaryFile() for column in STORED}  # noqa: SIM115
        self._size = 0
        for file in self._files.values():
            weakref.finalize(self, file.close)

    def add(self, records: pd.DataFrame, order: np.ndarray) -> int:
        """Returns the place of the first."""
        try:
            for column, file in self._files.items():
                file.write(records[column].to_numpy(STORED[column])[order].data)
                file.flush()
        except OSError as error:
            raise Refusal(f"cannot write to {tempfile.gettempdir()}: {error.strerror}; set TMPDIR elsewhere") from None
        first, self._size = self._size, self._size + len(order)
        return first

    def read(self, column: str, starts: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
        order, dtype = np.argsort(starts), np.dtype(STORED[column])
        for cells in np.split(order, np.flatnonzero(np.diff(starts[order] // _AT_ONCE)) + 1) if len(order) else ():
            first, sizes = int(starts[cells[0]]), counts[cells]
            places, ends = starts[cells] - first, np.cumsum(sizes)
            span = np.memmap(self._files[column], dtype, "r", first * dtype.itemsize, int(places[-1] + sizes[-1]))
            if ends[-1] < len(span):
                yield np.asarray(span)[np.repeat(places - ends + sizes, sizes) + np.arange(ends[-1])]
            else:
                yield np.array(span)
