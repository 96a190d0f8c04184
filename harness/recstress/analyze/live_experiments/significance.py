"""The tests on counts of requests and clicks: the paper's, and the one that decides."""

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray
from scipy import special

ALPHA = 0.05
UNEVEN = 0.001
_UNCOVERED = 1e-5
_NORMAL_FROM = 10_000  # the variance of a click count beyond which the sum equals the z-test


def z_test(
    base_requests: ArrayLike, base_clicks: ArrayLike, requests: ArrayLike, clicks: ArrayLike
) -> NDArray[np.float64]:
    """The pooled two-proportion test, for counts with at least one click."""
    base_n, base_c, n, c = (np.asarray(counts, float) for counts in (base_requests, base_clicks, requests, clicks))
    pooled = (base_c + c) / (base_n + n)
    standard_error = np.sqrt(pooled * (1 - pooled) * (1 / base_n + 1 / n))
    return np.asarray(2 * special.ndtr(-abs(c / n - base_c / base_n) / standard_error))


def paper_test(base_requests: int, base_clicks: int, requests: int, clicks: int) -> float:
    """Abba's p-value, as in the paper: the chance of so large a gap between two binomials at the pooled CTR."""
    if not base_requests or not requests or clicks * base_requests == base_clicks * requests:
        return 1.0
    gap = abs(clicks / requests - base_clicks / base_requests)
    pooled = (clicks + base_clicks) / (requests + base_requests)
    mean = base_requests * pooled
    variance = mean * (1 - pooled)
    if variance > _NORMAL_FROM:
        return float(z_test(base_requests, base_clicks, requests, clicks))
    # Abba sums over the baseline's likely counts and adds the mass that it left out. Few clicks have a longer tail.
    reach = -special.ndtri(_UNCOVERED / 2) * variance**0.5 + (6 if variance < 100 else 0)
    counts = np.arange(max(np.floor(mean - reach), 0), min(np.ceil(mean + reach), base_requests) + 1)
    below = np.floor((counts / base_requests - gap) * requests + 1e-9)
    above = np.ceil((counts / base_requests + gap) * requests - 1e-9)
    tails = np.minimum(
        scipy.stats.binom.cdf(below, requests, pooled) + scipy.stats.binom.sf(above - 1, requests, pooled), 1
    )
    return min(float(scipy.stats.binom.pmf(counts, base_requests, pooled) @ tails) + _UNCOVERED, 1.0)


def evidence(
    base_requests: ArrayLike, base_clicks: ArrayLike, requests: ArrayLike, clicks: ArrayLike
) -> NDArray[np.float64]:
    """For daily counts along the last axis, the log e-value after each day, signed by the direction of the difference.

    Each day on which both systems ran gives one score: the system's clicks against its share of that day's clicks.
    The scores go into the scale-invariant mixture t-test (Wang and Ramdas, "Anytime-valid t-tests and confidence
    sequences for Gaussian means with unknown variance", with c = 1), which learns the day-to-day noise from them.
    Their variance is never taken as less than binomial.
    """
    base_n, base_c, n, c = (np.asarray(counts, float) for counts in (base_requests, base_clicks, requests, clicks))
    total = np.maximum(base_n + n, 1)
    pooled = (base_c + c) / total
    variance = base_n * n / total * pooled * (1 - pooled)
    scores = np.divide(c - n * pooled, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 0)
    days = np.cumsum(variance > 0, axis=-1)
    sums = np.cumsum(scores, axis=-1)
    squares = np.maximum(np.cumsum(scores**2, axis=-1), sums**2 / np.maximum(days, 1) + np.maximum(days - 1, 1))
    log_e = -np.log1p(days) / 2 - days / 2 * np.log1p(-(sums**2) / ((days + 1) * squares))
    return np.asarray(np.sign(sums) * np.maximum(log_e, 0))


def verdicts(signed_evidence: NDArray[np.float64], comparisons: int) -> NDArray[np.str_]:
    """By Ville's inequality and a union bound, any of these is ever wrong with a chance of at most ALPHA."""
    enough = np.log(comparisons / ALPHA)
    return np.select([signed_evidence >= enough, signed_evidence <= -enough], ["better", "worse"], "undecided")


def split_chi_square(requests_a: ArrayLike, requests_b: ArrayLike) -> NDArray[np.float64]:
    """Against an even split of the traffic."""
    a, b = np.asarray(requests_a, float), np.asarray(requests_b, float)
    return np.asarray((a - b) ** 2 / np.maximum(a + b, 1))


def uneven(chi_square: ArrayLike) -> NDArray[np.bool_]:
    return np.asarray(special.chdtrc(1, np.asarray(chi_square)) < UNEVEN)


def rank_agreement(first: dict[str, float], second: dict[str, float]) -> float | None:
    """Kendall's tau over the systems that both have: 1 for the same order, -1 for the reverse."""
    shared = [name for name in first if name in second]
    if len(shared) < 2:
        return None
    tau = scipy.stats.kendalltau([first[name] for name in shared], [second[name] for name in shared]).statistic
    return None if np.isnan(tau) else float(tau)
