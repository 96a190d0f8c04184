"""The share of requests that got the commonest list."""

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_LIST, Measure, Unknown
from recstress.analyze.statistics.tally import Share, Tally


def _read(records: Records) -> Tally | Unknown:
    listed = records.listed
    if listed.requests.empty:
        return NO_LIST
    signatures = listed.requests["signature"]
    commonest = signatures.value_counts(sort=False).idxmax()
    return Share(listed.stretches, signatures == commonest)


MEASURES = [
    Measure(
        "commonest",
        "commonest list",
        "share",
        _read,
        gate="commonest",
        rests_on=("world",),
        shows_fallback=True,
        watched=True,
        of_lists=True,
    )
]
