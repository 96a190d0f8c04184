"""What a list is worth to its user. The model sees the list and never who made it."""

import numpy as np
from numpy.typing import NDArray

from recstress.plan.flags import Slots
from recstress.plan.rows import REMEMBERED, Codes, Floats, Mask, choose, scatter
from recstress.plan.timeline import DAY_MS
from recstress.plan.traffic.simulated_users import taste
from recstress.scenario.model import Scenario


def patience(latency_ms: NDArray[np.floating], loss_per_100ms: float) -> Floats:
    """The share of clicks that survives a wait."""
    return np.power(1 - loss_per_100ms, latency_ms.astype(np.float64) / 100)


def _mood(day: Codes, scenario: Scenario) -> Floats:
    """Each day's will to click: 1 on average, and uniform on a log scale with `daily_spread` as its deviation."""
    reach = 3**0.5 * scenario.clicks.daily_spread
    return np.asarray(np.exp((2 * scatter(day, scenario.seed + 7) - 1) * reach) * reach / np.sinh(reach))


def chances(scenario: Scenario, slots: Slots) -> Floats:
    """Each item's own chance of a click, had its list come at once."""
    clicks, requests, owner = scenario.clicks, slots.requests, slots.owner
    by_position = (clicks.position_decay ** np.arange(slots.lengths.max()))[slots.position]
    if not scenario.world_is_ours:  # the model knows nothing of items and users that come from files, so all are alike
        return np.asarray(clicks.base * by_position * (slots.position < requests["limit"][owner]))
    read = np.logical_or.reduce([slots.codes == requests[f"read{back}"][owner] for back in range(REMEMBERED)])
    mood = _mood(requests["time_ms"] // DAY_MS, scenario) if clicks.daily_spread else np.ones(len(requests))
    chance = (
        (clicks.base * mood)[owner]
        * by_position
        * slots.traits.freshness
        * taste(clicks, slots.traits, requests["interest"][owner], requests["region"][owner])
        * np.where(read, clicks.already_read, 1)
    )
    return np.where(np.logical_or.reduce(list(slots.poor.values())), 0, np.minimum(chance, 1))


def draw_clicks(scenario: Scenario, slots: Slots, latency_ms: Floats, shown: Mask) -> tuple[Floats, list[int]]:
    """Each list's appeal, which is the chance of a click had it come at once; and the slots that users click."""
    of_slots = chances(scenario, slots)
    appeal = 1 - np.multiply.reduceat(1 - of_slots, slots.starts)
    chance = appeal * patience(latency_ms, scenario.clicks.loss_per_100ms)
    draws = slots.requests["draw"]
    picks = []
    for index in np.flatnonzero(shown & (draws < chance)).tolist():
        start = slots.starts[index]
        cumulative = of_slots[start : start + slots.lengths[index]].cumsum()
        # Given a click, draw / chance is uniform again, and picks the slot.
        picks.append(int(start + choose(cumulative, draws[index] / chance[index])))
    if not scenario.world_is_ours:
        appeal = np.full_like(appeal, np.nan)
    return appeal, picks
