"""When: a load shape's rate over the run, its phases, and the world's clock that goes with it."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from recstress.plan.rows import CHUNK, Floats
from recstress.scenario.load_shapes import Load, Piece

DAY_MS = 86_400_000
MONDAY_MS = 1_456_099_200_000  # 22 February 2016, the first day of the paper's second period
_RISE = 1.5


class Timeline:
    def __init__(self, load: Load, log_start_ms: int | None = None) -> None:
        self.length = load.length
        self.speed = load.compression
        self.pieces = list(load.pieces())
        self.phases = list(dict.fromkeys(piece.phase for piece in self.pieces))
        self.start_ms = MONDAY_MS + load.start_hour * 3_600_000 if log_start_ms is None else log_start_ms
        self.edges = np.array([0, *(piece.end for piece in self.pieces)])
        self.rates = np.array([piece.rate for piece in self.pieces])
        self.expected = np.append(0, np.cumsum(self.rates * np.diff(self.edges)))  # messages, by each edge
        self._phase_of = np.array([self.phases.index(piece.phase) for piece in self.pieces])

    @property
    def most_arrivals(self) -> int:
        """More than this never come."""
        expected = float(self.expected[-1])
        return math.ceil(expected + 10 * math.sqrt(expected) + 100)

    def rises(self) -> list[Piece]:
        """The pieces at whose start the rate steps up by half or more."""
        return [after for before, after in pairwise(self.pieces) if after.rate >= _RISE * before.rate and after.rate]

    def arrivals(self, seed: int) -> Iterator[tuple[Floats, Floats]]:
        """Due times, each with a number in [0, 1). A Poisson process: unit steps along the expected count."""
        random = np.random.default_rng([seed, 2])
        reached = 0.0
        while reached < self.expected[-1]:
            marks = reached + np.cumsum(random.exponential(size=CHUNK))
            draws = random.random(CHUNK)
            due = np.interp(marks[marks < self.expected[-1]], self.expected, self.edges)
            if len(due):
                yield due, draws[: len(due)]
            reached = marks[-1]

    def piece_at(self, due: Floats) -> NDArray[np.intp]:
        return np.searchsorted(self.edges[1:-1], due, side="right")

    def phase_at(self, due: Floats) -> NDArray[np.intp]:
        return self._phase_of[self.piece_at(due)]

    def time_ms(self, due: Floats) -> NDArray[np.int64]:
        return self.start_ms + (due * self.speed * 1000).astype(np.int64)

    def day(self, time_ms: NDArray[np.int64]) -> NDArray[np.int64]:
        return time_ms // DAY_MS - self.start_ms // DAY_MS + 1
