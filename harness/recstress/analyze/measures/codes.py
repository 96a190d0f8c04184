"""The share of requests with each code, and with each reason."""

from functools import partial

import pandas as pd

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_REQUEST, Measure, PerRequest, Unknown
from recstress.analyze.statistics.tally import Tally
from recstress.taxonomy import CODE_OF, CODES, KINDS, REASONS, REQUEST, TITLES


def _has(column: str, value: int | str, requests: pd.DataFrame) -> pd.Series:
    return requests[column] == value


def _read(column: str, value: int | str, records: Records) -> Tally | Unknown:
    if records.requests.empty:
        return NO_REQUEST
    return records.share(_has(column, value, records.requests))


def _of_code(code: int) -> Measure:
    return Measure(
        str(code),
        TITLES[str(code)],
        "share",
        partial(_read, "code", code),
        gate=f"codes.{code}",
        per_request=PerRequest.share_of(partial(_has, "code", code)),
        counts_late=code == CODE_OF["late"],
        statuses_of=KINDS[REQUEST] if code == CODE_OF["http_status"] else None,
    )


def _of_reason(reason: str) -> Measure:
    return Measure(reason, f"reason {reason}", "share", partial(_read, "reason", reason), always_shown=False)


MEASURES = [_of_code(code) for code in CODES] + [_of_reason(reason) for reason in REASONS if CODE_OF[reason]]
