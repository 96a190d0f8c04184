"""95% intervals. Errors come in bursts, so the unit of chance is a stretch of the run and not a request."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

BLOCKS = 20
Interval = list[float] | None


def batch_means(parts: np.ndarray, wholes: np.ndarray) -> Interval:
    """For sum(parts) / sum(wholes), from their sums in each stretch."""
    if len(parts) < 2:
        return None
    value = parts.sum() / wholes.sum()
    error = np.std(parts - value * wholes, ddof=1) * np.sqrt(len(parts)) / wholes.sum()
    margin = special.stdtrit(len(parts) - 1, 0.975) * error
    return [float(value - margin), float(value + margin)]


def ratio(part: ArrayLike, whole: ArrayLike) -> tuple[float | None, Interval]:
    """The share sum(part) / sum(whole) for values in time order, with its interval."""
    part, whole = np.asarray(part, float), np.asarray(whole, float)
    if not (total := whole.sum()):
        return None, None
    blocks = min(BLOCKS, len(part))
    starts = np.arange(blocks) * len(part) // blocks
    interval = batch_means(np.add.reduceat(part, starts), np.add.reduceat(whole, starts))
    return float(part.sum() / total), interval and np.clip(interval, 0, 1).tolist()


def binomial(successes: int, trials: int) -> Interval:
    """Clopper and Pearson's, for independent draws."""
    if not trials:
        return None
    low = special.betaincinv(successes, trials - successes + 1, 0.025) if successes else 0
    high = special.betaincinv(successes + 1, trials - successes, 0.975) if successes < trials else 1
    return [float(low), float(high)]


def percentiles(values: ArrayLike, points: ArrayLike) -> list[float]:
    """Nearest rank: each result is a value that was measured, never rounded or interpolated."""
    shares = np.maximum(np.divide(points, 100) - 1e-12, 0)  # in floating point, 7% of 100 is a little over 7
    return list(map(float, np.quantile(np.asarray(values), shares, method="inverted_cdf")))
