"""Lists, each with the reference that it is held against, and the ways in which two lists differ.

A reference is what a list should have been, such as the later answer to the same request in calm, or a baseline's list
for it. A source of references only has to make `Pairs`. The supervisor uses this file too, so it needs only numpy.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Items = tuple[int, ...]  # the keys of a list's ids
Marks = NDArray[np.bool_]
Fractions = NDArray[np.float64]
_LONGEST_ORDERED = 50  # items of a list whose order is looked at


def missing(items: Collection[Hashable], reference: Collection[Hashable], excused: int = 0) -> float:
    """The share of the reference's items that the list lacks. One swapped item is no harm, and counts as none."""
    count = len(set(reference).difference(items)) - excused
    if count <= 0 or count < min(2, len(reference)):
        return 0
    return count / len(reference)


def disorder(items: Sequence[Hashable], reference: Sequence[Hashable]) -> float:
    """Of the pairs of items that both lists have, the share in another order. Two swaps of neighbours count as none.

    A repeated item counts where it first stands.
    """
    places = {item: place for place, item in enumerate(dict.fromkeys(reference[:_LONGEST_ORDERED]))}
    order = np.array([places[item] for item in dict.fromkeys(items[:_LONGEST_ORDERED]) if item in places])
    if len(order) < max(3, len(places) / 2):
        return 0
    reversed_pairs = int(np.triu(order[:, None] > order).sum())
    if reversed_pairs < 3:
        return 0
    return reversed_pairs / (len(order) * (len(order) - 1) / 2)


def is_cut(length: int, reference_length: float) -> bool:
    """Whether a list is shorter by two items and by a fifth, or else by half."""
    return length <= min(reference_length - 2, 0.8 * reference_length) or length <= reference_length / 2


def adds(items: Collection[Hashable], reference: Collection[Hashable], item: Hashable) -> bool:
    """Whether the list offers this item and the reference does not."""
    return item in items and item not in reference


class PackedLists:
    """The keys of many lists end to end, since a tuple for each list of a long run would take too much memory."""

    def __init__(self, keys: NDArray[np.uint64], lengths: NDArray[np.integer]) -> None:
        self.lengths = lengths
        self._keys = keys
        self._starts = np.cumsum(lengths, dtype=np.int64) - lengths

    @classmethod
    def of(cls, lists: "Sequence[Items] | PackedLists") -> "PackedLists":
        if isinstance(lists, PackedLists):
            return lists
        keys = np.fromiter(chain.from_iterable(lists), np.uint64)
        return cls(keys, np.fromiter(map(len, lists), np.int64))

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Items]:
        for start, length in zip(self._starts, self.lengths, strict=True):
            yield tuple(self._keys[start : start + length].tolist())

    def take(self, places: NDArray[np.intp]) -> "PackedLists":
        lengths = self.lengths[places]
        shifts = self._starts[places] - (np.cumsum(lengths) - lengths)
        return PackedLists(self._keys[np.repeat(shifts, lengths) + np.arange(lengths.sum())], lengths)

    def as_rows(self, places: NDArray[np.intp], width: int) -> NDArray[np.uint64]:
        """A row for each of these lists, cut to that width or filled up with 0, which is no item's key."""
        if len(places) == len(self) and (self.lengths == width).all():  # as is usual
            return self._keys.reshape(len(self), width)[places]
        columns = np.arange(width)
        filled = columns < self.lengths[places, None]
        rows = np.zeros(filled.shape, np.uint64)
        rows[filled] = self._keys[(self._starts[places, None] + columns)[filled]]
        return rows


class Pair(NamedTuple):
    items: Items
    reference: Items


@dataclass(frozen=True, eq=False)
class Pairs:
    """Some lists, and the reference of each at the same place. Each method gives a figure for each pair."""

    lists: Sequence[Items] | PackedLists
    references: Sequence[Items] | PackedLists

    def __len__(self) -> int:
        return len(self.lists)

    def __iter__(self) -> Iterator[Pair]:
        for items, reference in zip(self.lists, self.references, strict=True):
            yield Pair(items, reference)

    def overlap(self) -> Fractions:
        """The items that both have, as a share of the list that has more. A repeated item counts once."""
        lists = PackedLists.of(self.lists)
        references = PackedLists.of(self.references)
        widths = np.maximum(lists.lengths, references.lengths)
        found = np.zeros(len(self))
        for width in np.unique(widths).tolist():  # so that one long list does not widen the rows of all the others
            places = np.flatnonzero(widths == width)
            counts = _Counts.of(lists.as_rows(places, width), references.as_rows(places, width))
            found[places] = counts.in_both / np.maximum(np.maximum(counts.in_list, counts.in_reference), 1)
        return found

    def recall(self, limit: int) -> Fractions:
        """The share of the reference's first `limit` items that are among the list's first `limit`."""
        places = np.arange(len(self))
        lists = PackedLists.of(self.lists).as_rows(places, limit)
        counts = _Counts.of(lists, PackedLists.of(self.references).as_rows(places, limit))
        return counts.in_both / np.maximum(counts.in_reference, 1)

    def missing(self, excused: Sequence[int] | None = None) -> Fractions:
        """`excused` says how many items each list may lack for a good reason."""
        if excused is None:
            excused = [0] * len(self)
        shares = [missing(pair.items, pair.reference, count) for pair, count in zip(self, excused, strict=True)]
        return np.array(shares, float)

    def disorder(self) -> Fractions:
        return np.array([disorder(items, reference) for items, reference in self], float)

    def is_cut(self) -> Marks:
        return np.array([is_cut(len(items), len(reference)) for items, reference in self], bool)

    def adds(self, items: Sequence[int]) -> Marks:
        """`items` has one for each pair."""
        return np.array([adds(pair.items, pair.reference, item) for pair, item in zip(self, items, strict=True)], bool)


class _Counts(NamedTuple):
    """Of the distinct items in each pair."""

    in_list: NDArray[np.intp]
    in_reference: NDArray[np.intp]
    in_both: NDArray[np.intp]

    @classmethod
    def of(cls, lists: NDArray[np.uint64], references: NDArray[np.uint64]) -> "_Counts":
        in_list = _distinct_items(lists)
        in_reference = _distinct_items(references)
        return cls(in_list, in_reference, in_list + in_reference - _distinct_items(np.hstack([lists, references])))


def _distinct_items(rows: NDArray[np.uint64]) -> NDArray[np.intp]:
    """In a sorted row, each item but a repeated one differs from that before it. The 0s come first, and never do."""
    ordered = np.sort(rows, axis=1)
    return np.asarray((ordered[:, :1] != 0).sum(axis=1) + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1))
