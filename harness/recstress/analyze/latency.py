"""How latencies are spread."""

import math

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import ArrayLike

from recstress.analyze.intervals import percentiles

HISTOGRAM_MS, BIN_MS = 250, 2


class Spread(Struct, frozen=True):
    mean: float | None = None
    min: float | None = None
    max: float | None = None
    sd: float | None = None
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None
    p999: float | None = msgspec.field(default=None, name="p99.9")


def spread(values: ArrayLike) -> Spread:
    values = np.asarray(values, float)
    if not len(values):
        return Spread()
    mean, least, most, sd = map(float, (values.mean(), values.min(), values.max(), values.std(ddof=len(values) > 1)))
    p50, p95, p99, p999 = percentiles(values, (50, 95, 99, 99.9))
    return Spread(mean, least, most, sd, p50, p95, p99, p999 if len(values) >= 1000 else None)


class Distribution(Struct, frozen=True):
    bin_ms: int
    counts: list[int]
    beyond: int
    percentiles: list[float]
    latency_ms: list[float]


def distribution(latency_ms: pd.Series) -> Distribution:
    """The histogram's bins are closed on the right, so that the one which ends at the deadline holds no late reply."""
    bins = np.maximum(np.ceil(latency_ms[latency_ms <= HISTOGRAM_MS] / BIN_MS).astype(int) - 1, 0)
    nines = np.arange(0, math.log10(len(latency_ms)) + 0.05, 0.05) if len(latency_ms) else np.empty(0)
    points = (100 * (1 - 10**-nines)).tolist()
    counts = np.bincount(bins, minlength=HISTOGRAM_MS // BIN_MS).tolist()
    tail = percentiles(latency_ms, points) if points else []
    return Distribution(BIN_MS, counts, len(latency_ms) - len(bins), points, tail)
