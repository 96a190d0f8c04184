"""One target's records as the two tables that the analysis works on."""

import pandas as pd

from recstress.analyze.clicks import kept, priced
from recstress.records.folder import RunFolder, notifications_to, requests_to
from recstress.scenario.model import Scenario
from recstress.taxonomy import FLAGS

_SHARED = [
    "due_s",
    "phase",
    "injected",
    "code",
    "reason",
    "status",
    "latency_ms",
    "send_lag_ms",
    "lag_ms",
    "disturbed",
    "usable",
]
_REQUESTS = ["day", "hour", "publisher", "effects", "service_ms", *FLAGS, "appeal", "clicked"]


def requests_of(folder: RunFolder, target: str) -> pd.DataFrame:
    """In order of due time, and with the columns of `clicks.priced` unless the run is a replay."""
    requests = folder.records(_SHARED + _REQUESTS, requests_to(target)).sort_values("due_s", ignore_index=True)
    return requests if folder.scenario.load.log else priced(requests, folder.scenario.clicks)


def notifications_of(folder: RunFolder, target: str) -> pd.DataFrame:
    return folder.records([*_SHARED, "kind", "planned"], notifications_to(target))


def judged(records: pd.DataFrame) -> pd.DataFrame:
    """Without the messages that a fault doomed whatever the target did."""
    return records[~records["injected"]] if records["injected"].any() else records


def best_case(records: pd.DataFrame, scenario: Scenario) -> pd.DataFrame:
    """The records as they would be if all that the harness may have caused was indeed its doing."""
    latency = (records["latency_ms"] - records["lag_ms"]).where(~records["disturbed"], 0)
    could_be_good = records["usable"] | (records["reason"] != "late")
    in_time = (records["code"] == 408) & (latency <= scenario.deadline * 1000) & could_be_good
    excused = (records["disturbed"] | in_time) & ~records["injected"]
    best = records.assign(
        latency_ms=latency, code=records["code"].where(~excused, 0), usable=records["usable"] | excused
    )
    return best.assign(kept=kept(best, scenario.clicks)) if "kept" in best else best
