"""How latencies are spread."""

import math

import msgspec
import numpy as np
from msgspec import Struct

from recstress.analyze.statistics.times import Values

HISTOGRAM_MS = 250
BIN_MS = 2
_FEWEST_FOR_P999 = 1000
_STEP_IN_NINES = 0.05  # between the percentiles of the tail, where 99% is two nines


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
    # The values are read once, a batch at a time, as those of a long run do not fit in memory.
    by_batch = [(len(each), each.mean(dtype=float), each.var(dtype=float), each.min(), each.max()) for each in values]
    sizes, means, variances, least, most = np.array(by_batch, float).T
    mean = np.average(means, weights=sizes)
    squares = sizes @ (variances + (means - mean) ** 2)
    p50, p95, p99, p999 = values.percentiles((50, 95, 99, 99.9))
    return Spread(
        mean=float(mean),
        min=float(least.min()),
        max=float(most.max()),
        sd=math.sqrt(squares / max(len(values) - 1, 1)),
        p50=p50,
        p95=p95,
        p99=p99,
        p999=p999 if len(values) >= _FEWEST_FOR_P999 else None,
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
    if not len(latency_ms):
        return Distribution(BIN_MS, counts.tolist(), beyond=0, percentiles=[], latency_ms=[])
    for batch in latency_ms:
        bins = np.maximum(np.ceil(batch[batch <= HISTOGRAM_MS] / BIN_MS).astype(int) - 1, 0)
        counts += np.bincount(bins, minlength=len(counts))
    nines = np.arange(0, math.log10(len(latency_ms)) + _STEP_IN_NINES, _STEP_IN_NINES)
    points = (100 * (1 - 10**-nines)).tolist()
    return Distribution(
        BIN_MS,
        counts.tolist(),
        beyond=len(latency_ms) - int(counts.sum()),
        percentiles=points,
        latency_ms=latency_ms.percentiles(points),
    )
