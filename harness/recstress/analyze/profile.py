"""The error profile and the latency of a set of requests, whole or in groups."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recstress.analyze import Figures
from recstress.analyze.clicks import account
from recstress.taxonomy import CODES, FLAGS, REASONS

HISTOGRAM_MS, BIN_MS = 250, 2


def percentiles(values: ArrayLike, points: Iterable[float]) -> list[float]:
    """Nearest rank: each result is a value that was measured, never rounded or interpolated."""
    values = np.asarray(values)
    ranks = [max(math.ceil(round(point * len(values) / 100, 6)), 1) - 1 for point in points]
    return list(map(float, np.partition(values, ranks)[ranks]))


def spread(values: ArrayLike) -> Figures:
    values = np.asarray(values, float)
    names = ("mean", "min", "max", "sd", "p50", "p95", "p99", "p99.9")
    if not len(values):
        return dict.fromkeys(names)
    moments = values.mean(), values.min(), values.max(), values.std(ddof=len(values) > 1)
    figures = dict(zip(names, [*map(float, moments), *percentiles(values, (50, 95, 99, 99.9))], strict=True))
    return figures | ({} if len(values) >= 1000 else {"p99.9": None})


def by_code(codes: pd.Series) -> dict[str, int]:
    return {str(code): int((codes == code).sum()) for code in CODES}


def by_reason(records: pd.DataFrame) -> dict[str, int]:
    counts = records["reason"].value_counts()
    return {reason: int(counts[reason]) for reason in REASONS[1:] if counts.get(reason)}


def profile(requests: pd.DataFrame) -> Figures:
    good = requests["code"] == 0
    return {
        "requests": len(requests),
        "ok": int(good.sum()),
        "errors": by_code(requests["code"]),
        "error_rate": float((~good).mean()) if len(requests) else None,
        "injected": by_code(requests["code"][requests["injected"]]),
        "reasons": by_reason(requests),
        "own_reasons": by_reason(requests[["reason"]][~requests["injected"]]),
        "flags": {flag: count for flag in FLAGS if (count := int(requests[flag].sum()))},
        "latency_ms": spread(requests["latency_ms"]),
        "ok_latency_ms": spread(requests["latency_ms"][good]),
        "ctr": account(requests),
    }


def profiles(requests: pd.DataFrame, by: str, most: int | None = None) -> dict[str, Figures]:
    """A profile for each value of a column; with `most`, for the largest groups only."""
    groups = list(requests.groupby(by, observed=True).indices.items())
    if most:
        groups = sorted(groups, key=lambda group: -len(group[1]))[:most]
    return {
        str(key): profile(requests if len(index) == len(requests) else requests.iloc[index]) for key, index in groups
    }


def breakdown(requests: pd.DataFrame, by: str) -> pd.DataFrame:
    """`profiles` as a table, with columns such as `errors.408` and `ctr.expected`."""
    found = profiles(requests, by)
    return pd.json_normalize(list(found.values())).set_index(pd.Index(found, name=by))


def distribution(latency_ms: pd.Series) -> Figures:
    """The histogram's bins are closed on the right, so that the one which ends at the deadline holds no late reply."""
    bins = np.maximum(np.ceil(latency_ms[latency_ms <= HISTOGRAM_MS] / BIN_MS).astype(int) - 1, 0)
    nines = np.arange(0, math.log10(len(latency_ms)) + 0.05, 0.05) if len(latency_ms) else np.empty(0)
    points = (100 * (1 - 10**-nines)).tolist()
    return {
        "bin_ms": BIN_MS,
        "counts": np.bincount(bins, minlength=HISTOGRAM_MS // BIN_MS).tolist(),
        "beyond": len(latency_ms) - len(bins),
        "percentiles": points,
        "latency_ms": percentiles(latency_ms, points) if points else [],
    }


def deliveries(notifications: pd.DataFrame) -> Figures:
    return {
        str(kind): {
            "sent": len(group),
            "delivered": int((group["code"] == 0).sum()),
            "injected": int(group["injected"].sum()),
            "reasons": by_reason(group),
            "latency_ms": spread(group["latency_ms"]),
        }
        for kind, group in notifications.groupby("kind", observed=True)
    }
