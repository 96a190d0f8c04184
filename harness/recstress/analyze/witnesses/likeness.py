"""Which lists are one and the same, or are made of the same few items.

The supervisor uses this file too, so it needs only numpy.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from recstress.analyze.lists.reference import Items, Marks, adds, disorder, is_cut, missing

Sketches = NDArray[np.uint64]
HEAD = 8  # the first so many items decide whether two lists are one and the same
MADE_OF = 0.75  # of a list's items
LEAST_MISSING = 0.15
LEAST_DISORDER = 0.15
_SHORTEST_INEXACT = 5  # items of a head, for it to match another that differs in one


def differs(items: Sequence[Hashable], reference: Sequence[Hashable], current_item: Hashable) -> bool:
    """By enough to be a sign of harm. `current_item` is the item that the user had just viewed."""
    return (
        missing(items, reference) >= LEAST_MISSING
        or disorder(items, reference) >= LEAST_DISORDER
        or is_cut(len(items), len(reference))
        or adds(items, reference, current_item)
    )


def sketches(heads: NDArray[np.uint64], signatures: NDArray[np.uint64]) -> Sketches:
    """A row of keys for each list. Two lists share a key if they have the same items, or heads that differ in one.

    `heads` has each list's first items, filled up with 0, and `signatures` the sum of all its items.
    A key of 0 is none.
    """
    whole_head = heads.sum(axis=1, dtype=np.uint64)
    long_enough = heads[:, [_SHORTEST_INEXACT - 1]] != 0
    head_less_one = np.where((heads != 0) & long_enough, whole_head[:, None] - heads, np.uint64(0))
    return np.column_stack([signatures, whole_head, head_less_one])


def sketches_of(lists: Sequence[Items]) -> Sketches:
    heads = np.zeros((len(lists), HEAD), np.uint64)
    for head, items in zip(heads, lists, strict=True):
        head[: len(items)] = items[:HEAD]
    signatures = np.array([sum(items) % 2**64 for items in lists], np.uint64)
    return sketches(heads, signatures)


def in_largest_crowd(lists: Sequence[Items]) -> Marks:
    """Which lists are the one that most of them are. A crowd is those who got one and the same list."""
    keys = sketches_of(lists)
    counts = Counter[int]()
    for row in keys.tolist():
        counts.update(key for key in set(row) if key)
    if max(counts.values(), default=0) < 2:
        return np.zeros(len(lists), bool)
    commonest = max(counts, key=lambda key: counts[key])
    return np.asarray((keys == np.uint64(commonest)).any(axis=1))


def share_alike(lists: Sequence[Sequence[str]]) -> float:
    """The share of these lists of ids that are in the largest crowd."""
    keyed = [tuple(hash(item) % 2**64 for item in items) for items in lists]
    return float(in_largest_crowd(keyed).mean())


def crowd_sizes(lists: Sequence[Items], users: Sequence[int], current_items: Sequence[int]) -> NDArray[np.int64]:
    """For each list, how many askers got it. Those with the same user or the same current item count as one."""
    keys_by_list = [[key for key in row if key] for row in sketches_of(lists).tolist()]
    users_by_key = defaultdict[int, set[int]](set)
    current_items_by_key = defaultdict[int, set[int]](set)
    for keys, user, current_item in zip(keys_by_list, users, current_items, strict=True):
        for key in keys:
            users_by_key[key].add(user)
            current_items_by_key[key].add(current_item)
    sizes = {key: min(len(users_by_key[key]), len(current_items_by_key[key])) for key in users_by_key}
    return np.array([max(sizes[key] for key in keys) for keys in keys_by_list], np.int64)


def item_counts(lists: Sequence[Items]) -> Counter[int]:
    """In how many of the lists each item is."""
    return Counter(item for items in lists for item in set(items))


def commonest_items(lists: Sequence[Items], count: int) -> set[int]:
    return {item for item, _ in item_counts(lists).most_common(count)}


def made_of(lists: Sequence[Items], chosen: Collection[int]) -> Marks:
    """Which lists consist mostly of these items."""
    return np.array([sum(item in chosen for item in items) >= MADE_OF * len(items) for items in lists], bool)


def usual_length(lists: Sequence[Items]) -> int:
    return int(np.median([len(items) for items in lists]))
