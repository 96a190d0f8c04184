"""Simulated clicks: the share that is lost, and the expected CTR with what it comes from."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from recstress.analyze.cost.simulated_clicks import lost_shares
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_REQUEST, WORLD, Measure, Unknown
from recstress.analyze.statistics.tally import Ratio, Tally

_ShareOfPotential = Callable[[pd.DataFrame], np.ndarray | pd.Series | float]  # for each request


def _loss(records: Records) -> Tally | Unknown:
    requests = records.requests
    if not requests["worth"].sum():
        return NO_REQUEST
    return Ratio(records.stretches, requests["worth"] * (1 - requests["kept"]), requests["worth"])


def _ctr(share: _ShareOfPotential, records: Records) -> Tally | Unknown:
    requests = records.requests
    if requests.empty:
        return NO_REQUEST
    if requests["potential"].isna().any():
        return Unknown("the click model judges lists only of the news that it made up itself")
    return Ratio(records.stretches, requests["potential"] * share(requests), requests["count"])


def _ctr_from(cause: str, title: str, share: _ShareOfPotential) -> Measure:
    return Measure(
        f"ctr_from_{cause}",
        f"… from {title}",
        "share",
        partial(_ctr, share),
        higher_is_better=True,
        simulated=True,
        rests_on=WORLD,
    )


MEASURES = [
    Measure(
        "ctr_loss",
        "clicks lost (simulated)",
        "share",
        _loss,
        simulated=True,
        gate="ctr_loss",
        compared=False,
        counts_late=True,
        by_level=True,
    ),
    Measure(
        "ctr",
        "expected CTR (simulated)",
        "share",
        partial(_ctr, lambda requests: requests["kept"]),
        higher_is_better=True,
        simulated=True,
        margin=lambda margins, baseline: margins.ctr_share * baseline,
        rests_on=WORLD,
        counts_late=True,
        by_level=True,
    ),
    _ctr_from("lists", "the lists", lambda _: 1),
    _ctr_from("errors", "errors", lambda requests: -1.0 * (requests["code"] != 0)),
    _ctr_from("latency", "latency", lambda requests: -lost_shares(requests)["slow"]),
]
