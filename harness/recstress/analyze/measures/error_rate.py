"""The share of requests with any error."""

import pandas as pd

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_REQUEST, Measure, PerRequest, Unknown
from recstress.analyze.statistics.tally import Tally
from recstress.taxonomy import KINDS, REQUEST


def _failed(requests: pd.DataFrame) -> pd.Series:
    return requests["code"] != 0


def _read(records: Records) -> Tally | Unknown:
    return NO_REQUEST if records.requests.empty else records.share(_failed(records.requests))


MEASURES = [
    Measure(
        "error_rate",
        "error rate",
        "share",
        _read,
        gate="error_rate",
        per_request=PerRequest.share_of(_failed),
        margin=lambda margins, _: margins.error_rate,
        counts_late=True,
        in_every_table=True,
        by_level=True,
        statuses_of=KINDS[REQUEST],
    )
]
