"""The share of lists that the load degraded, as the witnesses show it."""

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_LIST, Measure, Unknown
from recstress.analyze.statistics.tally import Tally
from recstress.analyze.witnesses.judgement import LIMIT as LIMIT

FEW_WITNESSES = Unknown("too few witnesses came with these requests; lengthen that part of the run")


def _read(records: Records) -> Tally | Unknown:
    listed = records.listed.requests
    judgement = records.evidence.witnesses
    if judgement.reason:
        return Unknown(judgement.reason)
    if listed.empty:
        return NO_LIST
    return judgement.share(listed["stratum"].to_numpy()) or FEW_WITNESSES


MEASURES = [
    Measure(
        "degraded",
        "degraded lists",
        "share",
        _read,
        gate="degraded",
        default=lambda _: LIMIT,
        excuses_fallbacks=True,
        compared=False,
        timed=True,
        of_lists=True,
        by_level=True,
        watched=True,
        gate_always_shown=True,
        question="whether the lists degrade under load",
    )
]
