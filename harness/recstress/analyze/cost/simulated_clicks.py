"""Where the clicks went: potential CTR, less each loss, is expected CTR. All of it is simulated."""

from typing import NamedTuple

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
    """Whether the target has a catalogue of its own."""
    unknown = requests["count"][requests["unknown_item"]].sum()
    usable = requests["count"][requests["usable"]].sum()
    return bool(unknown > FOREIGN_SHARE * usable)


def kept(good: pd.Series, latency_ms: pd.Series, clicks: Clicks) -> np.ndarray:
    """The share of its potential that each request realised."""
    return np.where(good, patience(latency_ms.to_numpy(), clicks.loss_per_100ms), 0)


def priced(requests: pd.DataFrame, scenario: Scenario) -> pd.DataFrame:
    """Adds each row's `potential` clicks (NaN if they cannot be known), and `worth`, its weight in a relative loss."""
    counts = requests["count"]
    if scenario.world_is_ours and not foreign(requests):
        potential = _imputed_appeal(requests) * counts
    else:
        potential = requests["appeal"] * counts * np.nan
    worth = potential if potential.sum() else counts.astype(float)
    return requests.assign(potential=potential, worth=worth)


def _imputed_appeal(requests: pd.DataFrame) -> pd.Series:
    """A request with no list gets the mean of its publisher in its phase, or else of its publisher, or else of all."""
    appeal = requests["appeal"]
    if appeal.isna().all() or appeal.notna().all():
        return appeal
    sums = pd.DataFrame({"appeal": appeal * requests["count"], "count": requests["count"] * appeal.notna()})
    for keys in (["publisher", "phase"], ["publisher"]):
        alike = sums.groupby([requests[key] for key in keys], observed=True).transform("sum")
        appeal = appeal.fillna(alike["appeal"] / alike["count"])
    return appeal.fillna(sums["appeal"].sum() / sums["count"].sum())


def lost_shares(requests: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each cause, the share of each request's potential that it took."""
    codes = requests["code"].to_numpy()
    lost = {str(code): codes == code for code in CODES}
    lost["slow"] = np.where(codes == 0, 1 - requests["kept"].to_numpy(), 0)
    return lost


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


class _Figure(NamedTuple):
    value: float | None
    interval: Interval


class _Weigher:
    """Each method takes a share of each request's potential, and sums them up."""

    def __init__(self, requests: pd.DataFrame) -> None:
        self._potential = requests["potential"].to_numpy()
        self._worth = requests["worth"].to_numpy()
        self._counts = requests["count"].to_numpy(np.int64)
        self._starts = stretches(self._counts)
        self.knows_the_potential = not np.isnan(self._potential).any()

    def absolute(self, shares: np.ndarray) -> _Figure:
        """In clicks for each request."""
        if not self.knows_the_potential:
            return _Figure(None, None)
        return _Figure(*ratio(self._potential * shares, self._counts, self._starts))

    def earned(self, shares: np.ndarray) -> _Figure:
        """Errors alone earn no click, whatever the lists would have been worth."""
        return self.absolute(shares) if shares.any() else _Figure(0.0, [0.0, 0.0])

    def relative(self, shares: np.ndarray) -> _Figure:
        """As a share of all the potential."""
        return _Figure(*ratio(self._worth * shares, self._worth, self._starts))

    def outcome(self, kept_shares: np.ndarray) -> Outcome:
        return Outcome(expected=self.earned(kept_shares).value, relative_loss=self.relative(1 - kept_shares).value)


def account(requests: pd.DataFrame) -> Ctr:
    if not requests["worth"].sum():
        return Ctr(potential=None, expected=None, clicks=0, relative_loss=None)
    weigh = _Weigher(requests)
    kept_shares = requests["kept"].to_numpy()
    potential = weigh.absolute(np.ones(len(requests)))
    expected = weigh.earned(kept_shares)
    relative_loss = weigh.relative(1 - kept_shares)
    lost = lost_shares(requests)
    absolute = {cause: weigh.absolute(shares) for cause, shares in lost.items()}
    relative = {cause: weigh.relative(shares) for cause, shares in lost.items()}

    counts = requests["count"].to_numpy(np.int64)
    size = int(counts.sum())
    clicks = int(counts[requests["clicked"]].sum())
    drawn = _Figure(clicks / size, binomial(clicks, size)) if weigh.knows_the_potential else _Figure(None, None)
    return Account(
        potential=potential.value,
        expected=expected.value,
        clicks=clicks,
        relative_loss=relative_loss.value,
        sampled=drawn.value,
        imputed=int(counts[~requests["usable"]].sum()),
        loss={cause: figure.value for cause, figure in absolute.items()},
        relative={cause: figure.value for cause, figure in relative.items()},
        intervals=CtrIntervals(
            potential=potential.interval,
            expected=expected.interval,
            relative_loss=relative_loss.interval,
            sampled=drawn.interval,
            loss={cause: figure.interval for cause, figure in absolute.items()},
            relative={cause: figure.interval for cause, figure in relative.items()},
        ),
        # With other curves of users' patience.
        sensitivity={
            "flat": weigh.outcome((requests["code"] == 0).to_numpy(float)),
            "twice_as_steep": weigh.outcome(kept_shares**2),
        },
    )
