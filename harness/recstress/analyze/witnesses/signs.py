"""The signs of a degraded list. Each is worked out in the same way for the calm group and for the loaded one.

A paired sign holds a witness's list against its own later answer. The others hold it against the lists of other
witnesses, and so they also see harm that a cache has kept.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recstress.analyze.witnesses.likeness import (
    Items,
    Marks,
    commonest_items,
    crowds,
    disorder,
    in_largest_crowd,
    is_cut,
    made_of,
    missing,
    overlap,
    usual_length,
)
from recstress.analyze.witnesses.testimony import Testimony, Witness

CROWD = 3  # askers with one list
ONE_LIST, FEW_ITEMS, SHARED, SHORT = "one list", "few items", "shared", "short"
_MISSING, _DISORDER = (0.15, 0.3, 0.5, 0.6, 0.75, 1), (0.15, 0.3, 0.45)
_BEST_MISSING, _PADDED = (0.3, 0.6, 1), 0.3
_EVERYONES = 0.5  # of the lists hold an item that is not personal
_LEAST_CROWD, _LEAST_PERSONAL, _STILL = 0.15, 0.1, 0.95
_NEIGHBOURS = 3  # witnesses on each side

Signs = dict[str, Marks]


def _among(lists: Sequence[Items], witnesses: Sequence[Witness], length: int) -> Signs:
    return {
        ONE_LIST: made_of(lists, commonest_items(lists, length + 1)),
        FEW_ITEMS: made_of(lists, commonest_items(lists, 3 * length)),
        SHARED: crowds(lists, [each.user for each in witnesses], [each.current_item for each in witnesses]) >= CROWD,
        SHORT: np.array([is_cut(len(items), length) for items in lists], bool),
    }


def unpaired_signs(lists: Sequence[Items], witnesses: Sequence[Witness], calm: Sequence[Witness]) -> Signs:
    """A larger group has more lists that agree by chance, so it is taken in batches as large as the calm group."""
    length = usual_length([each.first for each in calm])
    edges = np.linspace(0, len(lists), max(round(len(lists) / len(calm)), 1) + 1).astype(int)
    batches = [_among(lists[start:end], witnesses[start:end], length) for start, end in pairwise(edges)]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def like_a_neighbour(witnesses: Sequence[Witness], lists: Sequence[Items] | None = None) -> Marks:
    """Who got much the same as another that asked at about the same time, as from a trend that moves fast.

    The witnesses are in order of time. The `lists` are their first ones, unless others are given.
    """
    lists = [each.first for each in witnesses] if lists is None else lists
    found, earlier = np.zeros(len(witnesses), bool), defaultdict[str, list[int]](list)
    for place, witness in enumerate(witnesses):
        for other in earlier[witness.publisher][-_NEIGHBOURS:]:
            strangers = witness.user != witnesses[other].user and witness.current_item != witnesses[other].current_item
            if strangers and overlap(lists[place], lists[other]) > 0.5:
                found[[place, other]] = True
        earlier[witness.publisher].append(place)
    return found


def _everyones(lists: Sequence[Items]) -> set[int]:
    counts = Counter(item for items in lists for item in set(items))
    return {item for item, count in counts.items() if count > _EVERYONES * len(lists)}


class Change(NamedTuple):
    """How a list differs from its later answer. The numbers are shares."""

    lost: float  # of the later answer's personal items
    best_lost: float  # of the first half of those
    disorder: float
    padded: float  # of its slots, that went to popular items beyond those in the later answer
    cut: bool
    repeats: bool  # it offers the item just viewed, and the later answer does not


class Pairs(NamedTuple):
    """Some of a group, and the paired signs of each."""

    places: np.ndarray  # in the group
    signs: Signs


class LaterAnswers:
    """What the later answers can tell. They were all asked at one time, so nothing here depends on a witness's group.

    A list that many users get, such as that for strangers, may move as a whole. Then the calm group is one draw of
    that drift, and bounds nothing. So only the personal part of an answer counts, unless the target stands still.
    """

    def __init__(self, testimony: Testimony) -> None:
        self._testimony = testimony
        asked = [each for each in (*testimony.calm, *testimony.loaded) if each.later]
        asked.sort(key=lambda each: each.turn)
        answers = [each.later or () for each in asked]
        crowd = in_largest_crowd(answers)
        self.crowd_share = float(crowd.mean()) if asked else 0.0
        self._general = _everyones(answers)
        if self.crowd_share < _LEAST_CROWD:
            crowd[:] = False
        elif self.crowd_share > 1 - _LEAST_PERSONAL and self._stands_still():
            self._general, crowd[:] = set(), False
        if testimony.told:
            crowd |= like_a_neighbour(asked, answers)
            crowd |= crowd.sum() > (1 - _LEAST_PERSONAL) * len(asked)  # the few others are then accidents of the trend
        self._personal = {
            witness.seq: own
            for witness, answer, general in zip(asked, answers, crowd, strict=True)
            if not general
            and len(own := [item for item in dict.fromkeys(answer) if item not in self._general]) >= min(2, len(answer))
        }

    def _stands_still(self) -> bool:
        same = [each.first == each.later for each in self._testimony.calm if each.later]
        return not self._testimony.told and bool(same) and float(np.mean(same)) >= _STILL

    def pairs(self, group: Sequence[Witness], lists: Sequence[Items] | None = None) -> Pairs:
        """`lists` may stand in for the group's first answers."""
        lists = [each.first for each in group] if lists is None else lists
        places = np.array([place for place, each in enumerate(group) if each.seq in self._personal], int)
        among = unpaired_signs(lists, group, self._testimony.calm)
        popular = commonest_items(lists, usual_length(lists))
        found = [self._change(group[place], lists, place, popular) for place in places.tolist()]
        lost, best_lost, moved, padded, cut, repeats = np.array(found, float).reshape(-1, len(Change._fields)).T
        signs = {f"lacks {share:.0%}": lost >= share for share in _MISSING}
        # Noise and drift change the end of a list most, so its best items show harm where the whole cannot.
        signs |= {f"lacks {share:.0%} of its best": best_lost >= share for share in _BEST_MISSING}
        signs |= {f"disordered {share:.0%}": moved >= share for share in _DISORDER}
        signs |= {"padded": padded >= _PADDED, "cut": cut > 0, "repeats the current item": repeats > 0}
        signs["differs"] = (lost >= _MISSING[0]) | (moved >= _DISORDER[0]) | (cut > 0) | (repeats > 0)
        signs |= {f"became {name}": (lost > 0) & among[name][places] for name in (FEW_ITEMS, SHARED)}
        return Pairs(places, signs)

    def _change(self, witness: Witness, lists: Sequence[Items], place: int, popular: set[int]) -> Change:
        first, later, own = lists[place], witness.later or (), self._personal[witness.seq]
        trend = self._trend_slots(lists, place, later)
        more_popular = len(popular.intersection(first)) - len(popular.intersection(later)) - trend
        return Change(
            lost=missing(first, own, trend),
            best_lost=missing(first, own[: max(len(own) // 2, 2)]),
            disorder=disorder(first, later),
            padded=more_popular / len(first) if more_popular >= 3 else 0,
            cut=is_cut(len(first), len(later)),
            repeats=witness.current_item in first and witness.current_item not in later,
        )

    def _trend_slots(self, lists: Sequence[Items], place: int, later: Items) -> int:
        """The slots of a list that went to what everyone got at that moment, if they are the smaller part of it."""
        if not self._testimony.told:
            return 0
        first = lists[place]
        nearby = [items for items in lists[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1] if items is not first]
        trend = {item for item in first if sum(item in items for items in nearby) >= len(nearby) / 2} - set(later)
        general = len(self._general.intersection(later).difference(first))  # which gave way to them
        return max(len(trend) - general, 0) if len(trend) < len(first) / 2 else 0
