"""The difference between two targets, with intervals from resampling stretches of their runs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze import Figures
from recstress.analyze.clicks import lost_shares
from recstress.analyze.intervals import BLOCKS
from recstress.analyze.profile import percentiles
from recstress.taxonomy import CODES, REASONS

POINTS = (50, 95, 99)
_RESAMPLES = 1000
_LATENCY_GRID = np.geomspace(0.01, 1e6, 4000)  # steps of half a percent


class Blocks(NamedTuple):
    """All that a comparison needs of one target: sums and latency histograms for each stretch of the run."""

    requests: np.ndarray
    sums: dict[str, np.ndarray]
    latencies: np.ndarray
    percentiles: list[float]


def condense(requests: pd.DataFrame, length: float) -> Blocks:
    block = np.minimum((requests["due_s"].to_numpy() / length * BLOCKS).astype(np.int64), BLOCKS - 1)

    def summed(values: np.ndarray | pd.Series) -> np.ndarray:
        return np.bincount(block, values, BLOCKS)

    sums = {"error_rate": summed(requests["code"] != 0)} | {
        str(code): summed(requests["code"] == code) for code in CODES
    }
    sums |= {reason: summed(requests["reason"] == reason) for reason in REASONS[1:]}
    if "potential" in requests and len(requests) and requests["potential"].notna().all():
        potential, lost = requests["potential"].to_numpy(), lost_shares(requests)
        sums["ctr"] = summed(potential * requests["kept"].to_numpy())
        sums["ctr_from_lists"] = summed(potential)
        sums["ctr_from_errors"] = -summed(potential * (requests["code"].to_numpy() != 0))
        sums["ctr_from_latency"] = -summed(potential * lost["slow"])
    # Quick failures are left out, or they would pass for speed.
    waited = (requests["usable"] | (requests["code"] == 408)).to_numpy()
    latency = requests["latency_ms"].to_numpy()[waited]
    cells = block[waited] * len(_LATENCY_GRID) + np.searchsorted(_LATENCY_GRID[:-1], latency)
    histograms = np.bincount(cells, minlength=BLOCKS * len(_LATENCY_GRID)).reshape(BLOCKS, -1)
    return Blocks(
        np.bincount(block, minlength=BLOCKS), sums, histograms, percentiles(latency, POINTS) if len(latency) else []
    )


def _resampled(blocks: Blocks, weights: np.ndarray) -> dict[str, tuple[float, np.ndarray]]:
    """Each measure as it was, and in each resample; NaN where a resample drew no request."""
    with np.errstate(invalid="ignore"):
        found = {
            name: (sums.sum() / blocks.requests.sum(), weights @ sums / (weights @ blocks.requests))
            for name, sums in blocks.sums.items()
        }
    used = blocks.latencies.any(axis=0)
    cumulative = weights @ np.cumsum(blocks.latencies[:, used], axis=1)
    for point, value in zip(POINTS, blocks.percentiles, strict=False):
        drawn = _LATENCY_GRID[used][(cumulative >= cumulative[:, -1:] * point / 100).argmax(axis=1)]
        found[f"p{point}"] = value, np.where(cumulative[:, -1] > 0, drawn, np.nan)
    return found


def differences(baseline: Blocks, other: Blocks, paired: bool) -> Figures:
    """`paired`: both met the same plan, so the same stretches are drawn and the plan's own swings cancel."""
    if not baseline.requests.any() or not other.requests.any():
        return {}
    random = np.random.default_rng(0)
    weights = random.multinomial(BLOCKS, [1 / BLOCKS] * BLOCKS, (2, _RESAMPLES)).astype(float)
    before, after = _resampled(baseline, weights[0]), _resampled(other, weights[0 if paired else 1])
    found = {}
    for name in (name for name in before if name in after):
        (base, base_draws), (value, draws) = before[name], after[name]
        if name in REASONS and not base and not value:
            continue
        low, high = np.nanquantile(draws - base_draws, [0.025, 0.975])
        low, high = min(low, value - base), max(high, value - base)
        found[name] = {
            "baseline": float(base),
            "value": float(value),
            "difference": float(value - base),
            "interval": [float(low), float(high)],
            "real": bool(low > 0 or high < 0),
        }
    return found


def cause(found: Figures) -> str | None:
    """What a real difference in expected CTR is mostly down to: `lists`, `errors` or `latency`."""
    if "ctr" not in found or not found["ctr"]["real"]:
        return None
    sign = np.sign(found["ctr"]["difference"])
    return max(("lists", "errors", "latency"), key=lambda part: sign * found[f"ctr_from_{part}"]["difference"])
