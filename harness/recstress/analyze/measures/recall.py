"""How much of its ideal a request got. A request that failed got none of it."""

import numpy as np

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_REQUEST, SAME_TRAFFIC, Measure, Unknown
from recstress.analyze.statistics.tally import Ratio, Tally

_FEWEST = 20  # requests with an ideal, unless all have one
_OF_THE_MARGIN = 0.1  # for lists, since a right answer leaves far less to chance than hits do
NO_IDEAL = Unknown('no right answers were given; set ideal on the call, as in ideal = "{user.best}"')


def _read(records: Records) -> Tally | Unknown:
    if "recall" not in records.requests:
        return NO_IDEAL
    subset = records.subset
    requests = subset.requests
    if requests.empty:
        return NO_REQUEST
    known = requests["recall"].notna().to_numpy()
    if known.sum() < min(_FEWEST, len(requests)):
        return Unknown(f"only {known.sum():,} of {len(requests):,} requests have an ideal, and it takes {_FEWEST}")
    if records.excused:  # where the harness lost a list, nothing tells what that held
        known = known & ~(requests["excused"] & (requests["signature"] == 0)).to_numpy()
    if not known.any():
        return NO_REQUEST
    return Ratio(subset.stretches[known], np.where(requests["code"] == 0, requests["recall"], 0)[known])


def _with_an_ideal(records: Records) -> Tally | Unknown:
    subset = records.subset
    if "recall" not in subset.requests:
        return NO_IDEAL
    return subset.share(subset.requests["recall"].notna()) if subset.count else NO_REQUEST


MEASURES = [
    Measure(
        "recall",
        "recall",
        "share",
        _read,
        higher_is_better=True,
        gate="recall",
        margin=lambda margins, baseline: _OF_THE_MARGIN * margins.lists_share * baseline,
        rests_on=SAME_TRAFFIC,
        counts_late=True,
        of_lists=True,
        by_level=True,
    ),
    Measure("with_an_ideal", "requests with an ideal", "share", _with_an_ideal, compared=False, always_shown=False),
]
