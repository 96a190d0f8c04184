"""The overlap of two lists, weighted by rank, and how much of it a baseline has with itself."""

from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Fractions, Items, Pairs
from recstress.analyze.loading.frames import Records
from recstress.analyze.witnesses.testimony import against_later, asked_again
from recstress.plan.witnesses.visits import Group

_FEWEST_REPEATS = 5


class Floor(NamedTuple):
    """The overlap by rank that the baseline has with itself."""

    overlap: float
    source: str  # "twin", or "repeats" for its own answers to a request that was asked twice


def overlap_by_rank(items: Items, reference: Items) -> float:
    """The share of the first k items that both lists have, as a mean over every k. This is Webber's average overlap."""
    places = {item: place for place, item in enumerate(dict.fromkeys(reference))}
    distinct = list(dict.fromkeys(items))
    depth = max(len(distinct), len(places))
    shared_from = [max(place, places[item]) for place, item in enumerate(distinct) if item in places]
    shared = np.cumsum(np.bincount(np.array(shared_from, int), minlength=depth))
    return float((shared / np.arange(1, depth + 1)).mean())


def by_rank(pairs: Pairs) -> Fractions:
    return np.array([overlap_by_rank(*pair) for pair in pairs], float)


def floor_of_repeats(baseline: Records) -> Floor | None:
    """A few witnesses are asked twice in a row. The calm group is larger, but counts only if it has not drifted."""
    testimony = baseline.evidence.witnesses.testimony
    probes = [each for each in testimony.groups[Group.PROBE] if each.again]
    if len(probes) < _FEWEST_REPEATS:
        return None
    at_once = by_rank(Pairs([each.first for each in probes], [each.again for each in probes]))
    later = by_rank(against_later(asked_again(testimony.calm)))
    doubt = 2 * at_once.std(ddof=1) / np.sqrt(len(at_once))
    if len(later) and later.mean() >= at_once.mean() - doubt:
        return Floor(float(np.append(at_once, later).mean()), "repeats")
    return Floor(float(at_once.mean()), "repeats")
