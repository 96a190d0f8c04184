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
    """The messages with each value of a column."""
    counts = records["count"].to_numpy()
    if chosen is not None:
        counts = counts * np.asarray(chosen, bool)
    codes, values = records[column].array.factorize()
    sums = np.bincount(codes + 1, counts, len(values) + 1)[1:]  # a missing value has the code -1
    names = values.tolist()
    return {names[code]: int(sums[code]) for code in values.argsort() if sums[code]}


def by_code(records: pd.DataFrame, chosen: ArrayLike | None = None) -> dict[str, int]:
    counts = _counts(records, "code", chosen)
    return {str(code): counts.get(code, 0) for code in CODES}


def by_reason(records: pd.DataFrame, chosen: ArrayLike | None = None) -> dict[str, int]:
    counts = _counts(records, "reason", chosen)
    return {reason: counts[reason] for reason in REASONS if reason != "ok" and reason in counts}


def by_status(records: pd.DataFrame, target: Target) -> dict[str, int]:
    grpc = target.traits.has_grpc_statuses
    return {status_key(status, grpc): count for status, count in _counts(records, "status").items() if status}


def knowing(requests: pd.DataFrame, flag: str) -> np.ndarray:
    """The rows of which it is known whether their list has this flag. In a long run, some flags take the subset."""
    usable = requests["usable"].to_numpy()
    if flag in ("already_seen", "seen_before"):
        return usable & requests["followed"].to_numpy()
    if flag == "unrecommendable":
        is_no_bundle = requests["at"].to_numpy() < 0
        return usable & is_no_bundle
    return usable


def _flagged(requests: pd.DataFrame, flag: str) -> int:
    """The lists with this flag, scaled up from those of which it is known."""
    marks = requests[flag].to_numpy()
    if not marks.any():
        return 0
    known = knowing(requests, flag)
    flagged = total(requests, known & marks)
    if not flagged:
        return 0
    return round(flagged * total(requests, requests["usable"]) / total(requests, known))


def profile(records: Records) -> Profile:
    requests = records.requests
    latency = spread(records.times())
    flagged = {flag: _flagged(requests, flag) for flag in ALL_FLAGS}
    if "hook_flag" in requests:
        flagged |= _counts(requests, "hook_flag", requests["hook_flag"] != "")
    good = requests["code"] == 0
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
        flags={flag: count for flag, count in flagged.items() if count},
        latency_ms=latency,
        ok_latency_ms=latency if ok == records.count else spread(records.times(chosen=good)),
        ctr=account(requests),
    )


def profiles(records: Records, by: str, most: int | None = None) -> dict[str, Profile]:
    """A profile for each value of a column; with `most`, for the largest groups only."""
    places = records.requests.groupby(by, observed=True).indices
    values = list(places)
    if most:
        counts = records.requests["count"].to_numpy()
        named = [value for value in values if value != OTHER_VALUES]
        values = sorted(named, key=lambda value: -counts[places[value]].sum())[:most]
    return {str(value): profile(records.where(places[value])) for value in values}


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
            sent=total(group),
            delivered=total(group, group["code"] == 0),
            injected=total(group, group["injected"]),
            reasons=by_reason(group),
            statuses=by_status(group, records.settings),
            latency_ms=spread(records.times(of=group)),
        )
        for kind, group in records.notifications.groupby("kind", observed=True)
    }
