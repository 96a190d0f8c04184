"""Where the clicks went: potential CTR, less each loss, is expected CTR. All of it is simulated."""

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.analyze.intervals import Interval, binomial, ratio
from recstress.plan.clicks import patience
from recstress.scenario.model import Scenario
from recstress.scenario.world import Clicks
from recstress.taxonomy import CODES

LOSSES = (*map(str, CODES), "slow")
FOREIGN_SHARE = 0.1  # with unknown items in more lists than this, the target's catalogue is not the simulated one


def foreign(requests: pd.DataFrame) -> bool:
    return bool(requests["unknown_item"].sum() > FOREIGN_SHARE * requests["usable"].sum())


def kept(requests: pd.DataFrame, clicks: Clicks) -> np.ndarray:
    """The share of its potential that each request realised."""
    return np.where(requests["code"] == 0, patience(requests["latency_ms"].to_numpy(), clicks.loss_per_100ms), 0)


def priced(requests: pd.DataFrame, scenario: Scenario) -> pd.DataFrame:
    """Adds `potential` (NaN if it cannot be known), `worth` (the weight in a relative loss) and `kept`."""
    appeal = requests["appeal"]
    potential = appeal if scenario.world_is_ours and not foreign(requests) else appeal * np.nan
    if potential.notna().any():
        for keys in (["publisher", "phase"], ["publisher"]):
            if potential.isna().any():
                potential = potential.fillna(requests.groupby(keys, observed=True)["appeal"].transform("mean"))
        potential = potential.fillna(appeal.mean())
    return requests.assign(
        potential=potential, worth=potential if potential.sum() else 1.0, kept=kept(requests, scenario.clicks)
    )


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
    known, each, clicks = not np.isnan(potential).any(), np.ones(len(requests)), int(requests["clicked"].sum())

    def absolute(shares: np.ndarray) -> tuple[float | None, Interval]:
        return ratio(potential * shares, each) if known else (None, None)

    def earned(shares: np.ndarray) -> tuple[float | None, Interval]:
        # Errors alone earn no click, whatever the lists would have been worth.
        return absolute(shares) if shares.any() else (0.0, [0.0, 0.0])

    def relative(shares: np.ndarray) -> tuple[float | None, Interval]:
        return ratio(worth * shares, worth)

    lost = lost_shares(requests)
    possible, expected, lost_in_all = absolute(each), earned(share), relative(1 - share)
    losses = {cause: absolute(shares) for cause, shares in lost.items()}
    parts = {cause: relative(shares) for cause, shares in lost.items()}
    curves = {"flat": (requests["code"] == 0).to_numpy(float), "twice_as_steep": share**2}
    return Account(
        potential=possible[0],
        expected=expected[0],
        clicks=clicks,
        relative_loss=lost_in_all[0],
        sampled=clicks / len(requests) if known else None,
        imputed=int((~requests["usable"]).sum()),
        loss={cause: value for cause, (value, _) in losses.items()},
        relative={cause: value for cause, (value, _) in parts.items()},
        intervals=CtrIntervals(
            possible[1],
            expected[1],
            lost_in_all[1],
            sampled=binomial(clicks, len(requests)) if known else None,
            loss={cause: interval for cause, (_, interval) in losses.items()},
            relative={cause: interval for cause, (_, interval) in parts.items()},
        ),
        sensitivity={curve: Outcome(earned(shares)[0], relative(1 - shares)[0]) for curve, shares in curves.items()},
    )
