"""A target's requests in groups, as a table for the Python API."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recstress.analyze.loading.frames import Records
from recstress.analyze.loading.own_columns import RequestColumns
from recstress.analyze.loading.traits import traits
from recstress.analyze.measures import MEASURES
from recstress.analyze.run.profile import profiles
from recstress.analyze.statistics.intervals import time_steps
from recstress.errors import Refusal, suggest
from recstress.records.folder import as_builtins
from recstress.taxonomy import CODES

_OF_TRAITS = ("user", "item", "call", "history")
_MANY = ("user", "item")  # too many groups for a whole profile of each
_OF_LISTS = [MEASURES["hits"], MEASURES["recall"]]


def breakdown(records: Records, by: str) -> pd.DataFrame:
    """With columns such as `errors.408` and `ctr.expected`. None of the records may be a bundle."""
    requests = records.requests.copy(deep=False)
    if by in _OF_TRAITS:
        requests[by] = traits(records, history=by == "history")[by]
    elif by == "time":
        edges = time_steps(records.timeline.length)[:-1]
        requests[by] = edges[np.searchsorted(edges, requests["due_s"], side="right") - 1].round(6)
    elif by not in requests:
        requests[by] = _own_column(records, by).array
    if by in _MANY:
        return _briefly(requests, by)
    grouped = replace(records, requests=requests)
    found = profiles(grouped, by)
    table = pd.json_normalize(as_builtins(list(found.values()))).set_index(pd.Index(found, name=by))
    groups = requests.groupby(by, observed=True).indices.values()
    for measure in _OF_LISTS:
        if measure.estimate(records).value is not None:
            table[measure.name] = np.array([measure.estimate(grouped.where(each)).value for each in groups], float)
    return table


def _own_column(records: Records, by: str) -> pd.Series:
    columns = RequestColumns(records, records.requests["row"])
    if by in columns.left_out:
        raise Refusal(f"cannot group by {by!r}, as {columns.left_out[by]}")
    if by not in columns.groupings:
        labels = records.requests.filter(like="labels.").columns
        known = ["phase", "publisher", "day", "hour", "time", *_OF_TRAITS, *labels, *columns.groupings]
        raise Refusal(f"cannot group by {by!r}; {suggest(by, known)}")
    return columns.frame[by]


def _briefly(requests: pd.DataFrame, by: str) -> pd.DataFrame:
    """The group with the most errors comes first, and among equals the slowest."""
    counted: dict[str, Any] = {"requests": 1, "ok": requests["code"] == 0}
    for code in CODES:
        counted[f"errors.{code}"] = requests["code"] == code
    fastest_first = requests.assign(**counted).sort_values("latency_ms")
    groups = fastest_first.groupby(by, observed=True)
    table = groups[list(counted)].sum()
    table["error_rate"] = 1 - table["ok"] / table["requests"]
    share_as_fast = (groups.cumcount() + 1) / groups["requests"].transform("size")
    for point in (50, 95, 99):
        from_there_on = fastest_first[share_as_fast >= point / 100]
        table[f"latency_ms.p{point}"] = from_there_on.groupby(by, observed=True)["latency_ms"].first()
    table["latency_ms.mean"] = groups["latency_ms"].mean()
    table["latency_ms.max"] = groups["latency_ms"].max()
    table.index = table.index.astype(str)
    errors = table["requests"] - table["ok"]
    return table.iloc[np.lexsort((-table["latency_ms.p50"], -errors))]
