"""What a run could have seen: harm is planted among its own answers, and the same signs are read."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Items, Marks
from recstress.analyze.statistics.distributions import binomial_quantile
from recstress.analyze.witnesses.chance import CLUSTERED, chance_of_counts
from recstress.analyze.witnesses.experiment import LEAST_UNPAIRED, PAIRED_ALARMS, UNPAIRED_ALARMS, Evidence, Experiment
from recstress.analyze.witnesses.likeness import commonest_items, differs, usual_length
from recstress.analyze.witnesses.signs import IN_CLUSTERS, ONE_LIST
from recstress.analyze.witnesses.testimony import Testimony, asked_again, first_lists
from recstress.plan.witnesses.visits import CLEAR_AFTER

BLIND = 0.25  # a run that would miss harm to this share of the lists is blind to it
_POWER = 0.9
_SHARES = np.arange(1, 100 * BLIND + 1) / 100
_SIGNS_TRIED = 3  # of the paired ones, those that the planted harm raises most


class Planted(StrEnum):
    FALLBACK = "fallback"
    CACHED_FALLBACK = "cached_fallback"
    MIX_UP = "mix_up"
    LOST_ITEMS = "lost_items"
    ORDER = "order"


class Sight(NamedTuple):
    least: float | None  # the smallest share that would have been seen nine times in ten; None if the run is blind
    sensitivity: dict[str, float]  # by paired sign, the share of planted lists that show it


def sight(experiment: Experiment, kind: Planted) -> Sight:
    loaded = experiment.testimony.loaded
    sensitivity: dict[str, float] = {}
    seen: list[float | None] = []
    if kind != Planted.CACHED_FALLBACK:  # whose later answer is the same, so that no paired sign shows it
        # A trend excuses a planted list as it does any other, since a real fallback may be made of that trend.
        planted = experiment.later.signs_of(loaded, _plant(kind, experiment)).signs
        sensitivity = {each.sign: float(planted[each.sign].mean()) for each in experiment.paired}
        keenest_first = sorted(experiment.paired, key=lambda each: each.calm.mean() - sensitivity[each.sign])
        weight = _weight_of_pairs(experiment.testimony)
        for evidence in keenest_first[:_SIGNS_TRIED]:
            counts_as = CLUSTERED * weight if evidence.sign in IN_CLUSTERS else weight
            seen.append(_least_seen(evidence, evidence.calm, sensitivity[evidence.sign], counts_as))
    one_list = experiment.unpaired_evidence_of(ONE_LIST)
    if one_list and kind in (Planted.FALLBACK, Planted.CACHED_FALLBACK):
        # Every fallback shows this sign.
        seen.append(_least_seen(one_list, experiment.strictest_control(one_list), sensitivity=1, weight=CLUSTERED))
    return Sight(min((share for share in seen if share is not None), default=None), sensitivity)


def _plant(kind: Planted, experiment: Experiment) -> list[Items]:
    """Every loaded witness's list, as it would be with this harm."""
    lists = first_lists(experiment.testimony.loaded)
    dice = np.random.default_rng(0)
    if kind == Planted.FALLBACK:
        fallback = tuple(commonest_items(lists, usual_length(lists)))
        if experiment.later.has_one_still_list:  # which has the commonest items itself, so a fallback has others
            fallback = tuple(item ^ 1 for item in fallback)
        return [fallback] * len(lists)
    if kind == Planted.MIX_UP:
        return [lists[place] for place in dice.permutation(len(lists))]
    if kind == Planted.ORDER:
        return [tuple(items[place] for place in dice.permutation(len(items))) for items in lists]
    return [_without_a_third(items, number) for number, items in enumerate(lists, start=1)]


def _without_a_third(items: Items, number: int) -> Items:
    """A third of all items are gone. The others move up, and made-up ones that differ by the list's `number` follow."""
    kept = [item for item in items if item % 3 != 0]
    made_up = [item ^ number for item in items if item % 3 == 0]
    return (*kept, *made_up)


def _least_seen(evidence: Evidence, control: Marks, sensitivity: float, weight: float) -> float | None:
    """The least harmed share at which even an unlucky run finds this sign. Each witness counts with that `weight`."""
    count = round(weight * len(evidence.marks))
    usual = min(evidence.marks.mean(), control.mean())
    for share in _SHARES:
        marked_if_unlucky = binomial_quantile(1 - _POWER, count, usual + share * (sensitivity - usual))
        chance = chance_of_counts(marked_if_unlucky, count, weight * control.sum(), weight * len(control))
        if evidence.paired and chance < PAIRED_ALARMS / 2:
            return float(share)
        if chance < UNPAIRED_ALARMS and marked_if_unlucky / count - control.mean() >= LEAST_UNPAIRED:
            return float(share)
    return None


def _weight_of_pairs(testimony: Testimony) -> float:
    """The asking stops early only while no list differs. With harm it would have gone on to all the witnesses."""
    asked = len(asked_again(testimony.loaded))
    if asked < CLEAR_AFTER or any(differs(each.first, each.later, each.current_item) for each in testimony.asked_again):
        return 1
    return len(testimony.loaded) / asked
