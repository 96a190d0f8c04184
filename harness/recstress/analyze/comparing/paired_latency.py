"""Latency, request by request. In a mirrored run, what the machine did at that moment it did to both."""

import numpy as np
import pandas as pd

from recstress.analyze.comparing.changes import Change, Changes, Kind, net_share
from recstress.analyze.comparing.differences import Difference
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Margins
from recstress.analyze.run.column_groups import concentration
from recstress.analyze.statistics.intervals import interval_of
from recstress.analyze.statistics.tally import WEIGHTS

_FEWEST = 10  # requests
_MOST_RESAMPLED = 2000
# Each stands in for a percentile, whose margin it takes, and allows the share of requests that lie beyond that.
_TAILS = {Kind.SLOWER_REQUESTS: ("p95", 0.05), Kind.MUCH_SLOWER_REQUESTS: ("p99", 0.01)}
REPLACED = ("p50", "p95", "p99")


def _waits(records: Records) -> pd.DataFrame:
    """Without quick failures, and without the harness's own delays."""
    requests = records.subset.requests
    waited = (requests["usable"] | (requests["code"] == 408)) & ~requests["disturbed"]
    return requests.loc[waited, ["seq", "row", "due_s", "best_ms"]]


def latency_changes(baseline: Records, other: Records, margins: Margins, seqs: pd.Series | None) -> Changes:
    """Of one call or page, and with `seqs` only of those requests. There are none if too few can be paired."""
    waits = _waits(other).merge(_waits(baseline), on="seq", suffixes=("", "_before"))
    if seqs is not None:
        waits = waits[waits["seq"].isin(seqs)]
    if len(waits) < _FEWEST:
        return {}
    stretches = other.stretch_at(waits["due_s"])
    before = waits["best_ms_before"].to_numpy()
    extra = waits["best_ms"].to_numpy() - before
    usual = float(np.median(before))
    changes: Changes = {Kind.LATENCY: Change(_median(extra, stretches, usual), _margin("p50", margins, usual))}
    for kind, (percentile, allowed) in _TAILS.items():
        least = _margin(percentile, margins, usual)
        slower = extra > least
        found = net_share(stretches, extra < -least, slower, np.ones(len(waits)))
        group = concentration(other, waits["row"], slower) if found.difference > allowed else None
        changes[kind] = Change(found, allowed, group.words if group else None, slower_ms=least)
    return changes


def _margin(percentile: str, margins: Margins, usual_ms: float) -> float:
    margin = MEASURES[percentile].margin
    assert margin
    return margin(margins, usual_ms)


def _median(extra: np.ndarray, stretches: np.ndarray, usual: float) -> Difference:
    """The candidate's figure is the baseline's median and the median of the differences."""
    median = float(np.median(extra))
    order = np.argsort(extra)[:: 1 + len(extra) // _MOST_RESAMPLED]
    drawn = np.cumsum(WEIGHTS[:, stretches[order]], axis=1)
    resampled = extra[order][(drawn >= drawn[:, -1:] / 2).argmax(axis=1)]
    low, high = interval_of(resampled[drawn[:, -1] > 0], median)
    return Difference(usual, usual + median, median, [low, high], real=low > 0 or high < 0)
