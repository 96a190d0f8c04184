"""What errors and degraded lists cost in hits, measured against what the log's users went on to view."""

import math

import numpy as np
from msgspec import Struct

from recstress.analyze.loading.frames import Records
from recstress.analyze.statistics.intervals import Interval, binomial
from recstress.analyze.statistics.tally import Approximate, Ratio
from recstress.analyze.witnesses.chance import Z
from recstress.analyze.witnesses.cost import FEWEST_HITS
from recstress.taxonomy import CODES

CAUSES = (*map(str, CODES), "degraded")


class HitsLost(Struct, frozen=True):
    """By cause, as a share of the hits that there would have been with every list calm and in time."""

    lost: dict[str, float | None]
    lost_intervals: dict[str, Interval]
    lost_reason: str | None  # why some are null


def _degraded_share(records: Records) -> tuple[float, float] | None:
    """Of the good requests, with its error. Where no witness can tell, all that met a fault on a link are taken."""
    good, judgement = records.requests[records.requests["code"] == 0], records.evidence.witnesses
    if good.empty:
        return 0, 0
    if judgement.reason:
        return (float(good["harm"].mean()), 0) if good["harm"].any() else None
    if not (found := judgement.share(good["cell"].to_numpy())):
        return None
    low, high = found.interval or (0, 0)
    return found.value if found.beyond_chance else 0, max(high - found.value, found.value - low) / Z


def _hits_forgone(records: Records) -> tuple[float, float] | str:
    """To degraded lists, with the error; or why that cannot be told."""
    good = records.requests[records.requests["code"] == 0]
    if (found := _degraded_share(records)) is None:
        return records.evidence.witnesses.reason or "too few witnesses came with these requests"
    (share, error), loss = found, records.evidence.witnesses.loss
    if not share:  # then at worst a few lists lost all their hits
        return 0, error * good["credited"].sum()
    if not loss:
        return "the lists had too few hits to tell what a degraded one loses"
    return len(good) * share * loss.value, len(good) * math.hypot(share * loss.error, error * loss.value)


def hits_lost(records: Records) -> HitsLost:
    """A late list is scored as it is. A request with no list is given the mean of those that have one."""
    requests, lost, intervals = records.requests, dict.fromkeys(CAUSES), dict.fromkeys(CAUSES)
    possible, code, forgone = requests["possible_hits"].to_numpy(), requests["code"].to_numpy(), _hits_forgone(records)
    total = possible.sum() + (0 if isinstance(forgone, str) else forgone[0])
    if not total >= FEWEST_HITS:
        return HitsLost(lost, intervals, f"there are too few hits to tell: it takes {FEWEST_HITS}")
    for each in CODES:
        found = Ratio(records.blocks, possible * (code == each), possible * total / max(possible.sum(), 1))
        lost[str(each)] = share = found.value if found.total else 0.0
        ends = [*(found.interval or ()), *(binomial(round(share * total), round(total)) or ())] if share else [0.0]
        intervals[str(each)] = [min(*ends, share), max(*ends, share)]
    if isinstance(forgone, str):
        return HitsLost(lost, intervals, forgone)
    (hits, error), least = forgone, -np.inf if forgone[0] else 0
    degraded = Approximate(hits / total, error / total, least)
    return HitsLost(lost | {"degraded": degraded.value}, intervals | {"degraded": degraded.interval}, None)
