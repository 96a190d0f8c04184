"""The lists that a target returned, end to end, and who asked for them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.analyze.lists.keys import NO_KEY, Keys, keys_of, places_in
from recstress.analyze.lists.reference import Fractions, Items, PackedLists, Pairs
from recstress.records.folder import RunFolder, requests_to

Places = NDArray[np.intp]
_AT_ONCE = 1_000_000  # items


class Slots(NamedTuple):
    """An entry for each item of some lists."""

    owner: Places  # the place of its list among them
    position: Places
    codes: NDArray[np.int32]


class Lists:
    """A request goes by its row, which is its place in the records. An item goes by its code, its place in `items`."""

    def __init__(self, folder: RunFolder, target: str) -> None:
        self._folder = folder
        users, current_items, lengths, codes, distinct = (
            [np.empty(0, kind)] for kind in ("u8", "u8", "i4", "i4", "u8")
        )
        for batch in folder.batches(["user", "anonymous", "item", "no_item", "items"], requests_to(target)):
            for found, column, absent in ((users, "user", "anonymous"), (current_items, "item", "no_item")):
                found.append(np.where(batch[absent].to_numpy(zero_copy_only=False), NO_KEY, keys_of(batch[column])))
            lengths.append(pc.list_value_length(batch["items"]).to_numpy())
            coded = batch["items"].flatten().dictionary_encode()
            codes.append(coded.indices.to_numpy())
            distinct.append(keys_of(coded.dictionary))
        self.users: Keys = np.concatenate(users)
        self.current_items: Keys = np.concatenate(current_items)
        self.lengths = np.concatenate(lengths)
        self._starts = np.cumsum(self.lengths, dtype=np.int64) - self.lengths
        merged, items = pd.factorize(np.concatenate(distinct))
        self.items: Keys = np.asarray(items)
        recodings = np.split(merged.astype(np.int32), np.cumsum(list(map(len, distinct)))[:-1])
        self._codes = np.concatenate([recoding[part] for recoding, part in zip(recodings, codes, strict=True)])

    @cached_property
    def in_catalogue(self) -> Places:
        """For each code, the item's row in the catalogue, or -1."""
        codes, rows = places_in(self.items, keys_of(self._folder.catalogue["item"])), np.full(len(self.items), -1)
        rows[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
        return rows

    def slots(self, rows: Places) -> Slots:
        lengths = self.lengths[rows]
        owner = np.repeat(np.arange(len(rows)), lengths)
        position = np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]
        return Slots(owner, position, self._codes[self._starts[rows][owner] + position])

    def in_parts(self, rows: Places) -> Iterator[tuple[slice, Slots]]:
        """The slots of these rows, so many at a time that memory stays small."""
        step = max(_AT_ONCE // max(int(self.lengths.max(initial=1)), 1), 1)
        for start in range(0, len(rows), step):
            yield slice(start, start + step), self.slots(rows[start : start + step])

    def of(self, row: int) -> Items:
        """The keys of one list."""
        return tuple(self.items[self._codes[self._starts[row] : self._starts[row] + self.lengths[row]]].tolist())

    def times_offered(self) -> NDArray[np.intp]:
        """By code."""
        return np.bincount(self._codes, minlength=len(self.items))

    def signatures(self, rows: Places) -> Keys:
        """The same for lists of the same items in any order."""
        found = np.zeros(len(rows), np.uint64)
        for part, slots in self.in_parts(rows):
            np.add.at(found[part], slots.owner, self.items[slots.codes])
        return found

    def packed(self, rows: Places) -> PackedLists:
        """The lists of these rows, to be held against others."""
        return PackedLists(self.items[self.slots(rows).codes], self.lengths[rows])

    def overlaps(self, rows: Places, other: "Lists", other_rows: Places) -> Fractions:
        return Pairs(self.packed(rows), other.packed(other_rows)).overlap()
