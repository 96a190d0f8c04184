"""How two lists differ, and which lists are one and the same. The supervisor uses this too, so it needs only numpy."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

Items = tuple[int, ...]  # the keys of a list's ids
Marks = NDArray[np.bool_]
Keys = NDArray[np.uint64]
HEAD = 8  # the first so many items decide whether two lists are one and the same
MADE_OF = 0.75  # of a list's items
_SHORTEST_INEXACT = 5
_LONGEST_ORDERED = 50
_LEAST_MISSING, _LEAST_DISORDER = 0.15, 0.15


def missing(first: Collection[Hashable], later: Collection[Hashable], excused: int = 0) -> float:
    """The share of the later list's items that the first lacks. One swapped item is no harm, and counts as none."""
    count = len(set(later).difference(first)) - excused
    return count / len(later) if count >= min(2, len(later)) and count > 0 else 0


def disorder(first: Sequence[Hashable], later: Sequence[Hashable]) -> float:
    """Of the pairs of items that both lists have, the share in another order. Two swaps of neighbours count as none."""
    places = {item: place for place, item in enumerate(later[:_LONGEST_ORDERED])}
    order = np.array([places[item] for item in first[:_LONGEST_ORDERED] if item in places])
    if len(order) < max(3, len(places) / 2):
        return 0
    reversed_pairs = int(np.triu(order[:, None] > order).sum())
    return reversed_pairs / (len(order) * (len(order) - 1) / 2) if reversed_pairs >= 3 else 0


def is_cut(length: int, usual: float) -> bool:
    return length <= min(usual - 2, 0.8 * usual) or length <= usual / 2


def differs(first: Sequence[Hashable], later: Sequence[Hashable], current_item: Hashable) -> bool:
    """By enough to be a sign of harm. `current_item` is the item that the user had just viewed."""
    changed = missing(first, later) >= _LEAST_MISSING or disorder(first, later) >= _LEAST_DISORDER
    return changed or is_cut(len(first), len(later)) or (current_item in first and current_item not in later)


def overlap(first: Items, second: Items) -> float:
    return len(set(first) & set(second)) / max(len(set(first)), len(set(second)))


def sketches(heads: Keys, signatures: Keys) -> Keys:
    """A row of keys for each list. Two lists share a key if they have the same items, or heads that differ in one.

    `heads` has each list's first items, filled up with 0, and `signatures` the sum of all its items.
    A key of 0 is none.
    """
    whole = heads.sum(axis=1, dtype=np.uint64)
    inexact = (heads != 0) & (heads[:, [_SHORTEST_INEXACT - 1]] != 0)
    return np.column_stack([signatures, whole, np.where(inexact, whole[:, None] - heads, np.uint64(0))])


def sketches_of(lists: Sequence[Items]) -> Keys:
    heads = np.zeros((len(lists), HEAD), np.uint64)
    for head, items in zip(heads, lists, strict=True):
        head[: len(items)] = items[:HEAD]
    return sketches(heads, np.array([sum(items) % 2**64 for items in lists], np.uint64))


def in_largest_crowd(lists: Sequence[Items]) -> Marks:
    """Which lists are the one that most of them are."""
    keys = sketches_of(lists)
    counts = Counter(key for row in keys.tolist() for key in set(row) if key)
    if not counts or (commonest := counts.most_common(1)[0])[1] < 2:
        return np.zeros(len(lists), bool)
    return np.asarray((keys == np.uint64(commonest[0])).any(axis=1))


def share_alike(lists: Sequence[Sequence[str]]) -> float:
    return float(in_largest_crowd([tuple(hash(item) % 2**64 for item in items) for items in lists]).mean())


def crowds(lists: Sequence[Items], users: Sequence[int], current_items: Sequence[int]) -> NDArray[np.int64]:
    """For each list, how many askers got it. Those with the same user or the same current item count as one."""
    keys = sketches_of(lists).tolist()
    askers: dict[int, tuple[set[int], set[int]]] = {}
    for row, user, current_item in zip(keys, users, current_items, strict=True):
        for key in filter(None, row):
            their_users, their_items = askers.setdefault(key, (set(), set()))
            their_users.add(user)
            their_items.add(current_item)
    return np.array([max(min(map(len, askers[key])) for key in row if key) for row in keys], np.int64)


def commonest_items(lists: Sequence[Items], count: int) -> set[int]:
    return {item for item, _ in Counter(item for items in lists for item in set(items)).most_common(count)}


def made_of(lists: Sequence[Items], chosen: Collection[int]) -> Marks:
    return np.array([sum(item in chosen for item in items) >= MADE_OF * len(items) for items in lists], bool)


def usual_length(lists: Sequence[Items]) -> int:
    return int(np.median([len(items) for items in lists]))
