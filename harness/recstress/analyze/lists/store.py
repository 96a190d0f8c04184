"""The lists that a target returned, end to end, and who asked for them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.analyze.lists.keys import Keys, item_keys, keys_of, places_in, user_keys
from recstress.analyze.lists.reference import Fractions, Items, PackedLists, Pairs
from recstress.records.folder import RunFolder, requests_to

Places = NDArray[np.intp]
_AT_ONCE = 1_000_000  # items
_CATALOGUE_KEYS = WeakKeyDictionary[RunFolder, Keys]()


def _catalogue_keys(folder: RunFolder) -> Keys:
    """Worked out once for all the targets and calls of a run."""
    if folder not in _CATALOGUE_KEYS:
        _CATALOGUE_KEYS[folder] = keys_of(folder.catalogue["item"])
    return _CATALOGUE_KEYS[folder]


class Slots(NamedTuple):
    """An entry for each item of some lists."""

    owner: Places  # the place of its list among them
    position: Places  # in that list
    codes: NDArray[np.int32]


class Lists:
    """A request goes by its row, which is its place in the records. An item goes by its code, its place in `items`."""

    def __init__(self, folder: RunFolder, target: str) -> None:
        self._folder = folder
        # Each begins with an empty array, which gives the type even if there is no request.
        users = [np.empty(0, np.uint64)]
        current_items = [np.empty(0, np.uint64)]
        lengths = [np.empty(0, np.int32)]
        batch_items = [np.empty(0, np.uint64)]  # the distinct items of each batch
        batch_codes = [np.empty(0, np.int32)]  # its lists, as places among those
        for batch in folder.batches(["user", "anonymous", "item", "no_item", "items"], requests_to(target)):
            users.append(user_keys(batch))
            current_items.append(item_keys(batch))
            lengths.append(pc.list_value_length(batch["items"]).to_numpy())
            coded = batch["items"].flatten().dictionary_encode()
            batch_items.append(keys_of(coded.dictionary))
            batch_codes.append(coded.indices.to_numpy())
        self.users: Keys = np.concatenate(users)
        self.current_items: Keys = np.concatenate(current_items)
        self.lengths = np.concatenate(lengths)
        self._starts = np.cumsum(self.lengths, dtype=np.int64) - self.lengths

        run_codes, items = pd.factorize(np.concatenate(batch_items))
        self.items: Keys = np.asarray(items)
        batch_ends = np.cumsum([len(each) for each in batch_items])
        recodings = np.split(run_codes.astype(np.int32), batch_ends[:-1])
        self._codes = np.concatenate([recoding[codes] for recoding, codes in zip(recodings, batch_codes, strict=True)])

    @cached_property
    def in_catalogue(self) -> Places:
        """For each code, the item's row in the catalogue, or -1."""
        codes = places_in(self.items, _catalogue_keys(self._folder.whole))
        rows = np.full(len(self.items), -1)
        rows[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
        return rows

    def slots(self, rows: Places) -> Slots:
        lengths = self.lengths[rows]
        owner = np.repeat(np.arange(len(rows)), lengths)
        position = np.arange(len(owner))
        position -= np.repeat(np.cumsum(lengths) - lengths, lengths)
        return Slots(owner, position, self._codes.take(np.repeat(self._starts[rows], lengths) + position))

    def in_batches(self, rows: Places) -> Iterator[tuple[slice, Slots]]:
        """The slots of these rows, so many at a time that memory stays small."""
        longest = int(self.lengths.max(initial=1))
        step = max(_AT_ONCE // longest, 1)
        for start in range(0, len(rows), step):
            yield slice(start, start + step), self.slots(rows[start : start + step])

    def of(self, row: int) -> Items:
        """The keys of one list."""
        start = self._starts[row]
        return tuple(self.items[self._codes[start : start + self.lengths[row]]].tolist())

    def times_offered(self) -> NDArray[np.intp]:
        """By code."""
        return np.bincount(self._codes, minlength=len(self.items))

    def signatures(self, rows: Places) -> Keys:
        """The same for lists of the same items in any order."""
        found = np.zeros(len(rows), np.uint64)
        for batch, slots in self.in_batches(rows):
            np.add.at(found[batch], slots.owner, self.items[slots.codes])
        return found

    def packed(self, rows: Places) -> PackedLists:
        """The lists of these rows, to be held against others."""
        return PackedLists(self.items[self.slots(rows).codes], self.lengths[rows])

    def overlaps(self, rows: Places, other: "Lists", other_rows: Places) -> Fractions:
        return Pairs(self.packed(rows), other.packed(other_rows)).overlap()
