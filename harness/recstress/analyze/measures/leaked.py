"""The share of requests that got another user's list. That is a leak of personal data, so no fault excuses it."""

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import Measure, Unknown
from recstress.analyze.statistics.tally import Tally
from recstress.analyze.witnesses.planting import Planted
from recstress.analyze.witnesses.shares import Excess
from recstress.analyze.witnesses.unjudged import CHECK_THE_USER

_LIMIT = 0.005


def _read(records: Records) -> Tally | Unknown:
    judgement = records.evidence.witnesses
    if found := judgement.leaked_share():
        return Excess(found.value, [found.low, found.high], beyond_chance=True, at_least=True)
    if judgement.reason:
        return Unknown(judgement.reason)
    least = judgement.sights[Planted.MIX_UP].least
    if least is None:
        return Unknown(judgement.why_blind(CHECK_THE_USER))
    return Excess(0, [0, least], beyond_chance=False)


def _by_default(records: Records) -> float | None:
    """Where the lists are not judged at all, the gate `degraded` says so."""
    judgement = records.evidence.witnesses
    return _LIMIT if judgement.testimony.personal and not judgement.reason else None


MEASURES = [
    Measure(
        "leaked",
        "other users' lists",
        "share",
        _read,
        gate="leaked",
        default=_by_default,
        compared=False,
        question="whether users get each other's lists",
    )
]
