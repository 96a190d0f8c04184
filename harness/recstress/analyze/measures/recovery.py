"""The longest time to recover after a fault or a rise in load."""

import math

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import Measure, Subject, Unknown
from recstress.analyze.run.recovery import recoveries
from recstress.analyze.statistics.tally import Exact, Tally


def _read(records: Records) -> Tally | Unknown:
    times = [math.inf if each.seconds is None else each.seconds for each in recoveries(records)]
    return Exact(max(times)) if times else Unknown("no fault ended and the load never rose before the last request")


MEASURES = [
    Measure(
        "recovery",
        "time to recover",
        "s",
        _read,
        subject=Subject.RECOVERIES,
        gate="recovery",
        compared=False,
        timed=True,
    )
]
