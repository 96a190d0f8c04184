"""In which way the lists were degraded, and how to know such a list among all the run's requests."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from recstress.analyze.witnesses.leaks import Leak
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
    sketches_of,
    usual_length,
)
from recstress.analyze.witnesses.signs import CROWD
from recstress.analyze.witnesses.testimony import Testimony, Witness
from recstress.analyze.witnesses.traffic import RARE, Traffic
from recstress.plan.witnesses.visits import Group

_MOST = 0.7
_FEWEST_FOR_A_PATTERN = 10
_WORTH_NAMING = 0.25  # of the degraded lists
_HARDLY_ANY = 0.03  # of the calm answers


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


class Look(NamedTuple):
    """Which lists look like the degraded ones, with no need for a second answer."""

    in_the_run: Marks
    in_calm: Marks
    later: Marks  # by loaded witness
    proves: bool  # else a good list can look so too, as that of the user whose list another got


class Diagnosis(NamedTuple):
    kinds: dict[Kind, list[Witness]]  # the commonest first
    look: Look | None


def _few_items(lists: Sequence[Items]) -> set[int]:
    """The items of which most of these lists are made, if they are few."""
    length = usual_length(lists)
    if (crowd := in_largest_crowd(lists)).mean() >= _MOST:
        return commonest_items([items for items, inside in zip(lists, crowd, strict=True) if inside], length + 1)
    chosen = commonest_items(lists, 3 * length)
    distinct = len(set(map(frozenset, lists)))
    is_drawn = (
        len(lists) >= _FEWEST_FOR_A_PATTERN and distinct > len(lists) / 2 and made_of(lists, chosen).mean() >= _MOST
    )
    return chosen if is_drawn else set()


def _items_are_gone(pairs: list[tuple[Items, Items]]) -> bool:
    """Whether the items that these lists lack are missing from all of them, as those of a lost shard are.

    If too few items recur to tell, it is enough that the other items keep their order.
    """
    offered = Counter(item for first, _ in pairs for item in set(first))
    gone = [offered[item] > 0 for first, later in pairs for item in set(later) - set(first)]
    kept = [offered[item] > 1 for first, later in pairs for item in set(later) & set(first)]
    if gone and kept and np.mean(kept) * len(gone) >= _FEWEST_FOR_A_PATTERN:
        return bool(np.mean(gone) < np.mean(kept) / 3)
    in_order = [
        [item for item in first if item in later] == [item for item in later if item in first]
        for first, later in pairs
        if len(set(first) & set(later)) >= 3
    ]
    return len(in_order) >= _FEWEST_FOR_A_PATTERN and bool(np.mean(in_order) >= _MOST)


def _change_of_items(testimony: Testimony, witnesses: list[Witness]) -> Kind:
    """For lists that are nobody else's, and yet lack some of their own items."""
    pairs = [(each.first, each.later) for each in witnesses if each.later]
    if len(pairs) < _FEWEST_FOR_A_PATTERN:
        return Kind.OTHER
    added = [tuple(set(first) - set(later)) for first, later in pairs]
    padding = commonest_items(added, usual_length([first for first, _ in pairs]))
    if sum(len(padding.intersection(items)) for items in added) > sum(map(len, added)) / 2:
        return Kind.PADDED
    if _items_are_gone(pairs):
        return Kind.LOST_ITEMS
    probes = [each for each in testimony.groups[Group.PROBE] if each.untold and each.again]
    if probes:
        by_views = np.mean([1 - overlap(each.untold or (), each.first) for each in probes])
        by_chance = np.mean([1 - overlap(each.again or (), each.first) for each in probes])
        seen = np.mean([1 - overlap(each.first, each.later or ()) for each in witnesses if each.later])
        if by_views > by_chance + 0.15 and abs(seen - by_views) < 0.25:
            return Kind.LAG
    return Kind.OTHER


def _are_somebodys_own(testimony: Testimony, grouped: list[Witness]) -> bool:
    """Whether lists that went to many are those that single users get in calm, as when a cache's keys collide."""
    asked = [each for each in testimony.loaded if each.later]
    if not grouped or not asked:
        return False
    answers, keys = [each.later or () for each in asked], sketches_of([each.first for each in grouped])
    alone = crowds(answers, [each.user for each in asked], [each.current_item for each in asked]) == 1
    handed_out = np.isin(sketches_of(answers), keys[keys != 0]).any(axis=1)
    kept = np.array([overlap(each.first, each.later or ()) >= _MOST for each in asked])
    return bool((alone & handed_out & kept).sum() >= 2 and (alone & handed_out).sum() > handed_out.sum() / 2)


def diagnose(testimony: Testimony, harmed: list[Witness], leak: Leak | None, traffic: Traffic) -> Diagnosis:
    loaded, lists = testimony.loaded, [each.first for each in harmed]
    length, few = usual_length([each.first for each in testimony.calm]), _few_items(lists)
    users, current_items = [each.user for each in harmed], [each.current_item for each in harmed]
    in_the_run, _ = traffic.matches(sketches_of(lists), users, current_items)
    crowded = (crowds(lists, users, current_items) >= CROWD) | (in_the_run > RARE)
    leaked = {loaded[place].seq for place in leak.witnesses[leak.marks > 0]} if leak else set()
    found: dict[Kind, list[Witness]] = {kind: [] for kind in Kind}
    for witness, popular, shared in zip(harmed, made_of(lists, few), crowded, strict=True):
        first, later = witness.first, witness.later
        if is_cut(len(first), len(later) if later and later != first else length):
            kind = Kind.CUT
        elif later and disorder(first, later) and missing(first, later) <= 0.25:
            kind = Kind.ORDER
        elif popular:
            kind = Kind.POPULAR
        elif witness.seq in leaked or (len(leaked) >= _MOST * len(harmed)):
            kind = Kind.MIXED_UP
        elif shared and (not later or later == first or missing(first, later) >= 0.5):
            kind = Kind.GROUP
        elif (
            later
            and witness.current_item in first
            and witness.current_item not in later
            and missing(first, later) <= 0.25
        ):
            kind = Kind.SEEN
        else:
            kind = Kind.OTHER
        found[kind].append(witness)
    if _are_somebodys_own(testimony, found[Kind.GROUP]):
        found[Kind.MIXED_UP] += found.pop(Kind.GROUP)
    rest = found.pop(Kind.OTHER)
    found.setdefault(_change_of_items(testimony, rest), []).extend(rest)
    ranked = sorted(found.items(), key=lambda entry: -len(entry[1]))
    kinds = {kind: some for kind, some in ranked if some is ranked[0][1] or len(some) >= _WORTH_NAMING * len(harmed)}
    return Diagnosis(kinds, _look(testimony, kinds, few, traffic))


def _in_small_groups(testimony: Testimony, traffic: Traffic) -> list[Witness]:
    """Those whose list changed, and went to many in the run, though perhaps to few other witnesses."""
    changed = [each for each in testimony.loaded if each.later and missing(each.first, each.later) >= 0.5]
    users, current_items = [each.user for each in changed], [each.current_item for each in changed]
    sizes, _ = traffic.matches(sketches_of([each.first for each in changed]), users, current_items)
    return [each for each, size in zip(changed, sizes, strict=True) if size > 2 * RARE]


def _look(testimony: Testimony, kinds: dict[Kind, list[Witness]], few: set[int], traffic: Traffic) -> Look | None:
    """It is of use only if hardly any calm answer has it."""
    calm, length = [each.first for each in testimony.calm], usual_length([each.first for each in testimony.calm])
    popular = few if Kind.POPULAR in kinds else set()
    cut = [size for size in range(length) if is_cut(size, length)] if Kind.CUT in kinds else []
    shared = list(kinds.get(Kind.GROUP, ()))
    if Kind.GROUP in kinds or Kind.MIXED_UP in kinds:
        shared += _in_small_groups(testimony, traffic)
    keys = np.setdiff1d(sketches_of([each.first for each in shared]), np.zeros(1, np.uint64))

    def has_it(lists: Sequence[Items]) -> Marks:
        lengths = [len(items) for items in lists]
        return made_of(lists, popular) | np.isin(lengths, cut) | np.isin(sketches_of(lists), keys).any(axis=1)

    in_the_run, in_calm = traffic.made_of(popular) | np.isin(traffic.lengths, cut) | traffic.among(keys), has_it(calm)
    if Kind.MIXED_UP in kinds:
        in_the_run |= traffic.has_a_twin()
        in_calm |= (
            crowds(calm, [each.user for each in testimony.calm], [each.current_item for each in testimony.calm])
            >= CROWD
        )
    if not in_the_run.any() or in_calm.mean() > _HARDLY_ANY or (Kind.MIXED_UP in kinds and not traffic.is_whole):
        return None
    later = np.array([bool(each.later) and has_it([each.later or ()])[0] for each in testimony.loaded])
    return Look(in_the_run, in_calm, later, proves=Kind.MIXED_UP not in kinds)
