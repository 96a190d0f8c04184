"""A target's slowest requests, each with all that it takes to find it in the target's own log."""

import json
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow.dataset as ds
from msgspec import Struct

from recstress.analyze.blame import injected
from recstress.analyze.loading.frames import Records
from recstress.records.folder import requests_to

SHOWN = 10
_COLUMNS = [
    *("request_id", "due_s", "latency_ms", "service_ms", "connect_ms", "read_ms", "reason", "status", "faults"),
    *("user", "anonymous", "item", "no_item", "publisher", "labels", "effects", "received", "deadline_ms"),
]


class SlowRequest(Struct, frozen=True):
    """Its four times add up to the latency. An older run may lack the trace id, and all times but the first."""

    request_id: str | None
    due_s: float
    due: str | None  # in UTC, by the supervisor's clock
    latency_ms: float
    unsent_ms: float
    connect_ms: float | None
    wait_ms: float | None
    read_ms: float | None
    reason: str
    status: int
    faults: str
    user: str | None
    item: str | None
    publisher: str
    labels: dict[str, str]


def slowest(records: Records) -> list[SlowRequest]:
    """Without those that a fault doomed. A page has none, and nor have several calls together."""
    folder = records.folder
    times = records.judged.times()
    if not len(times) or records.settings.calls:
        return []
    (least_ms,) = times.at(np.array([max(len(times) - SHOWN, 0)]))
    wanted = (ds.field("latency_ms") >= float(least_ms)) & (ds.field("due_s") >= records.scenario.warm_up)
    rows: list[dict[str, Any]] = []
    for batch in folder.batches(_COLUMNS, requests_to(records.target) & wanted):
        if not len(batch):
            continue
        doomed = injected(batch.select(["effects", "reason", "received", "deadline_ms"]).to_pandas(), folder)
        judged = batch.filter(~doomed)
        slowest_first = np.argsort(-judged["latency_ms"].to_numpy(), kind="stable")
        rows += judged.take(slowest_first[:SHOWN]).to_pylist()
        rows = sorted(rows, key=lambda row: -row["latency_ms"])[:SHOWN]
    return [_request(row, folder.manifest.began.get(records.target)) for row in rows]


def _request(row: dict[str, Any], began: float | None) -> SlowRequest:
    service, connect, read = row["service_ms"], row["connect_ms"], row["read_ms"]
    due = datetime.fromtimestamp(began + row["due_s"], UTC).isoformat(timespec="milliseconds") if began else None
    return SlowRequest(
        request_id=row["request_id"],
        due_s=row["due_s"],
        due=due,
        latency_ms=row["latency_ms"],
        unsent_ms=max(row["latency_ms"] - service, 0),
        connect_ms=connect,
        wait_ms=None if connect is None else max(service - connect - read, 0),
        read_ms=read,
        reason=row["reason"],
        status=row["status"],
        faults=row["faults"],
        user=None if row["anonymous"] else row["user"],
        item=None if row["no_item"] else row["item"],
        publisher=row["publisher"],
        labels=json.loads(row["labels"] or "{}"),
    )
