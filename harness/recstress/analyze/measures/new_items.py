"""The share of recommended items that are among the catalogue's newest tenth."""

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.coverage import FOREIGN
from recstress.analyze.measures.measure import NO_LIST, SAME_TRAFFIC, Margins, Measure, Unknown
from recstress.analyze.statistics.tally import Ratio, Tally

_LEAST_FALL = 0.002


def _read(records: Records) -> Tally | Unknown:
    listed = records.listed.requests
    if listed.empty:
        return NO_LIST
    if records.evidence.foreign:
        return FOREIGN
    if listed["new"].isna().any():
        return Unknown("the catalogue has no times to tell which items are new")
    lengths = records.evidence.lists.lengths[listed["row"].to_numpy()]
    return Ratio(records.listed.stretches, listed["new"], lengths)


def _margin(margins: Margins, baseline: float) -> float:
    """Wider than the others, since a few items make up this share, and a retrain moves them."""
    return max(min(2.5 * margins.lists_share, 1) * baseline, _LEAST_FALL)


MEASURES = [
    Measure(
        "new_items",
        "new items",
        "share",
        _read,
        higher_is_better=True,
        flattered_by_seen_items=True,
        gate="new_items",
        margin=_margin,
        rests_on=SAME_TRAFFIC,
        of_lists=True,
    )
]
