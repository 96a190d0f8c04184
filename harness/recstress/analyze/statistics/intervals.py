"""95% intervals. Errors come in bursts, so the unit of chance is a stretch of the run and not a request."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

BLOCKS, _MOST_STEPS = 20, 120
Interval = list[float] | None


def batch_means(parts: np.ndarray, wholes: np.ndarray) -> Interval:
    """For sum(parts) / sum(wholes), from their sums in each stretch."""
    if len(parts) < 2:
        return None
    value = parts.sum() / wholes.sum()
    error = np.std(parts - value * wholes, ddof=1) * np.sqrt(len(parts)) / wholes.sum()
    margin = special.stdtrit(len(parts) - 1, 0.975) * error
    return [float(value - margin), float(value + margin)]


def time_steps(length: float) -> np.ndarray:
    """The edges of the intervals that a run's timeline is drawn in."""
    least = max(length / _MOST_STEPS, min(0.5, length / 20))
    width = min(step for unit in (1, 2, 5, 10) if (step := unit * 10.0 ** math.floor(math.log10(least))) >= least)
    return np.append(np.arange(max(round(length / width), 1)) * width, length)


def stretches(counts: np.ndarray) -> np.ndarray:
    """For rows in time order, those at which stretches of about as many messages start."""
    ends = np.cumsum(counts)
    blocks = min(BLOCKS, ends[-1])
    return np.unique(np.searchsorted(ends, np.arange(blocks) * ends[-1] // blocks, side="right"))


def ratio(part: ArrayLike, whole: ArrayLike, starts: np.ndarray) -> tuple[float | None, Interval]:
    """The share sum(part) / sum(whole) for values in time order, with its interval."""
    part, whole = np.asarray(part, float), np.asarray(whole, float)
    if not (total := whole.sum()):
        return None, None
    interval = batch_means(np.add.reduceat(part, starts), np.add.reduceat(whole, starts))
    return float(part.sum() / total), interval and np.clip(interval, 0, 1).tolist()


def binomial(successes: int, trials: int) -> Interval:
    """Clopper and Pearson's, for independent draws."""
    if not trials:
        return None
    low = special.betaincinv(successes, trials - successes + 1, 0.025) if successes else 0
    high = special.betaincinv(successes + 1, trials - successes, 0.975) if successes < trials else 1
    return [float(low), float(high)]
