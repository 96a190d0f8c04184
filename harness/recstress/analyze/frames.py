"""One target's records as the two tables that the analysis works on."""

import pandas as pd

from recstress.analyze.blame import with_blame
from recstress.analyze.clicks import priced
from recstress.records.folder import RunFolder, notifications_to, requests_to
from recstress.taxonomy import FLAGS

_SHARED = [
    "due_s",
    "phase",
    "effects",
    "code",
    "reason",
    "status",
    "latency_ms",
    "send_lag_ms",
    "lag_ms",
    "disturbed",
    "usable",
]
_REQUESTS = ["day", "hour", "publisher", "service_ms", *FLAGS, "appeal", "clicked"]


def requests_of(folder: RunFolder, target: str) -> pd.DataFrame:
    """In order of due time, and with the columns of `clicks.priced` unless the run is a replay."""
    requests = with_blame(folder.records(_SHARED + _REQUESTS, requests_to(target)), folder).sort_values(
        "due_s", ignore_index=True
    )
    return requests if folder.scenario.load.log else priced(requests, folder.scenario.clicks)


def notifications_of(folder: RunFolder, target: str) -> pd.DataFrame:
    return with_blame(folder.records([*_SHARED, "kind", "planned"], notifications_to(target)), folder)
