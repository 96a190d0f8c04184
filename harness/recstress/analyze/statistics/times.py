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
    """Times that are read in pieces, as often as they are needed."""

    def __init__(self, size: int, pieces: Callable[[], Iterable[np.ndarray]]) -> None:
        self._size = size
        self._pieces = pieces

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[np.ndarray]:
        return (piece for piece in self._pieces() if len(piece))

    def __add__(self, other: "Values") -> "Values":
        return Values(len(self) + len(other), lambda: chain(self, other))

    def percentiles(self, points: Sequence[float], endless: int = 0) -> list[float]:
        """Nearest rank, so each is a value that was measured. There are `endless` more, each larger than any."""
        shares = np.divide(points, 100) - 1e-12  # in floating point, 7% of 100 is a little over 7
        ranks = np.maximum(np.ceil(shares * (self._size + endless)).astype(np.int64) - 1, 0)
        found = np.full(len(ranks), np.inf)
        finite = ranks < self._size
        if finite.any():
            found[finite] = self.at(ranks[finite])
        return list(map(float, found))

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """Of many values, a first pass finds the narrow bins in which the ranks lie, and a second sorts just those."""
        if self._size <= _AT_ONCE:
            return np.asarray(np.sort(np.concatenate(list(self)))[ranks])
        size = 2 ** (31 - _DROPPED_BITS)
        counts = np.zeros(size, np.int64)
        for piece in self:
            counts += np.bincount(_bins(piece), minlength=size)
        bins = np.searchsorted(np.cumsum(counts), ranks, side="right")
        wanted = np.zeros(size, bool)
        wanted[bins] = True

        distinct = (np.unique(piece[wanted[_bins(piece)]], return_counts=True) for piece in self)
        values, repeats = map(np.concatenate, zip(*distinct, strict=True))
        order = np.argsort(values)
        skipped = np.cumsum(counts * ~wanted)[bins]  # below each rank, in the bins that were not read
        places = np.searchsorted(np.cumsum(repeats[order]), ranks - skipped, side="right")
        return np.asarray(values[order[places]])


class Store:
    """The times of the messages that a bundle stands for, in temporary files. Those of a bundle start at its `at`."""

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
        first = self._size
        self._size += len(order)
        return first

    def read(self, column: str, starts: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
        """The times of these bundles, a piece for each region of the file."""
        if not len(starts):
            return
        dtype = np.dtype(STORED[column])
        order = np.argsort(starts)
        new_regions = np.flatnonzero(np.diff(starts[order] // _AT_ONCE)) + 1
        for bundles in np.split(order, new_regions):
            first = int(starts[bundles[0]])
            places = starts[bundles] - first
            sizes = counts[bundles]
            ends = np.cumsum(sizes)
            span = np.memmap(self._files[column], dtype, "r", first * dtype.itemsize, int(places[-1] + sizes[-1]))
            if ends[-1] < len(span):  # other bundles lie between these
                yield np.asarray(span)[np.repeat(places - ends + sizes, sizes) + np.arange(ends[-1])]
            else:
                yield np.array(span)
