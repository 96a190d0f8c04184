"""The user's own items, from a catalogue or a log. There may be millions, so a worker keeps ten bytes of each."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from recstress.ids import Id
from recstress.plan.catalogue.items import CATEGORIES, Entries, Traits
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.inputs.spool import IdSection, Numbers, Section, StoredIds, mapped, read_batches
from recstress.plan.rows import Codes, Floats, scatter
from recstress.scenario.world import World

LEVELS_IN_DOUBLING = 8  # an item of level n has about 2 ** (n / 8) views
GROUP = np.dtype([("publisher_index", "i8"), ("level", "i8"), ("size", "i8"), ("views", "f8"), ("out_ms", "i8")])


class Listing(msgspec.Struct):
    """Where the spool holds the items. An item's code is its place in `keys`."""

    publishers: list[Id]
    keys: Section  # ascending; see keys.py
    publisher_indexes: Section  # -1 for an item that several publishers carry
    levels: Section
    entries: Section  # an Arrow stream of item, publisher_index and added_ms
    withdrawn_ms: dict[int, list[int]]  # for some codes, the times at which the flag turned on, off, on...
    texts: IdSection | None = None  # if the keys are not the ids, and items are picked by their codes
    # The rest is only for simulated traffic.
    # Items that are equally popular at one publisher form a GROUP. One that comes out during the run, `out_ms` after
    # its start, is a group of its own, and those stand last, in that order.
    groups: list[tuple[int, int, int, float, int]] = []
    grouped: Section | None = None  # the codes, group after group


class Fixed:
    """Items that do not age. They are as popular as the file says, or else at random."""

    def __init__(
        self, listing: Listing, spool: IO[bytes], world: World, seed: int, start_ms: int, span_ms: int = 2**62
    ) -> None:
        """A log that repeats withdraws its items again every `span_ms`."""
        self.publishers = listing.publishers
        self._listing, self._spool, self._seed, self._start_ms, self._span_ms = listing, spool, seed, start_ms, span_ms
        self._keys, self._publisher_indexes, self._levels = (
            mapped(spool, section) for section in (listing.keys, listing.publisher_indexes, listing.levels)
        )
        self._texts = StoredIds(spool, listing.texts) if listing.texts else None
        self._grouped = Numbers(spool, listing.grouped or Section(0, 0, "i4"))
        self._groups = groups = np.array(listing.groups, GROUP)
        self._firsts = np.cumsum(groups["size"]) - groups["size"]
        self._of_publisher = [
            np.flatnonzero(np.isin(groups["publisher_index"], (publisher_index, -1)))
            for publisher_index in range(len(self.publishers) * bool(len(groups)))
        ]
        self._cumulative = [np.cumsum(groups["views"][members]) for members in self._of_publisher]
        self._out_ms = [groups["out_ms"][members] for members in self._of_publisher]
        coming = np.flatnonzero(groups["out_ms"])
        self._coming = dict(zip(self._members(coming, 0).tolist(), groups["out_ms"][coming].tolist(), strict=True))
        self._warm_up_items = world.warm_up_items
        self._quality = np.exp2(np.arange(256) / LEVELS_IN_DOUBLING / 2)
        if len(groups):
            self._quality /= np.average(self._quality[groups["level"]], weights=groups["size"])
        given = {publisher.id: publisher.share for publisher in world.publishers}
        counted = [views[-1] if len(views) else 0 for views in self._cumulative]
        self.shares = np.array(
            [given[name] for name in self.publishers] if given.keys() >= set(self.publishers) else counted
        )

    def _members(self, groups: Codes, places: Codes | int) -> Codes:
        return self._grouped.take(self._firsts[groups] + places).astype(np.int64)

    def _out(self, publisher_index: int, time_ms: Codes) -> Codes:
        """The last of the publisher's groups that has come out."""
        return np.searchsorted(self._out_ms[publisher_index], np.maximum(time_ms - self._start_ms, 0), side="right") - 1

    def pick(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        groups, within = np.zeros(len(publisher_index), np.int64), np.zeros(len(publisher_index))
        for index in np.unique(publisher_index):
            rows, cumulative = publisher_index == index, self._cumulative[index]
            reached = uniform[rows] * cumulative[self._out(index, time_ms[rows])]
            chosen = np.searchsorted(cumulative, reached, side="right").clip(max=len(cumulative) - 1)
            groups[rows] = self._of_publisher[index][chosen]
            within[rows] = (cumulative[chosen] - reached) / self._groups["views"][groups[rows]]
        sizes = self._groups["size"][groups]
        return self._members(groups, np.minimum((within * sizes).astype(np.int64), sizes - 1))

    def newest(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        codes = self.pick(publisher_index, time_ms, uniform)
        for index in np.unique(publisher_index) if self._coming else ():
            rows = np.flatnonzero(publisher_index == index)
            groups = self._of_publisher[index][self._out(index, time_ms[rows])]
            new = self._groups["out_ms"][groups] > 0
            codes[rows[new]] = self._members(groups[new], 0)
        return codes

    def at_start(self) -> Codes:
        """The most popular items, with the very most popular last."""
        groups = np.flatnonzero(self._groups["out_ms"] == 0)
        groups = groups[np.argsort(-self._groups["level"][groups], kind="stable")]
        ends = np.minimum(np.cumsum(self._groups["size"][groups]), self._warm_up_items)
        sizes = np.diff(ends, prepend=0)
        return self._members(np.repeat(groups, sizes), np.arange(ends[-1]) - np.repeat(ends - sizes, sizes))[::-1]

    def size(self, until_ms: int) -> int:
        return len(self._keys)

    def ids(self, codes: Codes) -> NDArray[Any]:
        return self._texts.take(codes) if self._texts else self._keys[codes]

    def locate(self, ids: Sequence[Id], time_ms: Codes) -> Codes:
        if not len(self._keys):
            return np.full(len(ids), -1)
        keys = keys_of(ids)
        codes = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[codes] == keys, codes, -1)

    def created_ms(self, codes: Codes) -> Codes:
        return self._start_ms + np.array([self._coming.get(code, 0) for code in codes.tolist()], np.int64)

    def traits(self, codes: Codes, time_ms: Codes) -> Traits:
        withdrawn, nowhere = np.zeros((2, len(codes)), bool)
        if turns := self._listing.withdrawn_ms:
            time_ms = self._start_ms + (time_ms - self._start_ms) % self._span_ms
            for index, (code, time) in enumerate(zip(codes.tolist(), time_ms.tolist(), strict=True)):
                withdrawn[index] = sum(turn < time for turn in turns.get(code, ())) % 2
        # Callers ask about the code 0 for an item that they do not know, even where there is no item at all.
        publisher_indexes, levels = (
            (self._publisher_indexes[codes], self._levels[codes]) if len(self._keys) else (codes - 1, codes)
        )
        category = (scatter(codes, self._seed) * CATEGORIES).astype(np.int64)
        freshness = np.full(len(codes), 0.5)
        return Traits(
            publisher_indexes.astype(np.int64), freshness, self._quality[levels], category, nowhere, withdrawn
        )

    def entries(self, until_ms: int) -> Iterator[Entries]:
        for batch in read_batches(self._spool, self._listing.entries):
            turns = {}
            if withdrawn := self._listing.withdrawn_ms:
                codes = np.searchsorted(self._keys, np.array(batch["key"]))
                turns = {row: withdrawn[codes[row]] for row in np.flatnonzero(np.isin(codes, list(withdrawn))).tolist()}
            yield Entries(batch["item"], np.array(batch["publisher_index"]), batch["added_ms"], turns)
