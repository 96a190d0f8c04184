"""The signs of a degraded list. Each is worked out in the same way for the calm group and for the loaded one.

A paired sign holds a list against its reference. An unpaired one holds it against the lists of other witnesses, and so
it also sees harm that a cache has kept.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Fractions, Items, Marks, Pairs, is_cut
from recstress.analyze.witnesses.likeness import LEAST_DISORDER, LEAST_MISSING, commonest_items, made_of, usual_length
from recstress.analyze.witnesses.testimony import Testimony, Witness, crowds_among, first_lists

Signs = dict[str, Marks]  # by name, which lists show it

# The unpaired signs.
ONE_LIST = "one list"  # it is made of its group's commonest items, of which there are about as many as it has slots
FEW_ITEMS = "few items"  # the same, with three times as many items
SHARED = "shared"  # it went to a crowd
SHORT = "short"  # it is shorter than the calm group's lists

# The paired signs that other files ask for.
DIFFERS = "differs"
CUT = "cut"
REPEATS = "repeats the current item"
LACKS_HALF = "lacks 50%"
BECAME_FEW_ITEMS = f"became {FEW_ITEMS}"
IN_CLUSTERS = (BECAME_FEW_ITEMS, f"became {SHARED}")  # witnesses get these together, as they get the unpaired ones

CROWD = 3  # askers with one list
NEIGHBOURS = 3  # witnesses on each side
_MISSING = (LEAST_MISSING, 0.3, 0.5, 0.6, 0.75, 1)  # each threshold makes a sign of its own
_BEST_MISSING = (0.3, 0.6, 1)
_DISORDER = (LEAST_DISORDER, 0.3, 0.45)
_PADDED = 0.3  # of a list's slots
_FEWEST_PADDED = 3  # slots


def unpaired_signs(
    lists: Sequence[Items], witnesses: Sequence[Witness], calm: Sequence[Witness], control_of: Sequence[Items] = ()
) -> Signs:
    """A larger group has more lists that agree by chance, so it is taken in batches as large as the calm group.

    `control_of` has the lists of a group that is held against this one. Where users share a few tastes, chance decides
    whose items are the commonest in a group. So a control also shows a sign if it is made of the other's commonest.
    """
    length = usual_length(first_lists(calm))
    batches = [_within_a_batch(lists[batch], witnesses[batch], length) for batch in _batches(len(lists), len(calm))]
    signs = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    if control_of:
        for batch in _batches(len(control_of), len(calm)):
            for name, marks in _made_of_the_commonest(lists, control_of[batch], length).items():
                signs[name] = max(signs[name], marks, key=np.mean)
    return signs


def _batches(count: int, size: int) -> list[slice]:
    edges = np.linspace(0, count, max(round(count / size), 1) + 1).astype(int)
    return [slice(start, end) for start, end in pairwise(edges)]


def _within_a_batch(lists: Sequence[Items], witnesses: Sequence[Witness], length: int) -> Signs:
    return {
        **_made_of_the_commonest(lists, lists, length),
        SHARED: crowds_among(witnesses, lists) >= CROWD,
        SHORT: np.array([is_cut(len(items), length) for items in lists], bool),
    }


def _made_of_the_commonest(lists: Sequence[Items], among: Sequence[Items], length: int) -> Signs:
    return {
        ONE_LIST: made_of(lists, commonest_items(among, length + 1)),
        FEW_ITEMS: made_of(lists, commonest_items(among, 3 * length)),
    }


def like_a_neighbour(witnesses: Sequence[Witness], lists: Sequence[Items], above: float = 0.5) -> Marks:
    """Who got much the same as another that asked at about the same time, as from a trend that moves fast.

    The witnesses are in order of time, and `lists` has one for each. Two lists must overlap `above` that share.
    """
    places: list[int] = []
    neighbours: list[int] = []
    earlier = defaultdict[str, list[int]](list)  # places, by publisher
    for place, witness in enumerate(witnesses):
        for neighbour in earlier[witness.publisher][-NEIGHBOURS:]:
            if witness.is_stranger_to(witnesses[neighbour]):
                places.append(place)
                neighbours.append(neighbour)
        earlier[witness.publisher].append(place)
    alike = Pairs([lists[place] for place in places], [lists[place] for place in neighbours]).overlap() > above
    found = np.zeros(len(witnesses), bool)
    found[np.array(places, int)[alike]] = True
    found[np.array(neighbours, int)[alike]] = True
    return found


def allowing_for_trends(testimony: Testimony, calm_marks: Marks) -> Marks:
    """A trend moves faster with few views than with many, so in calm its lists agree only with their neighbours'."""
    if not testimony.told:
        return calm_marks
    nearly = like_a_neighbour(testimony.calm, first_lists(testimony.calm))
    return nearly if nearly.sum() > calm_marks.sum() else calm_marks


class Circumstances(NamedTuple):
    """What the paired signs need beside the pairs. All but `popular` has an entry for each pair."""

    current_items: Sequence[int]
    expected: Sequence[Items]  # those of the reference's items that a good list would have too
    excused: Sequence[int]  # how many of them it may still lack
    unpaired: Signs
    popular: set[int]  # the commonest items in the lists of the whole group


def paired_signs(pairs: Pairs, circumstances: Circumstances) -> Signs:
    """They do not depend on where the references come from."""
    lost = Pairs(pairs.lists, circumstances.expected).missing(circumstances.excused)
    best_halves = [items[: max(len(items) // 2, 2)] for items in circumstances.expected]
    best_lost = Pairs(pairs.lists, best_halves).missing()
    disorder = pairs.disorder()
    cut = pairs.is_cut()
    repeats = pairs.adds(circumstances.current_items)

    signs: Signs = {}
    for share in _MISSING:
        signs[f"lacks {share:.0%}"] = lost >= share
    # Noise and drift change the end of a list most, so its best items show harm where the whole cannot.
    for share in _BEST_MISSING:
        signs[f"lacks {share:.0%} of its best"] = best_lost >= share
    for share in _DISORDER:
        signs[f"disordered {share:.0%}"] = disorder >= share
    signs["padded"] = _padding(pairs, circumstances) >= _PADDED
    signs[CUT] = cut
    signs[REPEATS] = repeats
    signs[DIFFERS] = (lost >= LEAST_MISSING) | (disorder >= LEAST_DISORDER) | cut | repeats
    for name in (FEW_ITEMS, SHARED):
        signs[f"became {name}"] = (lost > 0) & circumstances.unpaired[name]
    return signs


def _padding(pairs: Pairs, circumstances: Circumstances) -> Fractions:
    """The share of each list's slots that went to popular items, beyond those in its reference."""
    popular = circumstances.popular
    shares = np.zeros(len(pairs))
    for place, (items, reference) in enumerate(pairs):
        more = len(popular.intersection(items)) - len(popular.intersection(reference)) - circumstances.excused[place]
        if more >= _FEWEST_PADDED:
            shares[place] = more / len(items)
    return shares
