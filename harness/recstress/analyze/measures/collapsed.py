"""One sign of the witnesses by itself: how many more lists than in calm are made of the commonest items."""

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.degraded import FEW_WITNESSES
from recstress.analyze.measures.measure import Measure, Unknown
from recstress.analyze.statistics.tally import Tally


def _read(records: Records) -> Tally | Unknown:
    judgement = records.evidence.witnesses
    found = judgement.share_with_one_list(records.listed.requests["row"].to_numpy())
    if found:
        return found
    return Unknown(judgement.reason) if judgement.reason else FEW_WITNESSES


MEASURES = [
    Measure(
        "collapsed",
        "collapsed to one list",
        "share",
        _read,
        gate="collapsed",
        excuses_fallbacks=True,
        compared=False,
        timed=True,
    )
]
