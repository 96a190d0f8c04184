"""The share of requests with each code, and with each reason."""

from functools import partial

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_REQUEST, Measure, Unknown
from recstress.analyze.statistics.tally import Tally
from recstress.taxonomy import CODES, REASONS, TITLES


def _read(column: str, value: int | str, records: Records) -> Tally | Unknown:
    return records.share(records.requests[column] == value) if len(records.requests) else NO_REQUEST


MEASURES = [
    *(
        Measure(str(code), TITLES[str(code)], "share", partial(_read, "code", code), gate=f"codes.{code}")
        for code in CODES
    ),
    *(
        Measure(word, f"reason {word}", "share", partial(_read, "reason", word), always_shown=False)
        for word in REASONS[1:]
    ),
]
