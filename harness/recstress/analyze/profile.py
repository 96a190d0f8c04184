"""The error profile and the latency of a set of requests, whole or in groups."""

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.analyze.clicks import Ctr, account
from recstress.analyze.frames import Records
from recstress.analyze.latency import Spread, spread
from recstress.records.folder import as_builtins
from recstress.scenario.targets import Target
from recstress.taxonomy import ALL_FLAGS, CODES, REASONS, status_key


class Profile(Struct, frozen=True):
    requests: int
    ok: int
    errors: dict[str, int]  # by code
    error_rate: float | None
    injected: dict[str, int]
    reasons: dict[str, int]
    own_reasons: dict[str, int]  # of the errors that no fault doomed
    statuses: dict[str, int]  # as the server sent them, in time or not
    flags: dict[str, int]
    latency_ms: Spread
    ok_latency_ms: Spread
    ctr: Ctr

    @property
    def failed(self) -> int:
        return self.requests - self.ok

    @property
    def doomed(self) -> int:
        return sum(self.injected.values())


def by_code(codes: pd.Series) -> dict[str, int]:
    return {str(code): int((codes == code).sum()) for code in CODES}


def by_reason(records: pd.DataFrame) -> dict[str, int]:
    counts = records["reason"].value_counts()
    return {reason: int(counts[reason]) for reason in REASONS[1:] if counts.get(reason)}


def by_status(records: pd.DataFrame, target: Target) -> dict[str, int]:
    counts, grpc = np.bincount(records["status"].to_numpy()), target.protocol == "grpc"
    return {status_key(status, grpc): int(counts[status]) for status in np.flatnonzero(counts).tolist() if status}


def profile(records: Records) -> Profile:
    requests = records.requests
    good = requests["code"] == 0
    return Profile(
        requests=len(requests),
        ok=int(good.sum()),
        errors=by_code(requests["code"]),
        error_rate=float((~good).mean()) if len(requests) else None,
        injected=by_code(requests["code"][requests["injected"]]),
        reasons=by_reason(requests),
        own_reasons=by_reason(requests[["reason"]][~requests["injected"]]),
        statuses=by_status(requests, records.settings),
        flags={flag: count for flag in ALL_FLAGS if (count := int(requests[flag].sum()))},
        latency_ms=spread(requests["latency_ms"]),
        ok_latency_ms=spread(requests["latency_ms"][good]),
        ctr=account(requests),
    )


def profiles(records: Records, by: str, most: int | None = None) -> dict[str, Profile]:
    """A profile for each value of a column; with `most`, for the largest groups only."""
    groups = list(records.requests.groupby(by, observed=True).indices.items())
    if most:
        groups = sorted(groups, key=lambda group: -len(group[1]))[:most]
    return {str(key): profile(records.where(index)) for key, index in groups}


def breakdown(records: Records, by: str) -> pd.DataFrame:
    """`profiles` as a table, with columns such as `errors.408` and `ctr.expected`."""
    found = profiles(records, by)
    return pd.json_normalize(as_builtins(list(found.values()))).set_index(pd.Index(found, name=by))


class Delivery(Struct, frozen=True):
    sent: int
    delivered: int
    injected: int
    reasons: dict[str, int]
    statuses: dict[str, int]
    latency_ms: Spread


def deliveries(records: Records) -> dict[str, Delivery]:
    return {
        str(kind): Delivery(
            len(group),
            int((group["code"] == 0).sum()),
            int(group["injected"].sum()),
            by_reason(group),
            by_status(group, records.settings),
            spread(group["latency_ms"]),
        )
        for kind, group in records.notifications.groupby("kind", observed=True)
    }
