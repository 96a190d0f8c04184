"""The share of requests with any error."""

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_REQUEST, Measure, Unknown
from recstress.analyze.statistics.tally import Tally


def _read(records: Records) -> Tally | Unknown:
    return records.share(records.requests["code"] != 0) if len(records.requests) else NO_REQUEST


MEASURES = [
    Measure(
        "error_rate",
        "error rate",
        "share",
        _read,
        gate="error_rate",
        margin=lambda margins, _: margins.error_rate,
        by_level=True,
    )
]
