"""What a measure keeps of the records: enough for its value, its interval, and a difference from another target."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from recstress.analyze.statistics.intervals import STRETCHES, Interval, batch_means, binomial, interval_of, reach_of
from recstress.analyze.statistics.times import Values

_RESAMPLES = 1000
_LATENCY_GRID = np.geomspace(0.01, 1e6, 4000)  # steps of half a percent
# How often each resample draws each stretch of the run. The second set is for a run that met another plan.
WEIGHTS, OTHER_WEIGHTS = (
    np.random.default_rng(0).multinomial(STRETCHES, [1 / STRETCHES] * STRETCHES, (2, _RESAMPLES)).astype(float)
)


class Tally(Protocol):
    @property
    def value(self) -> float: ...

    @property
    def interval(self) -> Interval: ...

    def resampled(self, weights: np.ndarray) -> np.ndarray:
        """The value in each resample; NaN where one drew nothing."""


@dataclass(frozen=True)
class Exact:
    """A fact about the run, with no chance in it."""

    value: float
    interval: Interval = None

    def resampled(self, weights: np.ndarray) -> np.ndarray:
        return np.full(len(weights), self.value)


class Ratio:
    """sum(counted) / sum(whole), where `stretches` says in which stretch of the run each entry lies."""

    def __init__(
        self, stretches: np.ndarray, counted: ArrayLike, whole: ArrayLike | None = None, most: float = 1
    ) -> None:
        self._counted = np.bincount(stretches, np.asarray(counted), STRETCHES)
        self._wholes = np.bincount(stretches, None if whole is None else np.asarray(whole), STRETCHES)
        self._most = most

    @property
    def value(self) -> float:
        return float(self._counted.sum() / self._wholes.sum())

    @property
    def total(self) -> float:
        return float(self._counted.sum())

    @property
    def interval(self) -> Interval:
        used = self._wholes != 0
        found = batch_means(self._counted[used], self._wholes[used])
        if not found:
            return None
        least = 0 if self.value >= 0 else -self._most
        return [float(end) for end in np.clip(found, least, self._most)]

    def resampled(self, weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(weights @ self._counted / (weights @ self._wholes))


class Share(Ratio):
    """Of marks that are true or false. Its interval is never narrower than if they were independent."""

    @property
    def if_independent(self) -> list[float]:
        return binomial(int(self._counted.sum()), int(self._wholes.sum())) or [0, 1]

    @property
    def interval(self) -> Interval:
        ends = [*(super().interval or ()), *self.if_independent]
        return [min(ends), max(ends)]


@dataclass(frozen=True)
class Approximate:
    """An estimate with a normal error."""

    value: float
    error: float
    least: float = 0

    @property
    def interval(self) -> Interval:
        reach = 1.96 * self.error
        return [float(end) for end in np.clip([self.value - reach, self.value + reach], self.least, 1)]

    def resampled(self, weights: np.ndarray) -> np.ndarray:
        return np.random.default_rng(weights[0].astype(int)).normal(self.value, self.error, len(weights))


@dataclass(frozen=True)
class Reported:
    """A figure as a summary gives it. Only its interval is left of how it varied over the run."""

    value: float
    interval: Interval

    def resampled(self, weights: np.ndarray) -> np.ndarray:
        return Approximate(self.value, reach_of(self.interval) / 1.96).resampled(weights)


class Percentile:
    def __init__(self, by_stretch: list[Values], point: float) -> None:
        self._point = point
        (self.value,) = sum(by_stretch[1:], by_stretch[0]).percentiles([point])
        size = len(_LATENCY_GRID)
        least = _LATENCY_GRID[0]
        step = np.log(_LATENCY_GRID[1] / least)
        self._histograms = np.zeros((STRETCHES, size), np.int64)
        for histogram, latency_ms in zip(self._histograms, by_stretch, strict=True):
            for piece in latency_ms:
                places = np.ceil(np.log(np.maximum(piece, least) / least) / step).astype(np.int64)
                histogram += np.bincount(np.minimum(places, size - 1), minlength=size)

    @property
    def interval(self) -> Interval:
        return interval_of(self.resampled(WEIGHTS), self.value)

    def resampled(self, weights: np.ndarray) -> np.ndarray:
        used = self._histograms.any(axis=0)
        cumulative = weights @ np.cumsum(self._histograms[:, used], axis=1)
        drawn = _LATENCY_GRID[used][(cumulative >= cumulative[:, -1:] * self._point / 100).argmax(axis=1)]
        return np.where(cumulative[:, -1] > 0, drawn, np.nan)
