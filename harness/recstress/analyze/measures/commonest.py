"""The share of requests that got the commonest list."""

import numpy as np

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_LIST, Measure, Unknown
from recstress.analyze.statistics.tally import Share, Tally


def is_commonest(listed: Records) -> np.ndarray:
    signatures = listed.requests["signature"]
    return np.asarray(signatures == signatures.value_counts(sort=False).idxmax())


def _read(records: Records) -> Tally | Unknown:
    return NO_LIST if records.listed.requests.empty else Share(records.listed.blocks, is_commonest(records.listed))


MEASURES = [
    Measure("commonest", "commonest list", "share", _read, gate="commonest", rests_on=("world",), of_lists=True)
]
