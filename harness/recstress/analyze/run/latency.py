"""How latencies are spread."""

import math

import msgspec
import numpy as np
from msgspec import Struct

from recstress.analyze.statistics.times import Values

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


def spread(values: Values) -> Spread:
    if not len(values):
        return Spread()
    parts = [(len(part), part.mean(dtype=float), part.var(dtype=float), part.min(), part.max()) for part in values]
    sizes, means, variances, least, most = np.array(parts, float).T
    mean = np.average(means, weights=sizes)
    sd = math.sqrt(sizes @ (variances + (means - mean) ** 2) / max(len(values) - 1, 1))
    p50, p95, p99, p999 = values.percentiles((50, 95, 99, 99.9))
    return Spread(
        float(mean), float(least.min()), float(most.max()), sd, p50, p95, p99, p999 if len(values) >= 1000 else None
    )


class Distribution(Struct, frozen=True):
    bin_ms: int
    counts: list[int]
    beyond: int
    percentiles: list[float]
    latency_ms: list[float]


def distribution(latency_ms: Values) -> Distribution:
    """The histogram's bins are closed on the right, so that the one which ends at the deadline holds no late reply."""
    counts = np.zeros(HISTOGRAM_MS // BIN_MS, np.int64)
    for part in latency_ms:
        bins = np.maximum(np.ceil(part[part <= HISTOGRAM_MS] / BIN_MS).astype(int) - 1, 0)
        counts += np.bincount(bins, minlength=len(counts))
    nines = np.arange(0, math.log10(len(latency_ms)) + 0.05, 0.05) if len(latency_ms) else np.empty(0)
    points = (100 * (1 - 10**-nines)).tolist()
    tail = latency_ms.percentiles(points) if points else []
    return Distribution(BIN_MS, counts.tolist(), len(latency_ms) - int(counts.sum()), points, tail)
