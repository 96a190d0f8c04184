"""How much likelier an error is just after the start, or a rise in load. Requests under a fault are left out."""

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy import stats

from recstress.analyze.loading.frames import Records, total
from recstress.analyze.run.profile import by_code
from recstress.analyze.run.recovery import rises

_SETTLE = 4.0


class Steady(Struct, frozen=True):
    requests: int
    error_rate: float | None


class Cluster(Struct, frozen=True):
    window_s: float
    requests: int
    errors: dict[str, int]
    error_rate: float
    times_likelier: float | None
    clustered: bool
    relative_loss: float


class Clusters(Struct, frozen=True, omit_defaults=True):
    steady: Steady | None = None
    start: Cluster | None = None
    rise: Cluster | None = None


def _stands_out(requests: pd.DataFrame, inside: np.ndarray, steady: np.ndarray) -> bool:
    failed = requests["code"].to_numpy() != 0
    count, errors, calm, calm_errors = (
        total(requests, each) for each in (inside, inside & failed, steady, steady & failed)
    )
    chance = stats.hypergeom.sf(errors - 1, count + calm, errors + calm_errors, count)
    return bool(errors >= 5 and chance < 0.001 and errors / count >= 3 * calm_errors / calm)


def clusters(records: Records) -> Clusters:
    requests, timeline = records.requests, records.timeline
    if requests.empty:
        return Clusters()
    due, failed = requests["due_s"].to_numpy(), requests["code"].to_numpy() != 0
    settle = min(_SETTLE, timeline.length / 4)
    after_rise = min(settle, 3 * 3600 / timeline.speed)
    moments = np.array([-np.inf, *rises(records)])
    risen = due - moments[np.searchsorted(moments, due, side="right") - 1] < after_rise
    plain, fresh = requests["effects"].to_numpy() == 0, due < due[0] + settle
    steady = plain & ~risen & ~fresh
    usual = records.share(failed, steady).value if steady.any() else None

    def cluster(inside: np.ndarray, window_s: float) -> Cluster | None:
        if usual is None or not inside.any():
            return None
        rate, worth = records.share(failed, inside).value, requests["worth"].to_numpy()
        # A cluster must also show without the errors that the harness may have caused.
        stands_out = all(_stands_out(each.requests, inside, steady) for each in (records, records.best_case))
        return Cluster(
            window_s,
            total(requests, inside),
            by_code(requests, inside),
            rate,
            times_likelier=rate / usual if usual else None,
            clustered=stands_out,
            relative_loss=float(worth[inside & failed].sum() / worth.sum()),
        )

    start, rise = cluster(plain & fresh & ~risen, settle), cluster(plain & risen, after_rise)
    return Clusters(Steady(total(requests, steady), usual), start, rise)
