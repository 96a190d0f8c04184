"""What errors and degraded lists cost in hits, measured against what the log's users went on to view."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.analyze.loading.frames import Records
from recstress.analyze.statistics.intervals import Interval, binomial
from recstress.analyze.statistics.tally import Approximate, Ratio
from recstress.analyze.witnesses.chance import Z
from recstress.analyze.witnesses.cost import FEWEST_HITS
from recstress.analyze.witnesses.judgement import Judgement
from recstress.taxonomy import CODES

CAUSES = (*map(str, CODES), "degraded")


class HitsLost(Struct, frozen=True):
    """By cause, as a share of the hits that there would have been with every list calm and in time."""

    lost: dict[str, float | None]
    lost_intervals: dict[str, Interval]
    lost_reason: str | None  # why some are null


class _Figure(NamedTuple):
    value: float
    error: float


def hits_lost(records: Records) -> HitsLost:
    """A late list is scored as it is. A request with no list is given the mean of those that have one."""
    requests = records.requests
    codes = requests["code"].to_numpy()
    possible = requests["possible_hits"].to_numpy()
    forgone = _hits_forgone(requests[codes == 0], records.evidence.witnesses)
    total = possible.sum()
    if isinstance(forgone, _Figure):
        total += forgone.value
    lost: dict[str, float | None] = dict.fromkeys(CAUSES)
    intervals: dict[str, Interval] = dict.fromkeys(CAUSES)
    if math.isnan(total) or total < FEWEST_HITS:
        return HitsLost(lost, intervals, f"there are too few hits to tell: it takes {FEWEST_HITS}")

    with_the_forgone = possible * total / max(possible.sum(), 1)
    for code in CODES:
        ratio = Ratio(records.stretches, possible * (codes == code), with_the_forgone)
        lost[str(code)] = ratio.value if ratio.total else 0.0
        intervals[str(code)] = _widest_interval(ratio, total) if ratio.total else [0.0, 0.0]
    if isinstance(forgone, str):
        return HitsLost(lost, intervals, lost_reason=forgone)
    least = -np.inf if forgone.value else 0  # a fallback may earn more than the lists that it replaces
    degraded = Approximate(forgone.value / total, forgone.error / total, least)
    lost["degraded"] = degraded.value
    intervals["degraded"] = degraded.interval
    return HitsLost(lost, intervals, lost_reason=None)


class ListLoss(NamedTuple):
    value: float
    interval: list[float]


def lost_by_a_degraded_list(records: Records) -> ListLoss | None:
    """As a share of a good list's hits. It prices a span of the run that has too few hits of its own."""
    if not records.score or records.scored.requests.empty:
        return None
    requests = records.scored.requests
    harmed = float((requests["harm"] * (requests["code"] == 0)).mean())
    found = hits_lost(records.scored)
    lost, interval = found.lost["degraded"], found.lost_intervals["degraded"]
    if not harmed or not lost or not interval:
        return None
    return ListLoss(min(lost / harmed, 1), [min(end / harmed, 1) for end in interval])


def _widest_interval(ratio: Ratio, hits: float) -> Interval:
    """It spans that from the stretches of the run, and that of as many independent hits."""
    ends = [ratio.value]
    for interval in (ratio.interval, binomial(round(ratio.value * hits), round(hits))):
        if interval:
            ends += interval
    return [min(ends), max(ends)]


def _hits_forgone(good: pd.DataFrame, judgement: Judgement) -> _Figure | str:
    """To the degraded lists among these good requests, or why that cannot be told."""
    share = _degraded_share(good, judgement)
    if share is None:
        return judgement.reason or "too few witnesses came with these requests"
    if not share.value:  # then at worst a few lists lost all their hits
        return _Figure(0, error=share.error * good["credited"].sum())
    loss = judgement.loss
    if not loss:
        return "the lists had too few hits to tell what a degraded one loses"
    error = math.hypot(share.value * loss.error, share.error * loss.value)
    return _Figure(len(good) * share.value * loss.value, len(good) * error)


def _degraded_share(good: pd.DataFrame, judgement: Judgement) -> _Figure | None:
    """Where no witness can tell, all that met a fault on a link are taken."""
    if good.empty:
        return _Figure(0, error=0)
    if judgement.reason:
        return _Figure(float(good["harm"].mean()), error=0) if good["harm"].any() else None
    found = judgement.share(good["stratum"].to_numpy())
    if not found:
        return None
    low, high = found.interval or (0, 0)
    error = max(high - found.value, found.value - low) / Z
    return _Figure(found.value if found.beyond_chance else 0, error)
