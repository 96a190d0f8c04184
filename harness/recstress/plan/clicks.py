"""What a list is worth to its reader. The model sees the list and never who made it."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recstress.ids import Id
from recstress.plan.catalogue import Catalogue
from recstress.plan.readers import taste
from recstress.plan.rows import HISTORY, Codes, Floats, Mask, Rows, scatter
from recstress.plan.timeline import DAY_MS
from recstress.scenario.model import Scenario
from recstress.taxonomy import FLAGS


def patience(latency_ms: NDArray[np.floating], loss_per_100ms: float) -> Floats:
    """The share of clicks that survives a wait."""
    return np.power(1 - loss_per_100ms, latency_ms.astype(np.float64) / 100)


def _mood(day: Codes, scenario: Scenario) -> Floats:
    """Each day's will to click: 1 on average, and uniform on a log scale with `daily_spread` as its deviation."""
    reach = 3**0.5 * scenario.clicks.daily_spread
    return np.asarray(np.exp((2 * scatter(day, scenario.seed + 7) - 1) * reach) * reach / np.sinh(reach))


class Judged(NamedTuple):
    flags: dict[str, Mask]
    appeal: Floats  # the chance of a click, had the list come at once
    slots: Floats  # each item's own chance, list after list
    codes: Codes


def judge(
    scenario: Scenario, catalogue: Catalogue, requests: Rows, lists: Sequence[list[Id]], answered_ms: Codes
) -> Judged:
    """Flags and appeal for requests that each got a list. An item that came out before `answered_ms` is known."""
    clicks = scenario.clicks
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    starts = np.cumsum(lengths) - lengths
    owner = np.repeat(np.arange(len(lists)), lengths)
    position = np.arange(len(owner)) - starts[owner]
    time_ms, items = requests["time_ms"][owner], list(chain.from_iterable(lists))
    codes = catalogue.locate(items, answered_ms[owner])
    known = codes >= 0
    traits = catalogue.traits(np.maximum(codes, 0), time_ms)
    repeated = np.zeros(len(owner), bool)
    for index in np.flatnonzero(np.fromiter(map(len, map(set, lists)), np.int64, len(lists)) < lengths).tolist():
        first = {item: place for place, item in reversed(list(enumerate(lists[index])))}
        repeated[starts[index] : starts[index] + lengths[index]] = True
        repeated[starts[index] + np.array(list(first.values()))] = False
    poor = {
        "over_limit": position >= requests["limit"][owner],
        "duplicate": repeated,
        "current_item": known & (codes == requests["article"][owner]),
        "unknown_item": ~known,
        "wrong_publisher": known & (traits.site >= 0) & (traits.site != requests["site"][owner]),
        "unrecommendable": known & traits.withdrawn,
    }
    flags = {"short": lengths < requests["limit"]} | {
        flag: np.logical_or.reduceat(poor[flag], starts) for flag in FLAGS[1:]
    }
    read = np.logical_or.reduce([codes == requests[f"read{back}"][owner] for back in range(HISTORY)])
    mood = _mood(requests["time_ms"] // DAY_MS, scenario) if clicks.daily_spread else np.ones(len(requests))
    slots = (
        (clicks.base * mood)[owner]
        * (clicks.position_decay ** np.arange(lengths.max()))[position]
        * traits.freshness
        * taste(clicks, traits, requests["interest"][owner], requests["region"][owner])
        * np.where(read, clicks.already_read, 1)
    )
    slots = np.where(np.logical_or.reduce(list(poor.values())), 0, np.minimum(slots, 1))
    return Judged(flags, 1 - np.multiply.reduceat(1 - slots, starts), slots, codes)
