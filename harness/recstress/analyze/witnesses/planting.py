"""What a run could have seen: harm is planted among its own answers, and the same signs are read."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import stats

from recstress.analyze.witnesses.chance import one_sided
from recstress.analyze.witnesses.experiment import LEAST_UNPAIRED, OF_OTHERS, OF_PAIRS, Evidence, Experiment
from recstress.analyze.witnesses.likeness import Items, Marks, commonest_items, differs, usual_length
from recstress.analyze.witnesses.signs import ONE_LIST
from recstress.plan.witnesses.visits import CLEAR_AFTER

BLIND = 0.25  # a run that would miss harm to this share of the lists is blind to it
_POWER = 0.9
_SHARES = np.arange(1, 100 * BLIND + 1) / 100


class Planted(StrEnum):
    FALLBACK = "fallback"
    CACHED_FALLBACK = "cached_fallback"
    MIX_UP = "mix_up"
    LOST_ITEMS = "lost_items"
    ORDER = "order"


class Sight(NamedTuple):
    least: float | None  # the smallest share that would have been seen nine times in ten; None if the run is blind
    sensitivity: dict[str, float]  # by paired sign, the share of planted lists that show it


def _plant(kind: Planted, lists: list[Items]) -> list[Items]:
    dice = np.random.default_rng(0)
    if kind == Planted.FALLBACK:
        return [tuple(commonest_items(lists, usual_length(lists)))] * len(lists)
    if kind == Planted.MIX_UP:
        return [lists[place] for place in dice.permutation(len(lists))]
    if kind == Planted.ORDER:
        return [tuple(items[place] for place in dice.permutation(len(items))) for items in lists]
    # A third of the items are gone, and others move up in their place.
    return [
        (*(item for item in items if item % 3), *(item ^ place + 1 for item in items if not item % 3))
        for place, items in enumerate(lists)
    ]


def _least_seen(evidence: Evidence, control: Marks, sensitivity: float, weight: float) -> float:
    """Each witness counts with that `weight`."""
    count, marked = round(weight * len(evidence.marks)), min(evidence.marks.mean(), control.mean())
    for share in _SHARES:
        unlucky = float(stats.binom.ppf(1 - _POWER, count, marked + share * (sensitivity - marked)))
        chance = one_sided(unlucky, count, weight * control.sum(), weight * len(control))
        if evidence.paired and chance < OF_PAIRS / 2:
            return float(share)
        if chance < OF_OTHERS and unlucky / count - control.mean() >= LEAST_UNPAIRED:
            return float(share)
    return np.inf


def _weight_of_pairs(experiment: Experiment) -> float:
    """The asking stops early only while no list differs. With harm it would have gone on to all the witnesses."""
    loaded = experiment.testimony.loaded
    asked = [each for each in (*experiment.testimony.calm, *loaded) if each.later]
    asked_loaded = sum(each.later is not None for each in loaded)
    stopped_early = asked_loaded >= CLEAR_AFTER and not any(
        differs(each.first, each.later or (), each.current_item) for each in asked
    )
    return len(loaded) / asked_loaded if stopped_early else 1


def sight(experiment: Experiment, kind: Planted) -> Sight:
    loaded, shares, sensitivity = experiment.testimony.loaded, [np.inf], dict[str, float]()
    if kind != Planted.CACHED_FALLBACK:  # whose later answer is the same
        planted = experiment.later.pairs(loaded, _plant(kind, [each.first for each in loaded])).signs
        sensitivity = {each.sign: float(planted[each.sign].mean()) for each in experiment.paired}
        keenest = sorted(experiment.paired, key=lambda each: each.calm.mean() - sensitivity[each.sign])[:3]
        weight = _weight_of_pairs(experiment)
        shares += [_least_seen(each, each.calm, sensitivity[each.sign], weight) for each in keenest]
    for each in experiment.unpaired:
        if kind in (Planted.FALLBACK, Planted.CACHED_FALLBACK) and each.sign == ONE_LIST:
            shares.append(_least_seen(each, experiment.strictest_control(each), 1, 0.5))
    return Sight(None if min(shares) == np.inf else min(shares), sensitivity)
