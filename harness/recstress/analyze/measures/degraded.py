"""The share of lists that differ from the target's own calm answer by more than its own randomness."""

import numpy as np

from recstress.analyze.frames import Records
from recstress.analyze.lists.calm import FEWEST
from recstress.analyze.lists.degraded import LIMIT
from recstress.analyze.measure import NO_LIST, Measure, Unknown
from recstress.analyze.tally import Approximate, Tally, stratified


def _read(records: Records) -> Tally | Unknown:
    listed = records.listed.requests
    if listed.empty or records.evidence.calm.reason:
        return Unknown(records.evidence.calm.reason or NO_LIST.reason)
    if not (found := stratified(listed["degraded"].to_numpy(float), listed["common"].to_numpy(), FEWEST)):
        return Unknown("too few of these requests were asked again in calm")
    return Approximate(float(np.clip(found[0], 0, 1)), found[1])


def outside_link_faults(records: Records) -> Records:
    """Falling back is right while a service is in trouble, and for as long as the calls to it are on their way."""
    scenario, due = records.scenario, records.requests["due_s"].to_numpy()
    inside = np.zeros(len(due), bool)
    for fault in (fault for fault in scenario.faults if fault.link and fault.hits(records.target)):
        lingers = scenario.deadline + max(effect.most_ms for effect in fault.effects()) / 1000
        for start, end in fault.windows(records.timeline.length):
            inside[np.searchsorted(due, start - scenario.deadline) : np.searchsorted(due, end + lingers)] = True
    return records.where(~inside)


def by_default(records: Records) -> float | None:
    return LIMIT


DEGRADED = Measure(
    "degraded",
    "degraded lists",
    "share",
    _read,
    gate="degraded",
    default=by_default,
    gate_reads=outside_link_faults,
    compared=False,
    timed=True,
    of_lists=True,
    by_level=True,
)
MEASURES = [DEGRADED]
