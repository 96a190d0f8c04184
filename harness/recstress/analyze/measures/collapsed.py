"""How much commoner the commonest list is than it was before the load.

This sees a fallback where the calm answers cannot: in a target that learns, or that has cached its fallback.
"""

from recstress.analyze.frames import Records
from recstress.analyze.lists.degraded import commonest_at_most
from recstress.analyze.measure import NO_LIST, SURELY, Measure, Unknown
from recstress.analyze.measures.commonest import is_commonest
from recstress.analyze.measures.degraded import DEGRADED, by_default, outside_link_faults
from recstress.analyze.tally import Approximate, Tally


def _read(records: Records) -> Tally | Unknown:
    if not (before := records.evidence.calm.before):
        return Unknown("too few requests were asked before the load")
    if records.listed.requests.empty:
        return NO_LIST
    (alike, asked), share = before, float(is_commonest(records.listed).mean())
    # A few lists say little, so the error is so wide that the figure is above chance only if their exact bound is.
    return Approximate(max(share - alike / asked, 0), (commonest_at_most(before) - alike / asked) / 1.96 / SURELY)


def _by_default(records: Records) -> float | None:
    """Only where the lists were varied before the load, and the share of degraded ones does not already say it."""
    alike, asked = records.evidence.calm.before or (0, 0)
    limit, found = by_default(records), DEGRADED.read(outside_link_faults(records))
    said = limit is not None and not isinstance(found, Unknown) and found.value > limit
    return None if said or alike >= asked / 2 else limit


MEASURES = [
    Measure(
        "collapsed",
        "collapsed to one list",
        "share",
        _read,
        gate="collapsed",
        default=_by_default,
        gate_reads=outside_link_faults,
        compared=False,
        timed=True,
    )
]
