"""How to know a degraded list by its look, with no second answer. Then every request of the run can be told."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Items, Marks, is_cut, missing
from recstress.analyze.witnesses.kinds_of_harm import REPLACED, WHOLE, Diagnosis, Kind
from recstress.analyze.witnesses.likeness import made_of, sketches_of, usual_length
from recstress.analyze.witnesses.signs import CROWD
from recstress.analyze.witnesses.testimony import (
    Testimony,
    Witness,
    asked_again,
    crowds_among,
    first_lists,
    later_lists,
)
from recstress.analyze.witnesses.traffic import LARGE_CROWD, Traffic
from recstress.plan.witnesses.visits import Group

_HARDLY_ANY = 0.03  # of the calm answers


class Look(NamedTuple):
    """Which lists look like the degraded ones."""

    in_the_run: Marks
    in_calm: Marks
    later: Marks  # by loaded witness
    at_the_end: Marks  # by those who visited last of all
    proves: bool  # else a good list can look so too, as that of the user whose list another got


class _Features(NamedTuple):
    """A list has the look if it has any of these."""

    popular_items: set[int]  # it is made of them
    cut_lengths: list[int]
    group_keys: np.ndarray  # of the sketches of the lists that went to groups

    def in_lists(self, lists: Sequence[Items]) -> Marks:
        is_popular = made_of(lists, self.popular_items)
        is_short = np.isin([len(items) for items in lists], self.cut_lengths)
        is_a_groups = np.isin(sketches_of(lists), self.group_keys).any(axis=1)
        return np.asarray(is_popular | is_short | is_a_groups)

    def in_traffic(self, traffic: Traffic) -> Marks:
        is_popular = traffic.made_of(self.popular_items)
        is_short = np.isin(traffic.lengths, self.cut_lengths)
        is_a_groups = traffic.has_any_key(self.group_keys)
        return is_popular | is_short | is_a_groups


def find_look(testimony: Testimony, diagnosis: Diagnosis, traffic: Traffic) -> Look | None:
    """It is of use only if hardly any calm answer has it."""
    mixed_up = Kind.MIXED_UP in diagnosis.kinds
    if mixed_up and not traffic.is_searched_whole:
        return None
    features = _features(testimony, diagnosis, traffic)
    calm_lists = first_lists(testimony.calm)
    in_the_run = features.in_traffic(traffic)
    in_calm = features.in_lists(calm_lists)
    if mixed_up:
        in_the_run |= traffic.has_a_twin()
        in_calm |= crowds_among(testimony.calm, calm_lists) >= CROWD
    if not in_the_run.any() or in_calm.mean() > _HARDLY_ANY:
        return None
    has_later = np.array([bool(each.later) for each in testimony.loaded])
    later = has_later & features.in_lists(later_lists(testimony.loaded))
    at_the_end = features.in_lists(first_lists(testimony.groups[Group.AFTER]))
    return Look(in_the_run, in_calm, later, at_the_end, proves=not mixed_up)


def _features(testimony: Testimony, diagnosis: Diagnosis, traffic: Traffic) -> _Features:
    kinds = diagnosis.kinds
    popular_items = diagnosis.fallback_items if Kind.POPULAR in kinds else set()
    cut_lengths = []
    if Kind.CUT in kinds:
        calm_length = usual_length(first_lists(testimony.calm))
        cut_lengths = [length for length in range(calm_length) if is_cut(length, calm_length)]
    grouped = list(kinds.get(Kind.GROUP, ()))
    if any(kind in kinds for kind in WHOLE):
        grouped += _in_small_groups(testimony, traffic)
    keys = sketches_of(first_lists(grouped))
    return _Features(popular_items, cut_lengths, np.unique(keys[keys != 0]))


def _in_small_groups(testimony: Testimony, traffic: Traffic) -> list[Witness]:
    """Those whose list changed, and went to many in the run, though perhaps to few other witnesses."""
    changed = [each for each in asked_again(testimony.loaded) if missing(each.first, each.later) >= REPLACED]
    sizes = traffic.matches(changed, first_lists(changed)).crowd_sizes
    return [each for each, size in zip(changed, sizes, strict=True) if size > LARGE_CROWD]
