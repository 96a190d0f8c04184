"""The difference between two targets, with intervals from resampling stretches of their runs."""

import numpy as np
from msgspec import Struct

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Unknown
from recstress.analyze.statistics.tally import WEIGHTS, Tally

Tallies = dict[str, Tally | Unknown]


class Difference(Struct, frozen=True):
    baseline: float
    value: float
    difference: float
    interval: list[float]
    real: bool


class Comparison(Struct, frozen=True):
    target: str
    baseline: str
    twins: bool
    cause: str | None
    measures: dict[str, Difference]


def tallies(records: Records) -> Tallies:
    """All that a comparison needs of one target."""
    return {name: measure.read(records) for name, measure in MEASURES.items() if measure.compared}


def differences(baseline: Tallies, other: Tallies, paired: bool) -> dict[str, Difference]:
    """`paired`: both met the same plan, so the same stretches are drawn and the plan's own swings cancel."""
    found = {}
    for name, before in baseline.items():
        after = other[name]
        if isinstance(before, Unknown) or isinstance(after, Unknown):
            continue
        if MEASURES[name].always_shown or before.value or after.value:
            drawn = after.resampled(WEIGHTS[0 if paired else 1]) - before.resampled(WEIGHTS[0])
            change = after.value - before.value
            low, high = np.nanquantile(drawn, [0.025, 0.975]).tolist()
            low, high = min(low, change), max(high, change)
            found[name] = Difference(before.value, after.value, change, [low, high], low > 0 or high < 0)
    return found


def cause(found: dict[str, Difference]) -> str | None:
    """What a real difference in expected CTR is mostly down to: `lists`, `errors` or `latency`."""
    if "ctr" not in found or not found["ctr"].real:
        return None
    sign = np.sign(found["ctr"].difference)
    return max(("lists", "errors", "latency"), key=lambda part: sign * found[f"ctr_from_{part}"].difference)
