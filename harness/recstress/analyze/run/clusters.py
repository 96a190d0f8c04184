"""How much likelier an error is just after the start, or a rise in load. Requests under a fault are left out."""

import numpy as np
import pandas as pd
from msgspec import Struct

from recstress.analyze.loading.frames import Records, total
from recstress.analyze.run.profile import by_code
from recstress.analyze.run.recovery import rises
from recstress.analyze.statistics.distributions import hypergeometric_at_least

_SETTLE_S = 4.0  # after the start or a rise, at most
_SETTLE_SIMULATED_S = 3 * 3600  # after a rise, at most, on the clock of the simulation or the log
_FEWEST_ERRORS = 5
_LIKELIER = 3  # times
_CHANCE = 0.001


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
    count = total(requests, inside)
    errors = total(requests, inside & failed)
    steady_count = total(requests, steady)
    steady_errors = total(requests, steady & failed)
    chance = hypergeometric_at_least(errors, count + steady_count, errors + steady_errors, count)
    beyond_chance = errors >= _FEWEST_ERRORS and chance < _CHANCE
    return bool(beyond_chance and errors / count >= _LIKELIER * steady_errors / steady_count)


def clusters(records: Records) -> Clusters:
    requests = records.requests
    if requests.empty:
        return Clusters()
    after_start_s = min(_SETTLE_S, records.timeline.length / 4)
    after_rise_s = min(after_start_s, _SETTLE_SIMULATED_S / records.timeline.speed)
    due = requests["due_s"].to_numpy()
    rise_times = np.array([-np.inf, *rises(records)])
    last_rise = rise_times[np.searchsorted(rise_times, due, side="right") - 1]
    just_risen = due - last_rise < after_rise_s
    just_started = due < due[0] + after_start_s
    unfaulted = requests["effects"].to_numpy() == 0
    steady = unfaulted & ~just_risen & ~just_started
    if not steady.any():
        return Clusters(Steady(requests=0, error_rate=None))
    failed = requests["code"].to_numpy() != 0
    worth = requests["worth"].to_numpy()
    usual_rate = records.share(failed, steady).value

    def cluster(inside: np.ndarray, window_s: float) -> Cluster | None:
        if not inside.any():
            return None
        rate = records.share(failed, inside).value
        return Cluster(
            window_s=window_s,
            requests=total(requests, inside),
            errors=by_code(requests, inside),
            error_rate=rate,
            times_likelier=rate / usual_rate if usual_rate else None,
            # It must also show without the errors that the harness may have caused.
            clustered=all(_stands_out(each.requests, inside, steady) for each in (records, records.best_case)),
            relative_loss=float(worth[inside & failed].sum() / worth.sum()),
        )

    return Clusters(
        steady=Steady(total(requests, steady), usual_rate),
        start=cluster(unfaulted & just_started & ~just_risen, after_start_s),
        rise=cluster(unfaulted & just_risen, after_rise_s),
    )
