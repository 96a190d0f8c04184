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
_DOUBT = 0.25  # of the allowance for a user's other lists, which is taken as its standard error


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
    others = records.other_lists
    assert others
    forgone, at_most = (
        _hits_forgone(requests[codes == 0], records.evidence.witnesses, really_lost)
        for really_lost in others.really_lost(requests, requests["harm"].to_numpy(float) * (codes == 0))
    )

    possible = requests["possible_hits"].to_numpy()
    by_code = {}
    for code in CODES:
        failed = (codes == code).astype(float)
        by_code[code] = possible * failed * others.really_lost(requests, failed).likely
    earned_or_failed = np.where(requests["usable"], possible, sum(by_code.values()))
    total = earned_or_failed.sum()
    if isinstance(forgone, _Figure):
        total += forgone.value
    lost: dict[str, float | None] = dict.fromkeys(CAUSES)
    intervals: dict[str, Interval] = dict.fromkeys(CAUSES)
    if math.isnan(total) or total < FEWEST_HITS:
        return HitsLost(lost, intervals, f"there are too few hits to tell: it takes {FEWEST_HITS}")

    with_the_forgone = earned_or_failed * total / max(earned_or_failed.sum(), 1)
    for code, of_the_code in by_code.items():
        ratio = Ratio(records.stretches, of_the_code, with_the_forgone)
        lost[str(code)] = ratio.value if ratio.total else 0.0
        intervals[str(code)] = _widest_interval(ratio, total) if ratio.total else [0.0, 0.0]
    if isinstance(forgone, str):
        return HitsLost(lost, intervals, lost_reason=forgone)
    assert isinstance(at_most, _Figure)
    ends = [end for each in (forgone, at_most) for end in _share_of_all(each, earned_or_failed.sum()).interval or ()]
    lost["degraded"] = forgone.value / total
    intervals["degraded"] = [min(ends), max(ends)]
    return HitsLost(lost, intervals, lost_reason=None)


def _share_of_all(forgone: _Figure, other_hits: float) -> Approximate:
    total = max(other_hits + forgone.value, 1)
    least = -np.inf if forgone.value else 0  # a fallback may earn more than the lists that it replaces
    return Approximate(forgone.value / total, forgone.error / total, least)


class ListLoss(NamedTuple):
    value: float
    interval: list[float]


def lost_by_a_degraded_list(records: Records) -> ListLoss | None:
    """As a share of a good list's hits. It prices a span of the run that has too few hits of its own.

    All of a user's lists are taken to be degraded there, so none makes up for another.
    """
    if not records.score or records.scored.requests.empty:
        return None
    requests = records.scored.requests
    harmed = float((requests["harm"] * (requests["code"] == 0)).mean())
    forgone = _hits_forgone(requests[requests["code"] == 0], records.evidence.witnesses, really_lost=1)
    if isinstance(forgone, str) or not forgone.value or not harmed:
        return None
    total = requests["possible_hits"].sum() + forgone.value
    if math.isnan(total) or total < FEWEST_HITS:
        return None
    lost = Approximate(forgone.value / total / harmed, forgone.error / total / harmed, least=-np.inf)
    return ListLoss(min(lost.value, 1), lost.interval or [])


def _widest_interval(ratio: Ratio, hits: float) -> Interval:
    """It spans that from the stretches of the run, and that of as many independent hits."""
    ends = [ratio.value]
    for interval in (ratio.interval, binomial(round(ratio.value * hits), round(hits))):
        if interval:
            ends += interval
    return [min(ends), max(ends)]


def _hits_forgone(good: pd.DataFrame, judgement: Judgement, really_lost: float) -> _Figure | str:
    """To the degraded lists among these good requests, or why that cannot be told."""
    share = _degraded_share(good, judgement)
    if share is None:
        return judgement.reason or "too few witnesses came with these requests"
    if not share.value:  # then at worst a few lists lost all their hits
        return _Figure(0, error=share.error * good["credited"].sum())
    loss = judgement.loss
    if not loss:
        return "the lists had too few hits to tell what a degraded one loses"
    # The user's other lists make up for some of what a degraded list lacks, while its foreign items add hits anew.
    of_a_degraded_list = max(good["credited"].mean() - (1 - share.value) * loss.value, 0)
    anew = judgement.foreign_share * of_a_degraded_list
    net = really_lost * loss.value - (1 - really_lost) * anew
    error = math.hypot(share.value * loss.error, share.value * _DOUBT * (loss.value - net), share.error * net)
    return _Figure(len(good) * share.value * net, len(good) * error)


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
