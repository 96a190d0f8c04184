"""Where the clicks went: potential CTR, less each loss, is expected CTR. All of it is simulated."""

import numpy as np
import pandas as pd

from recstress.analyze import Figures
from recstress.analyze.intervals import binomial, ratio
from recstress.plan.clicks import patience
from recstress.scenario.world import Clicks
from recstress.taxonomy import CODES

LOSSES = (*map(str, CODES), "slow")
FOREIGN_SHARE = 0.1  # with unknown items in more lists than this, the target's catalogue is not the simulated one


def foreign(requests: pd.DataFrame) -> bool:
    return bool(requests["unknown_item"].sum() > FOREIGN_SHARE * requests["usable"].sum())


def kept(requests: pd.DataFrame, clicks: Clicks) -> np.ndarray:
    """The share of its potential that each request realised."""
    return np.where(requests["code"] == 0, patience(requests["latency_ms"].to_numpy(), clicks.loss_per_100ms), 0)


def priced(requests: pd.DataFrame, clicks: Clicks) -> pd.DataFrame:
    """Adds `potential` (NaN if it cannot be known), `worth` (the weight in a relative loss) and `kept`."""
    appeal = requests["appeal"]
    potential = appeal * np.nan if foreign(requests) else appeal
    if potential.notna().any():
        for keys in (["publisher", "phase"], ["publisher"]):
            if potential.isna().any():
                potential = potential.fillna(requests.groupby(keys, observed=True)["appeal"].transform("mean"))
        potential = potential.fillna(appeal.mean())
    return requests.assign(
        potential=potential, worth=potential if potential.sum() else 1.0, kept=kept(requests, clicks)
    )


def lost_shares(requests: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each cause, the share of each request's potential that it took."""
    code = requests["code"].to_numpy()
    return {str(each): code == each for each in CODES} | {"slow": (code == 0) * (1 - requests["kept"].to_numpy())}


def relative_loss(requests: pd.DataFrame) -> float | None:
    return ratio(requests["worth"] * (1 - requests["kept"]), requests["worth"])[0]


def account(requests: pd.DataFrame) -> Figures:
    if "worth" not in requests or requests.empty:
        return {"potential": None, "expected": None, "clicks": 0, "relative_loss": None}
    potential, worth, share = (requests[key].to_numpy() for key in ("potential", "worth", "kept"))
    known, each, clicks = not np.isnan(potential).any(), np.ones(len(requests)), int(requests["clicked"].sum())

    def absolute(shares: np.ndarray) -> tuple[float | None, list[float] | None]:
        return ratio(potential * shares, each) if known else (None, None)

    def outcome(shares: np.ndarray) -> Figures:
        # Errors alone earn no click, whatever the lists would have been worth.
        expected = absolute(shares) if shares.any() else (0.0, [0.0, 0.0])
        return {"expected": expected, "relative_loss": ratio(worth * (1 - shares), worth)}

    lost = lost_shares(requests)
    totals = {"potential": absolute(each), **outcome(share)}
    losses = {cause: absolute(shares) for cause, shares in lost.items()}
    relative = {cause: ratio(worth * shares, worth) for cause, shares in lost.items()}
    curves = {"flat": (requests["code"] == 0).to_numpy(float), "twice_as_steep": share**2}
    return _values(totals) | {
        "clicks": clicks,
        "sampled": clicks / len(requests) if known else None,
        "imputed": int((~requests["usable"]).sum()),
        "loss": _values(losses),
        "relative": _values(relative),
        "intervals": _values(totals, 1)
        | {
            "sampled": binomial(clicks, len(requests)) if known else None,
            "loss": _values(losses, 1),
            "relative": _values(relative, 1),
        },
        "sensitivity": {curve: _values(outcome(shares)) for curve, shares in curves.items()},
    }


def _values(estimates: Figures, place: int = 0) -> Figures:
    return {name: estimate[place] for name, estimate in estimates.items()}
