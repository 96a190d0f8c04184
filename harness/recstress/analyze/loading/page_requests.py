"""A page as one request: it is done when its last call is, and it fails if any call does."""

import math

import numpy as np
import pandas as pd

from recstress.analyze.loading import blame
from recstress.scenario.model import Scenario
from recstress.taxonomy import FLAGS


def page_views(calls: pd.DataFrame, deadline: float | None, scenario: Scenario) -> pd.DataFrame:
    """A row for each `seq`. A failed one takes its reason from a call, and from one that no fault doomed if it can."""
    failed, deadline_ms = calls["code"] != 0, (deadline or math.inf) * 1000
    certain = failed & ~blame.with_outlook(calls, scenario)["excused"]
    calls = calls.assign(
        end_ms=calls["due_s"] * 1000 + calls["latency_ms"], rank=failed * (1 + (1 + certain) * ~calls["injected"])
    )
    views = calls.groupby("seq")
    first, worst = (calls.loc[places].set_index("seq") for places in (views["due_s"].idxmin(), views["rank"].idxmax()))
    latency = views["end_ms"].max() - first["due_s"] * 1000
    late = (worst["code"] == 0) & (latency > deadline_ms)
    effects = np.zeros(len(first), np.int64)
    np.bitwise_or.at(effects, views.ngroup().to_numpy(int), calls["effects"].to_numpy())
    found = first.assign(
        latency_ms=latency,
        service_ms=latency,
        lag_ms=np.minimum(views["lag_ms"].sum(), latency),
        code=worst["code"].mask(late, 408),
        reason=worst["reason"].astype(str).mask(late, "late").astype("category"),
        status=worst["status"],
        injected=worst["injected"],
        effects=effects,
        # For `best_case`: the calls that were late have been weighed against their own deadlines above.
        deadline_ms=np.where(late, deadline_ms, 0),
        disturbed=views["disturbed"].any() | (worst["rank"] == 2),
        usable=views["usable"].all(),
        appeal=np.nan,
        **dict.fromkeys([*FLAGS, "clicked"], False),
    )
    return found.drop(columns=["end_ms", "rank"]).reset_index().sort_values(["due_s", "seq"], ignore_index=True)
