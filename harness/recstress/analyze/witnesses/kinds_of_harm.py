"""In which way the lists were degraded."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import compress
from typing import NamedTuple

import numpy as np

from recstress.analyze.lists.reference import Items, Pairs, adds, disorder, is_cut, missing
from recstress.analyze.witnesses.leaks import Leak
from recstress.analyze.witnesses.likeness import (
    commonest_items,
    in_largest_crowd,
    item_counts,
    made_of,
    sketches_of,
    usual_length,
)
from recstress.analyze.witnesses.signs import CROWD
from recstress.analyze.witnesses.testimony import (
    Testimony,
    Witness,
    against_later,
    asked_again,
    crowds_among,
    first_lists,
    later_lists,
)
from recstress.analyze.witnesses.traffic import RARE, Traffic
from recstress.plan.witnesses.visits import Group

REPLACED = 0.5  # of its later answer is missing, if a list is another one
_SAME_ITEMS = 0.25  # of its later answer is missing at most, if a list has much the same items
_MOST = 0.7
_FEWEST_FOR_A_PATTERN = 10
_WORTH_NAMING = 0.25  # of the degraded lists
_LEAST_BY_VIEWS = 0.15  # of a list, that a user's views must change beyond chance for a lag to show
_AS_BY_VIEWS = 0.25  # of a list, within which a change is as large as that which the views make


class Kind(StrEnum):
    POPULAR = "popular_fallback"
    GROUP = "group_fallback"
    MIXED_UP = "other_users"
    CUT = "cut"
    ORDER = "order"
    LAG = "lag"
    SEEN = "already_seen"
    PADDED = "padded"
    LOST_ITEMS = "lost_items"
    OTHER = "other_items"


WHOLE = (Kind.POPULAR, Kind.GROUP, Kind.MIXED_UP)  # which replace the whole list


class Diagnosis(NamedTuple):
    harmed: list[Witness]
    kinds: dict[Kind, list[Witness]]  # those worth naming, the commonest first
    fallback_items: set[int]  # of which most of the degraded lists are made, if they are few


def diagnose(testimony: Testimony, harmed: list[Witness], leak: Leak | None, traffic: Traffic) -> Diagnosis:
    lists = first_lists(harmed)
    calm_length = usual_length(first_lists(testimony.calm))
    fallback_items = _fallback_items(lists)
    popular = made_of(lists, fallback_items)
    shared = (crowds_among(harmed, lists) >= CROWD) | (traffic.matches(harmed, lists).crowd_sizes > RARE)
    leaked = {testimony.loaded[place].seq for place in leak.witnesses[leak.marks > 0]} if leak else set()
    most_are_leaked = len(leaked) >= _MOST * len(harmed)

    by_kind: dict[Kind, list[Witness]] = {kind: [] for kind in Kind}
    for place, witness in enumerate(harmed):
        is_leaked = most_are_leaked or witness.seq in leaked
        kind = _kind_of(witness, calm_length, popular=popular[place], leaked=is_leaked, shared=shared[place])
        by_kind[kind].append(witness)

    # Some kinds show only in many lists together.
    if _are_somebodys_own(testimony, by_kind[Kind.GROUP]):
        by_kind[Kind.MIXED_UP] += by_kind.pop(Kind.GROUP)
    rest = by_kind.pop(Kind.OTHER)
    by_kind.setdefault(_kind_of_the_rest(testimony, rest), []).extend(rest)

    commonest, *others = sorted(by_kind, key=lambda kind: -len(by_kind[kind]))
    named = [commonest, *(kind for kind in others if len(by_kind[kind]) >= _WORTH_NAMING * len(harmed))]
    return Diagnosis(harmed, {kind: by_kind[kind] for kind in named}, fallback_items)


def _kind_of(witness: Witness, calm_length: int, popular: bool, leaked: bool, shared: bool) -> Kind:
    first, later = witness.first, witness.later
    has_changed = bool(later) and later != first  # else the later answer may be the degraded one, from a cache
    if is_cut(len(first), len(later) if has_changed else calm_length):
        return Kind.CUT
    has_the_same_items = bool(later) and missing(first, later) <= _SAME_ITEMS
    if has_the_same_items and disorder(first, later):
        return Kind.ORDER
    if popular:
        return Kind.POPULAR
    if leaked:
        return Kind.MIXED_UP
    if shared and (not has_changed or missing(first, later) >= REPLACED):
        return Kind.GROUP
    if has_the_same_items and adds(first, later, witness.current_item):
        return Kind.SEEN
    return Kind.OTHER


def _fallback_items(lists: Sequence[Items]) -> set[int]:
    """Those of the one list that most of them are, or of a small pool from which most are drawn."""
    length = usual_length(lists)
    crowd = in_largest_crowd(lists)
    if crowd.mean() >= _MOST:
        return commonest_items(list(compress(lists, crowd)), length + 1)
    pool = commonest_items(lists, 3 * length)
    distinct = len({frozenset(items) for items in lists})
    are_varied = len(lists) >= _FEWEST_FOR_A_PATTERN and distinct > len(lists) / 2
    if are_varied and made_of(lists, pool).mean() >= _MOST:
        return pool
    return set()


def _are_somebodys_own(testimony: Testimony, grouped: list[Witness]) -> bool:
    """Whether lists that went to many are those that single users get in calm, as when a cache's keys collide."""
    asked = asked_again(testimony.loaded)
    if not grouped or not asked:
        return False
    answers = later_lists(asked)
    keys = sketches_of(first_lists(grouped))
    handed_out = np.isin(sketches_of(answers), keys[keys != 0]).any(axis=1)
    owners = handed_out & (crowds_among(asked, answers) == 1)
    had_it_under_load = against_later(asked).overlap() >= _MOST
    return bool((owners & had_it_under_load).sum() >= 2 and owners.sum() > handed_out.sum() / 2)


def _kind_of_the_rest(testimony: Testimony, witnesses: list[Witness]) -> Kind:
    """For lists that are nobody else's, and yet lack some of their own items."""
    asked = asked_again(witnesses)
    if len(asked) < _FEWEST_FOR_A_PATTERN:
        return Kind.OTHER
    pairs = against_later(asked)
    if _are_padded(pairs):
        return Kind.PADDED
    if _items_are_gone(pairs):
        return Kind.LOST_ITEMS
    if _lag_behind_the_views(testimony, pairs):
        return Kind.LAG
    return Kind.OTHER


def _are_padded(pairs: Pairs) -> bool:
    """Whether most of what these lists have instead is the same few items."""
    added = [tuple(set(items) - set(reference)) for items, reference in pairs]
    padding = commonest_items(added, usual_length(list(pairs.lists)))
    padded_slots = sum(len(padding.intersection(items)) for items in added)
    return padded_slots > sum(map(len, added)) / 2


def _items_are_gone(pairs: Pairs) -> bool:
    """Whether the items that these lists lack are missing from all of them, as those of a lost shard are."""
    offered = item_counts(list(pairs.lists))
    # For each item that a list lacks, and for each that it has kept, whether another of the lists has it.
    lacked: list[bool] = []
    kept: list[bool] = []
    for items, reference in pairs:
        lacked += [offered[item] > 0 for item in set(reference) - set(items)]
        kept += [offered[item] > 1 for item in set(reference) & set(items)]
    enough_recur = lacked and kept and np.mean(kept) * len(lacked) >= _FEWEST_FOR_A_PATTERN
    if enough_recur:
        return bool(np.mean(lacked) < np.mean(kept) / 3)
    return _keep_their_order(pairs)


def _keep_their_order(pairs: Pairs) -> bool:
    """Whether, in most lists, the items that are left stand exactly as in the reference."""
    in_order = []
    for items, reference in pairs:
        common = set(items) & set(reference)
        if len(common) >= 3:
            left = [item for item in items if item in common]
            in_order.append(left == [item for item in reference if item in common])
    return len(in_order) >= _FEWEST_FOR_A_PATTERN and bool(np.mean(in_order) >= _MOST)


def _lag_behind_the_views(testimony: Testimony, pairs: Pairs) -> bool:
    """Whether these lists changed about as much as a probe's does when the target is told of its views."""
    probes = [each for each in testimony.groups[Group.PROBE] if each.untold and each.again]
    if not probes:
        return False
    by_views = _mean_change(Pairs([each.untold for each in probes], first_lists(probes)))
    by_chance = _mean_change(Pairs([each.again for each in probes], first_lists(probes)))
    return by_views > by_chance + _LEAST_BY_VIEWS and abs(_mean_change(pairs) - by_views) < _AS_BY_VIEWS


def _mean_change(pairs: Pairs) -> float:
    return float(np.mean(1 - pairs.overlap()))
