"""What errors and degraded lists cost in hits, measured against what the log's users went on to view."""

import numpy as np
from msgspec import Struct

from recstress.analyze.frames import Records
from recstress.analyze.intervals import Interval, binomial
from recstress.analyze.lists.calm import FEWEST
from recstress.analyze.tally import Approximate, Ratio, stratified
from recstress.taxonomy import CODES

CAUSES = (*map(str, CODES), "degraded")
FEWEST_HITS = 20


class HitsLost(Struct, frozen=True):
    """By cause, as a share of the hits that there would have been with every list calm and in time."""

    lost: dict[str, float | None]
    lost_intervals: dict[str, Interval]
    lost_reason: str | None  # why some are null


def hits_lost(records: Records) -> HitsLost:
    """A late list is scored as it is. A request with no list is given the mean of those that have one."""
    requests, lost, intervals = records.requests, dict.fromkeys(CAUSES), dict.fromkeys(CAUSES)
    possible, code = requests["possible_hits"].to_numpy(), requests["code"].to_numpy()
    good = requests[code == 0]
    gain = stratified(good["calm_gain"].to_numpy(), good["common"].to_numpy(), FEWEST)
    total = possible.sum() + (gain[0] * len(good) if gain else 0)
    if not total >= FEWEST_HITS:
        return HitsLost(lost, intervals, f"there are too few hits to tell: it takes {FEWEST_HITS}")
    for each in CODES:
        found = Ratio(records.blocks, possible * (code == each), possible * total / max(possible.sum(), 1))
        lost[str(each)] = share = found.value if found.total else 0.0
        ends = [*(found.interval or ()), *(binomial(round(share * total), round(total)) or ())] if share else [0.0]
        intervals[str(each)] = [min(*ends, share), max(*ends, share)]
    sampled = good[good["calm_gain"].notna()]
    if not gain:
        return HitsLost(lost, intervals, records.evidence.calm.reason or "too few requests were asked again in calm")
    if np.abs(sampled["degraded"]).sum() and (2 * sampled["hits"] + sampled["calm_gain"]).sum() < FEWEST_HITS:
        return HitsLost(lost, intervals, "the lists that were asked again in calm had too few hits to tell")
    degraded = Approximate(gain[0] * len(good) / total, gain[1] * len(good) / total, least=-np.inf)
    return HitsLost(lost | {"degraded": degraded.value}, intervals | {"degraded": degraded.interval}, None)
