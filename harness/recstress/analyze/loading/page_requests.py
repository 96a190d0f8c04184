"""A page as one request: it is done when its last call is, and it fails if any call does."""

import math
from enum import IntEnum

import numpy as np
import pandas as pd

from recstress.analyze import blame
from recstress.scenario.model import Scenario
from recstress.taxonomy import FLAGS


class _Blame(IntEnum):
    """For a call's failure. A page takes its reason from the call with the highest."""

    NONE = 0
    A_FAULT = 1
    PERHAPS_THE_HARNESS = 2
    THE_TARGET = 3


def _blame_for(calls: pd.DataFrame, scenario: Scenario) -> np.ndarray:
    excused = blame.with_best_case(calls, scenario)["excused"]
    return np.select(
        [calls["code"] == 0, calls["injected"], excused],
        [_Blame.NONE, _Blame.A_FAULT, _Blame.PERHAPS_THE_HARNESS],
        default=_Blame.THE_TARGET,
    )


def page_requests(calls: pd.DataFrame, deadline: float | None, scenario: Scenario) -> pd.DataFrame:
    """A row for each `seq`."""
    calls = calls.assign(end_ms=calls["due_s"] * 1000 + calls["latency_ms"], blame=_blame_for(calls, scenario))
    pages = calls.groupby("seq")
    first = calls.loc[pages["due_s"].idxmin()].set_index("seq")
    worst = calls.loc[pages["blame"].idxmax()].set_index("seq")
    latency = pages["end_ms"].max() - first["due_s"] * 1000
    deadline_ms = deadline * 1000 if deadline else math.inf
    late = (worst["code"] == 0) & (latency > deadline_ms)
    effects = np.zeros(len(first), np.int64)
    np.bitwise_or.at(effects, pages.ngroup().to_numpy(int), calls["effects"].to_numpy())
    found = first.assign(
        latency_ms=latency,
        service_ms=latency,
        lag_ms=np.minimum(pages["lag_ms"].sum(), latency),
        code=worst["code"].mask(late, 408),
        reason=worst["reason"].astype(str).mask(late, "late").astype("category"),
        status=worst["status"],
        injected=worst["injected"],
        effects=effects,
        # For `best_case`: the calls that were late have been weighed against their own deadlines above.
        deadline_ms=np.where(late, deadline_ms, 0),
        disturbed=pages["disturbed"].any() | (worst["blame"] == _Blame.PERHAPS_THE_HARNESS),
        usable=pages["usable"].all(),
        appeal=np.nan,
        **dict.fromkeys([*FLAGS, "clicked"], False),
    )
    return found.drop(columns=["end_ms", "blame"]).reset_index().sort_values(["due_s", "seq"], ignore_index=True)
