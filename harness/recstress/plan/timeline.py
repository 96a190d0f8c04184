"""A load shape as a rate that is constant in pieces, with the simulated clock that goes with it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recstress.scenario.load import Load

DAY_MS = 86_400_000
MONDAY_MS = 1_456_099_200_000  # 22 February 2016, the first day of the paper's second period
_RAMP_PIECES = 400
_DAY_PARTS = ("night", "morning", "afternoon", "evening")


class Piece(NamedTuple):
    start: float
    end: float
    rate: float
    phase: str
    story: float = 0  # share of the views that go to a breaking story
    broke: float = 0  # when that story broke


class Timeline:
    def __init__(self, load: Load, log_start_ms: int | None = None) -> None:
        self.length = load.length
        self.pieces = list(_SHAPES[load.shape](load))
        self.phases = list(dict.fromkeys(piece.phase for piece in self.pieces))
        diurnal = load.shape == "diurnal"
        self.speed = load.days * 86400 / self.length if diurnal else load.speed
        self.start_ms = (MONDAY_MS + (0 if diurnal else DAY_MS // 2)) if log_start_ms is None else log_start_ms
        self.edges = np.array([0, *(piece.end for piece in self.pieces)])
        self.rates = np.array([piece.rate for piece in self.pieces])
        self.expected = np.append(0, np.cumsum(self.rates * np.diff(self.edges)))
        self._phase_of = np.array([self.phases.index(piece.phase) for piece in self.pieces])

    def piece_at(self, due: NDArray[np.float64]) -> NDArray[np.intp]:
        return np.searchsorted(self.edges[1:-1], due, side="right")

    def phase_at(self, due: NDArray[np.float64]) -> NDArray[np.intp]:
        return self._phase_of[self.piece_at(due)]

    def time_ms(self, due: NDArray[np.float64]) -> NDArray[np.int64]:
        return self.start_ms + (due * self.speed * 1000).astype(np.int64)

    def day(self, time_ms: NDArray[np.int64]) -> NDArray[np.int64]:
        return time_ms // DAY_MS - self.start_ms // DAY_MS + 1


def _constant(load: Load) -> Iterator[Piece]:
    yield Piece(0, load.length, load.rate, "steady")


def _replay(load: Load) -> Iterator[Piece]:
    yield Piece(0, load.length, 0, "replay")


def _steps(load: Load) -> Iterator[Piece]:
    start = 0.0
    for number, step in enumerate(load.steps, 1):
        yield Piece(start, start + step.duration, step.rate, step.name or f"step-{number}")
        start += step.duration


def _ramp(load: Load) -> Iterator[Piece]:
    for index, (start, end) in enumerate(pairwise(np.linspace(0, load.length, _RAMP_PIECES + 1).tolist())):
        rate = load.start_rate + (load.rate - load.start_rate) * (index + 0.5) / _RAMP_PIECES
        yield Piece(start, end, rate, f"ramp-{4 * index // _RAMP_PIECES + 1}")


def _diurnal(load: Load) -> Iterator[Piece]:
    hours = 24 * load.days
    weights = np.outer(np.resize(load.weekdays, load.days), load.hourly).ravel()
    rates = (load.rate * weights / weights.mean()).tolist()
    hour = load.length / hours
    bursts = [
        (at := 24 * (burst.day - 1) + burst.hour, min(at + burst.hours, hours), burst.factor) for burst in load.bursts
    ]
    for start, end in pairwise(sorted({*range(hours + 1), *(edge for burst in bursts for edge in burst[:2])})):
        piece = Piece(start * hour, end * hour, rates[int(start)], _DAY_PARTS[int(start) % 24 // 6])
        for broke, over, factor in bursts:
            if broke <= start < over:
                piece = piece._replace(
                    rate=piece.rate * factor, phase="burst", story=1 - 1 / factor, broke=broke * hour
                )
        yield piece


_SHAPES = {"constant": _constant, "steps": _steps, "ramp": _ramp, "diurnal": _diurnal, "replay": _replay}
