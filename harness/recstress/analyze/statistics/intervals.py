"""95% intervals. Errors come in bursts, so the unit of chance is a stretch of the run and not a request."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

STRETCHES = 20  # into which a run is cut
_MOST_STEPS = 120
Interval = list[float] | None


def batch_means(counted: np.ndarray, wholes: np.ndarray) -> Interval:
    """For sum(counted) / sum(wholes), from their sums in each stretch."""
    if len(counted) < 2:
        return None
    value = counted.sum() / wholes.sum()
    error = np.std(counted - value * wholes, ddof=1) * np.sqrt(len(counted)) / wholes.sum()
    margin = special.stdtrit(len(counted) - 1, 0.975) * error
    return [float(value - margin), float(value + margin)]


def interval_of(resampled: np.ndarray, value: float) -> list[float]:
    """From the values of the resamples. It always holds the value itself."""
    low, high = np.nanquantile(resampled, [0.025, 0.975]).tolist()
    return [min(low, value), max(high, value)]


def reach_of(interval: Interval) -> float:
    """Half its width."""
    return float(np.ptp(interval)) / 2 if interval else 0


def time_steps(length: float) -> np.ndarray:
    """The edges of the intervals that a run's timeline is drawn in."""
    least = max(length / _MOST_STEPS, min(0.5, length / 20))
    power_of_ten = 10.0 ** math.floor(math.log10(least))
    width = min(factor * power_of_ten for factor in (1, 2, 5, 10) if factor * power_of_ten >= least)
    return np.append(np.arange(max(round(length / width), 1)) * width, length)


def stretches(counts: np.ndarray) -> np.ndarray:
    """For rows in time order, those at which stretches of about as many messages start."""
    ends = np.cumsum(counts)
    count = min(STRETCHES, ends[-1])
    return np.unique(np.searchsorted(ends, np.arange(count) * ends[-1] // count, side="right"))


def ratio(counted: ArrayLike, whole: ArrayLike, starts: np.ndarray) -> tuple[float | None, Interval]:
    """The share sum(counted) / sum(whole) for values in time order, with its interval."""
    counted = np.asarray(counted, float)
    whole = np.asarray(whole, float)
    total = whole.sum()
    if not total:
        return None, None
    interval = batch_means(np.add.reduceat(counted, starts), np.add.reduceat(whole, starts))
    if interval:
        interval = np.clip(interval, 0, 1).tolist()
    return float(counted.sum() / total), interval


def binomial(successes: int, trials: int) -> Interval:
    """Clopper and Pearson's, for independent draws."""
    if not trials:
        return None
    low = special.betaincinv(successes, trials - successes + 1, 0.025) if successes else 0
    high = special.betaincinv(successes + 1, trials - successes, 0.975) if successes < trials else 1
    return [float(low), float(high)]
