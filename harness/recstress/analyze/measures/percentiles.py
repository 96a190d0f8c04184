"""Percentiles of latency, in two forms. In neither does failing fast pass for speed."""

import math
from functools import partial

import numpy as np
import pandas as pd

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_LIST, NO_REQUEST, Margins, Measure, PerRequest, Unknown
from recstress.analyze.statistics.intervals import STRETCHES
from recstress.analyze.statistics.tally import Exact, Percentile, Tally
from recstress.scenario.gates import percentile_of

_LATENCY_SHARE = 0.1
_TAIL_SHARE = 0.5


def _of_waits(point: float, records: Records) -> Tally | Unknown:
    """Quick failures are left out."""
    waited = (records.requests["usable"] | (records.requests["code"] == 408)).to_numpy()
    if not waited.any():
        return NO_LIST
    edges = np.searchsorted(records.stretches, np.arange(STRETCHES + 1))
    return Percentile(list(records.latencies_between(edges, waited)), point)


def _of_all(point: float, records: Records) -> Tally | Unknown:
    """A request that got no list is slower than any limit."""
    if not records.count:
        return NO_REQUEST
    waits = records.times(chosen=records.requests["usable"])
    (value,) = waits.percentiles([point], endless=records.count - len(waits))
    return Exact(value)


def _slower_than(requests: pd.DataFrame, limit_ms: float) -> pd.Series:
    return ~requests["usable"] | (requests["latency_ms"] > limit_ms)


def _margin(margins: Margins, baseline: float) -> float:
    return max(margins.latency_ms, _LATENCY_SHARE * baseline)


def _tail_margin(margins: Margins, baseline: float) -> float:
    """Wider, since one pause of the machine moves the slowest hundredth of a short run."""
    return max(2.5 * margins.latency_ms, _TAIL_SHARE * baseline)


def gated_by(gate: str) -> Measure:
    point = percentile_of(gate)
    fewest = math.ceil(round(100 / (100 - point), 6)) if point < 100 else 1  # so that one can lie beyond it
    per_request = PerRequest(misses=_slower_than, share_allowed=lambda _: 1 - point / 100)
    return Measure(
        gate, gate, "ms", partial(_of_all, point), gate=gate, fewest=fewest, per_request=per_request, timed=True
    )


MEASURES = [
    Measure("p50", "p50", "ms", partial(_of_waits, 50), margin=_margin, timed=True, by_level=True),
    Measure("p95", "p95", "ms", partial(_of_waits, 95), margin=_margin, timed=True),
    Measure("p99", "p99", "ms", partial(_of_waits, 99), margin=_tail_margin, timed=True, by_level=True),
]
