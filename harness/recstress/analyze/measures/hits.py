"""Hits for each thousand slots, as in the offline score."""

import numpy as np

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_REQUEST, SAME_TRAFFIC, Measure, Unknown
from recstress.analyze.statistics.tally import Ratio, Tally
from recstress.logs.events.event import SLOTS

KNEW_THE_VIEWS = Unknown("it already knew the views that the log was about to send; give it a `reset`")


def _read(records: Records) -> Tally | Unknown:
    requests = records.scored.requests
    if "credited" not in requests:
        return Unknown("only traffic from a log has hits")
    if requests.empty:
        return NO_REQUEST
    if records.evidence.leftover:
        return KNEW_THE_VIEWS
    slots = np.full(len(requests), (records.scenario.offline.slots or SLOTS) / 1000)
    return Ratio(records.scored.stretches, requests["credited"], slots, most=1000)


MEASURES = [
    Measure(
        "hits",
        "hits per mille",
        "per_mille",
        _read,
        higher_is_better=True,
        flattered_by_seen_items=True,
        gate="hits",
        margin=lambda margins, baseline: margins.lists_share * baseline,
        rests_on=(*SAME_TRAFFIC, "offline"),
        blunt=True,
        by_level=True,
    )
]
