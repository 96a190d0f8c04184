"""Where the clicks went: potential CTR, less each loss, is expected CTR. All of it is simulated."""

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.analyze.statistics.intervals import Interval, binomial, ratio, stretches
from recstress.plan.clicks import patience
from recstress.scenario.model import Scenario
from recstress.scenario.world import Clicks
from recstress.taxonomy import CODES

LOSSES = (*map(str, CODES), "slow")
FOREIGN_SHARE = 0.1  # with unknown items in more lists than this, the target's catalogue is not the simulated one


def foreign(requests: pd.DataFrame) -> bool:
    unknown, usable = (requests["count"][requests[column]].sum() for column in ("unknown_item", "usable"))
    return bool(unknown > FOREIGN_SHARE * usable)


def kept(good: pd.Series, latency_ms: pd.Series, clicks: Clicks) -> np.ndarray:
    """The share of its potential that each request realised."""
    return np.where(good, patience(latency_ms.to_numpy(), clicks.loss_per_100ms), 0)


def priced(requests: pd.DataFrame, scenario: Scenario) -> pd.DataFrame:
    """Adds each row's `potential` clicks (NaN if they cannot be known), and `worth`, its weight in a relative loss."""
    appeal, counts = requests["appeal"], requests["count"]
    each = appeal if scenario.world_is_ours and not foreign(requests) else appeal * np.nan
    if each.notna().any() and each.isna().any():
        sums = pd.DataFrame({"appeal": appeal * counts, "count": counts * appeal.notna()})
        for keys in (["publisher", "phase"], ["publisher"]):
            alike = sums.groupby([requests[key] for key in keys], observed=True).transform("sum")
            each = each.fillna(alike["appeal"] / alike["count"])
        each = each.fillna(sums["appeal"].sum() / sums["count"].sum())
    potential = each * counts
    return requests.assign(potential=potential, worth=potential if potential.sum() else counts.astype(float))


def lost_shares(requests: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each cause, the share of each request's potential that it took."""
    code = requests["code"].to_numpy()
    return {str(each): code == each for each in CODES} | {"slow": (code == 0) * (1 - requests["kept"].to_numpy())}


class Ctr(Struct, frozen=True):
    potential: float | None
    expected: float | None
    clicks: int
    relative_loss: float | None


class Outcome(Struct, frozen=True):
    expected: float | None
    relative_loss: float | None


class CtrIntervals(Struct, frozen=True):
    potential: Interval
    expected: Interval
    relative_loss: Interval
    sampled: Interval
    loss: dict[str, Interval]
    relative: dict[str, Interval]


class Account(Ctr, frozen=True):
    """What there is to say once some request has been priced. `loss` and `relative` are by cause."""

    sampled: float | None
    imputed: int
    loss: dict[str, float | None]
    relative: dict[str, float | None]
    intervals: CtrIntervals
    sensitivity: dict[str, Outcome]


def account(requests: pd.DataFrame) -> Ctr:
    if not requests["worth"].sum():
        return Ctr(None, None, 0, None)
    potential, worth, share = (requests[key].to_numpy() for key in ("potential", "worth", "kept"))
    known, counts = not np.isnan(potential).any(), requests["count"].to_numpy(np.int64)
    size, clicks, starts = int(counts.sum()), int(counts[requests["clicked"]].sum()), stretches(counts)

    def absolute(shares: np.ndarray) -> tuple[float | None, Interval]:
        return ratio(potential * shares, counts, starts) if known else (None, None)

    def earned(shares: np.ndarray) -> tuple[float | None, Interval]:
        # Errors alone earn no click, whatever the lists would have been worth.
        return absolute(shares) if shares.any() else (0.0, [0.0, 0.0])

    def relative(shares: np.ndarray) -> tuple[float | None, Interval]:
        return ratio(worth * shares, worth, starts)

    lost = lost_shares(requests)
    possible, expected, lost_in_all = absolute(np.ones(len(counts))), earned(share), relative(1 - share)
    losses = {cause: absolute(shares) for cause, shares in lost.items()}
    parts = {cause: relative(shares) for cause, shares in lost.items()}
    curves = {"flat": (requests["code"] == 0).to_numpy(float), "twice_as_steep": share**2}
    return Account(
        potential=possible[0],
        expected=expected[0],
        clicks=clicks,
        relative_loss=lost_in_all[0],
        sampled=clicks / size if known else None,
        imputed=int(counts[~requests["usable"]].sum()),
        loss={cause: value for cause, (value, _) in losses.items()},
        relative={cause: value for cause, (value, _) in parts.items()},
        intervals=CtrIntervals(
            possible[1],
            expected[1],
            lost_in_all[1],
            sampled=binomial(clicks, size) if known else None,
            loss={cause: interval for cause, (_, interval) in losses.items()},
            relative={cause: interval for cause, (_, interval) in parts.items()},
        ),
        sensitivity={curve: Outcome(earned(shares)[0], relative(1 - shares)[0]) for curve, shares in curves.items()},
    )
