"""The witnesses' later answers, as the references for their first lists.

A list that many users get, such as that for strangers, may move as a whole. Then the calm group is one draw of that
drift, and bounds nothing. So only the personal items of an answer count, unless the target stands still.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Items, Marks, Pairs
from recstress.analyze.witnesses.likeness import commonest_items, in_largest_crowd, item_counts, usual_length
from recstress.analyze.witnesses.signs import (
    NEIGHBOURS,
    Circumstances,
    Signs,
    like_a_neighbour,
    paired_signs,
    unpaired_signs,
)
from recstress.analyze.witnesses.testimony import Testimony, Witness, asked_again, later_lists
from recstress.analyze.witnesses.trends import but_for_trends

_EVERYONES = 0.5  # of the answers hold an item that is not personal
_LEAST_CROWD = 0.15  # of the answers are one list, for that list to count as general
_LEAST_PERSONAL = 0.1  # of the answers; if fewer are personal, then none is
_STILL = 0.95  # of the calm witnesses got the very same list twice, if the target stands still


class GroupSigns(NamedTuple):
    """Those of a group whose later answer can be relied on, and their paired signs."""

    places: np.ndarray  # in the group
    signs: Signs


class LaterAnswers:
    """They were all asked at one time, so nothing here depends on a witness's group."""

    def __init__(self, testimony: Testimony) -> None:
        self._testimony = testimony
        asked = sorted(testimony.asked_again, key=lambda each: each.turn)
        answers = later_lists(asked)
        crowd = in_largest_crowd(answers)
        self.crowd_share = float(crowd.mean()) if asked else 0.0

        self.has_one_still_list = self.crowd_share > 1 - _LEAST_PERSONAL and self._stands_still()
        self._general_items = set() if self.has_one_still_list else _everyones_items(answers)
        crowd_may_drift = self.crowd_share >= _LEAST_CROWD and not self.has_one_still_list
        is_general = crowd if crowd_may_drift else np.zeros(len(asked), bool)
        if testimony.told:
            is_general = _with_the_trend(is_general, asked)

        self._personal_items: dict[int, Items] = {}  # by seq
        for witness, general in zip(asked, is_general, strict=True):
            personal = tuple(item for item in dict.fromkeys(witness.later) if item not in self._general_items)
            if not general and len(personal) >= min(2, len(witness.later)):
                self._personal_items[witness.seq] = personal

    def _stands_still(self) -> bool:
        same = [each.first == each.later for each in asked_again(self._testimony.calm)]
        if self._testimony.told or not same:
            return False
        return float(np.mean(same)) >= _STILL

    def signs_of(
        self, group: Sequence[Witness], lists: Sequence[Items], control_of: Sequence[Items] = ()
    ) -> GroupSigns:
        """`lists` has one for each witness: its first list, or one with harm planted in it."""
        places = [place for place, each in enumerate(group) if each.seq in self._personal_items]
        witnesses = [group[place] for place in places]
        pairs = Pairs([lists[place] for place in places], later_lists(witnesses))
        unpaired = unpaired_signs(lists, group, self._testimony.calm, control_of)
        circumstances = Circumstances(
            current_items=[each.current_item for each in witnesses],
            expected=[self._personal_items[each.seq] for each in witnesses],
            excused=[self._trend_slots(lists, place, group[place].later) for place in places],
            unpaired={name: marks[places] for name, marks in unpaired.items()},
            popular=commonest_items(lists, usual_length(lists)),
        )
        signs = but_for_trends(paired_signs(pairs, circumstances), witnesses, [lists[place] for place in places])
        return GroupSigns(np.array(places, int), signs)

    def _trend_slots(self, lists: Sequence[Items], place: int, later: Items) -> int:
        """The slots of a list that went to what everyone got at that moment, if they are less than half of it."""
        if not self._testimony.told:
            return 0
        first = lists[place]
        around = lists[max(place - NEIGHBOURS, 0) : place + NEIGHBOURS + 1]
        neighbours = [items for items in around if items is not first]
        common = {item for item in first if sum(item in items for items in neighbours) >= len(neighbours) / 2}
        trend = common - set(later)
        if len(trend) >= len(first) / 2:
            return 0
        gave_way = self._general_items.intersection(later).difference(first)
        return max(len(trend) - len(gave_way), 0)


def _everyones_items(lists: Sequence[Items]) -> set[int]:
    return {item for item, count in item_counts(lists).items() if count > _EVERYONES * len(lists)}


def _with_the_trend(is_general: Marks, asked: Sequence[Witness]) -> Marks:
    """Adds the answers that follow a trend. If nearly all are then general, the few others are accidents of it."""
    is_general = is_general | like_a_neighbour(asked, later_lists(asked))
    if is_general.sum() > (1 - _LEAST_PERSONAL) * len(asked):
        return np.ones(len(asked), bool)
    return is_general
