"""Percentiles of latency, in two forms. In neither does failing fast pass for speed."""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_LIST, NO_REQUEST, Margins, Measure, Unknown
from recstress.analyze.statistics.intervals import BLOCKS
from recstress.analyze.statistics.tally import Exact, Percentile, Tally
from recstress.scenario.gates import percentile_of

_LATENCY_SHARE, _TAIL_SHARE = 0.1, 0.5


def _of_waits(point: float, records: Records) -> Tally | Unknown:
    """Quick failures are left out."""
    waited = (records.requests["usable"] | (records.requests["code"] == 408)).to_numpy()
    if not waited.any():
        return NO_LIST
    requests, cuts = records.requests, pairwise(np.searchsorted(records.blocks, np.arange(BLOCKS + 1)))
    return Percentile([records.times(chosen=waited[slice(*cut)], of=requests.iloc[slice(*cut)]) for cut in cuts], point)


def _of_all(point: float, records: Records) -> Tally | Unknown:
    """A request that got no list is slower than any limit."""
    waits = records.times(chosen=records.requests["usable"])
    return Exact(waits.percentiles([point], endless=records.count - len(waits))[0]) if records.count else NO_REQUEST


def _margin(margins: Margins, baseline: float) -> float:
    return max(margins.latency_ms, _LATENCY_SHARE * baseline)


def _tail_margin(margins: Margins, baseline: float) -> float:
    """Wider, since one pause of the machine moves the slowest hundredth of a short run."""
    return max(2.5 * margins.latency_ms, _TAIL_SHARE * baseline)


def gated_by(gate: str) -> Measure:
    point = percentile_of(gate)
    fewest = math.ceil(round(100 / (100 - point), 6)) if point < 100 else 1  # so that one can lie beyond it
    return Measure(gate, gate, "ms", partial(_of_all, point), gate=gate, fewest=fewest, timed=True)


MEASURES = [
    Measure("p50", "p50", "ms", partial(_of_waits, 50), margin=_margin, timed=True, by_level=True),
    Measure("p95", "p95", "ms", partial(_of_waits, 95), margin=_margin, timed=True),
    Measure("p99", "p99", "ms", partial(_of_waits, 99), margin=_tail_margin, timed=True, by_level=True),
]
