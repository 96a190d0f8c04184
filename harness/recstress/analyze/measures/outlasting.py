"""The share of answers that are still bad once the load is over. No fault excuses that."""

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.degraded import LIMIT
from recstress.analyze.measures.measure import Measure, Unknown
from recstress.analyze.statistics.tally import Tally
from recstress.analyze.witnesses.shares import Excess


def _read(records: Records) -> Tally | Unknown:
    judgement = records.evidence.witnesses
    if found := judgement.aftermath:
        return Excess(found.share.value, [found.share.low, found.share.high], beyond_chance=True)
    return Unknown(judgement.reason) if judgement.reason else Excess(0, None, beyond_chance=False)


def _by_default(records: Records) -> float | None:
    """Where the lists are not judged at all, the gate `degraded` says so."""
    return None if isinstance(_read(records), Unknown) else LIMIT


MEASURES = [
    Measure("outlasting", "bad after the load", "share", _read, gate="outlasting", default=_by_default, compared=False)
]
