"""The error profile and the latency of a set of requests, whole or in groups."""

from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import ArrayLike

from recstress.analyze.cost.simulated_clicks import Ctr, account
from recstress.analyze.loading.bundles import OTHER_VALUES
from recstress.analyze.loading.frames import Records, total
from recstress.analyze.run.latency import Spread, spread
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


def _counts(records: pd.DataFrame, column: str, chosen: ArrayLike | None = None) -> dict[Any, int]:
    counts = records["count"] if chosen is None else records["count"] * np.asarray(chosen, bool)
    return {value: int(count) for value, count in counts.groupby(records[column], observed=True).sum().items() if count}


def by_code(records: pd.DataFrame, chosen: ArrayLike = True) -> dict[str, int]:
    return {str(code): total(records, (records["code"].to_numpy() == code) & np.asarray(chosen)) for code in CODES}


def by_reason(records: pd.DataFrame, chosen: ArrayLike | None = None) -> dict[str, int]:
    counts = _counts(records, "reason", chosen)
    return {reason: counts[reason] for reason in REASONS[1:] if reason in counts}


def by_status(records: pd.DataFrame, target: Target) -> dict[str, int]:
    grpc = target.protocol == "grpc"
    return {status_key(status, grpc): count for status, count in _counts(records, "status").items() if status}


def knowing(requests: pd.DataFrame, flag: str) -> np.ndarray:
    """The rows of which it is known whether their list has this flag. In a long run, some take the sample."""
    usable = requests["usable"].to_numpy()
    if flag in ("already_seen", "seen_before"):
        return usable & requests["followed"].to_numpy()
    return usable & (requests["at"].to_numpy() < 0) if flag == "unrecommendable" else usable


def _flagged(requests: pd.DataFrame, flag: str) -> int:
    known = knowing(requests, flag)
    found = total(requests, known & requests[flag].to_numpy())
    return found and round(found * total(requests, requests["usable"]) / total(requests, known))


def profile(records: Records) -> Profile:
    requests = records.requests
    good, latency = requests["code"] == 0, spread(records.times())
    ok = total(requests, good)
    return Profile(
        requests=records.count,
        ok=ok,
        errors=by_code(requests),
        error_rate=(records.count - ok) / records.count if records.count else None,
        injected=by_code(requests, requests["injected"]),
        reasons=by_reason(requests),
        own_reasons=by_reason(requests, ~requests["injected"]),
        statuses=by_status(requests, records.settings),
        flags={flag: count for flag in ALL_FLAGS if (count := _flagged(requests, flag))},
        latency_ms=latency,
        ok_latency_ms=latency if ok == records.count else spread(records.times(chosen=good)),
        ctr=account(requests),
    )


def profiles(records: Records, by: str, most: int | None = None) -> dict[str, Profile]:
    """A profile for each value of a column; with `most`, for the largest groups only."""
    groups = list(records.requests.groupby(by, observed=True).indices.items())
    if most:
        counts = records.requests["count"].to_numpy()
        groups = sorted((each for each in groups if each[0] != OTHER_VALUES), key=lambda each: -counts[each[1]].sum())[
            :most
        ]
    return {str(key): profile(records.where(index)) for key, index in groups}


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
            total(group),
            total(group, group["code"] == 0),
            total(group, group["injected"]),
            by_reason(group),
            by_status(group, records.settings),
            spread(records.times(of=group)),
        )
        for kind, group in records.notifications.groupby("kind", observed=True)
    }
