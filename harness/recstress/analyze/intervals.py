"""95% intervals. Errors come in bursts, so the unit of chance is a stretch of the run and not a request."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

BLOCKS = 20
Interval = list[float] | None


def ratio(part: ArrayLike, whole: ArrayLike) -> tuple[float | None, Interval]:
    """sum(part) / sum(whole) for values in time order, with its interval by the method of batch means."""
    part, whole = np.asarray(part, float), np.asarray(whole, float)
    if not (total := whole.sum()):
        return None, None
    value, blocks = float(part.sum() / total), min(BLOCKS, len(part))
    if blocks < 2:
        return value, None
    residuals = np.add.reduceat(part - value * whole, np.arange(blocks) * len(part) // blocks)
    margin = float(special.stdtrit(blocks - 1, 0.975) * np.sqrt((residuals**2).sum() * blocks / (blocks - 1)) / total)
    return value, [max(value - margin, 0.0), min(value + margin, 1.0)]


def binomial(successes: int, trials: int) -> Interval:
    """Clopper and Pearson's, for clicks, which are drawn independently."""
    if not trials:
        return None
    low = special.betaincinv(successes, trials - successes + 1, 0.025) if successes else 0
    high = special.betaincinv(successes + 1, trials - successes, 0.975) if successes < trials else 1
    return [float(low), float(high)]
