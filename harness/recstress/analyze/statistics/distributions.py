"""The distributions that a healthy run needs, from `scipy.special`.

Importing `scipy.stats` takes longer than analysing a small run. So a file that needs more than these says
`import scipy`, which loads `scipy.stats` only when it is first used.
"""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def binomial_at_least(count: int, tries: int, share: float) -> float:
    """The chance of so many marks or more, if each try is marked with the chance `share`."""
    if count > tries:
        return 0.0
    if count <= 0:
        return 1.0
    return float(special.betainc(count, tries - count + 1, share))


def binomial_at_most(count: int, tries: int, share: float) -> float:
    return binomial_at_least(tries - count, tries, 1 - share)


def binomial_quantile(chance: float, tries: int, share: float) -> int:
    """The least count of marks that is not exceeded with this chance."""
    return bisect_left(range(tries), chance, key=lambda count: binomial_at_most(count, tries, share))


def _log_choices(among: ArrayLike, chosen: ArrayLike) -> np.ndarray:
    """Minus infinity where there is no way to choose so many."""
    log_orders = special.gammaln(np.add(chosen, 1)) + special.gammaln(np.subtract(among, chosen) + 1)
    return np.asarray(special.gammaln(np.add(among, 1)) - log_orders)


def hypergeometric(count: ArrayLike, total: int, marked: ArrayLike, drawn: int) -> np.ndarray:
    """The chance of exactly so many marks among those drawn, if `marked` of the `total` have one."""
    ways = _log_choices(marked, count) + _log_choices(np.subtract(total, marked), np.subtract(drawn, count))
    return np.asarray(np.exp(ways - _log_choices(total, drawn)))


def hypergeometric_at_least(count: int, total: int, marked: int, drawn: int) -> float:
    if count > min(marked, drawn):
        return 0.0
    if count <= max(marked + drawn - total, 0):
        return 1.0
    most = min(marked, drawn)
    mean = marked * drawn // total
    reach = 50 + 20 * math.isqrt(most)  # over 40 standard deviations, past which the chances add nothing
    counts = np.arange(max(count, mean - reach), min(max(count, mean) + reach, most) + 1)
    return min(float(hypergeometric(counts, total, marked, drawn).sum()), 1.0)


def censored_median(times: np.ndarray, ended: np.ndarray) -> float:
    """By Kaplan and Meier's method. A wait that has not `ended` is known only to be longer than its time."""
    distinct, places, counts = np.unique(times, return_inverse=True, return_counts=True)
    waiting = counts[::-1].cumsum()[::-1]
    still_waiting = np.cumprod((waiting - np.bincount(places, ended)) / waiting)
    half = distinct[1 - still_waiting >= 0.5]
    return float(half[0]) if len(half) else math.inf
