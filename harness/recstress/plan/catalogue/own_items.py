"""The user's own items, from a catalogue or a log. There may be millions, so a worker keeps 12 bytes of each."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from recstress.ids import Id
from recstress.plan.catalogue.items import CATEGORIES, Entries, Traits
from recstress.plan.inputs.spool import IdSection, Numbers, Section, StoredIds, mapped, read_batches
from recstress.plan.rows import Codes, Floats, Mask, scatter
from recstress.scenario.world import World

LEVELS_IN_DOUBLING = 8  # an item of level n has about 2 ** (n / 8) views
LEVELS = 256


class ItemGroup(NamedTuple):
    """Items that are equally popular at one publisher. One that comes out during the run is a group of its own."""

    publisher_index: int
    level: int
    size: int
    views: float
    out_ms: int  # from the start of the run until it comes out; 0 if it is there from the start


_GROUP = np.dtype([("publisher_index", "i8"), ("level", "i8"), ("size", "i8"), ("views", "f8"), ("out_ms", "i8")])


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
    groups: list[ItemGroup] = []  # those that come out during the run stand last, in that order
    grouped: Section | None = None  # the codes, group after group


class OwnItems:
    """Items that do not age. They are as popular as the file says, or else at random."""

    def __init__(
        self, listing: Listing, spool: IO[bytes], world: World, seed: int, start_ms: int, span_ms: int = 2**62
    ) -> None:
        """A log that repeats withdraws its items again every `span_ms`."""
        self.publishers = listing.publishers
        self._listing, self._spool, self._seed, self._start_ms, self._span_ms = listing, spool, seed, start_ms, span_ms
        self._keys = mapped(spool, listing.keys)
        self._publisher_indexes = mapped(spool, listing.publisher_indexes)
        self._levels = mapped(spool, listing.levels)
        self._texts = StoredIds(spool, listing.texts) if listing.texts else None
        self._priming_items = world.warm_up_items
        self._quality = np.exp2(np.arange(LEVELS) / LEVELS_IN_DOUBLING / 2)  # by level

        groups = np.array(listing.groups, _GROUP)
        self._groups = groups
        self._grouped = Numbers(spool, listing.grouped or Section(0, 0, "i4"))
        self._firsts = np.cumsum(groups["size"]) - groups["size"]  # where each group starts in `_grouped`
        self._of_publisher: list[Codes] = []  # the groups that each carries
        if len(groups):
            self._quality /= np.average(self._quality[groups["level"]], weights=groups["size"])
            for publisher_index in range(len(self.publishers)):
                self._of_publisher.append(np.flatnonzero(np.isin(groups["publisher_index"], (publisher_index, -1))))
        self._cumulative = [np.cumsum(groups["views"][carried]) for carried in self._of_publisher]
        self._out_ms = [groups["out_ms"][carried] for carried in self._of_publisher]
        coming = np.flatnonzero(groups["out_ms"])
        self._coming = dict(zip(self._members(coming, 0).tolist(), groups["out_ms"][coming].tolist(), strict=True))
        self.shares = self._shares(world)
        # By code, whether an item is among the few that come out, or are withdrawn, during the run.
        self._changes = np.zeros(len(self._keys), bool)
        self._changes[[*self._coming, *listing.withdrawn_ms]] = True

    def _shares(self, world: World) -> Floats:
        """As the scenario gives them, if it names every publisher. Else by their views."""
        given = {publisher.id: publisher.share for publisher in world.publishers}
        if given.keys() >= set(self.publishers):
            return np.array([given[name] for name in self.publishers])
        return np.array([views[-1] if len(views) else 0 for views in self._cumulative])

    def _members(self, groups: Codes, places: Codes | int) -> Codes:
        return self._grouped.take(self._firsts[groups] + places).astype(np.int64)

    def _out(self, publisher_index: int, time_ms: Codes) -> Codes:
        """The last of the publisher's groups that has come out."""
        return np.searchsorted(self._out_ms[publisher_index], np.maximum(time_ms - self._start_ms, 0), side="right") - 1

    def pick(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        groups = np.zeros(len(publisher_index), np.int64)
        within = np.zeros(len(publisher_index))  # how far into its group each draw falls, from 0 to 1
        for index in np.unique(publisher_index):
            rows = publisher_index == index
            cumulative = self._cumulative[index]
            reached = uniform[rows] * cumulative[self._out(index, time_ms[rows])]
            chosen = np.searchsorted(cumulative, reached, side="right").clip(max=len(cumulative) - 1)
            groups[rows] = self._of_publisher[index][chosen]
            within[rows] = (cumulative[chosen] - reached) / self._groups["views"][groups[rows]]
        sizes = self._groups["size"][groups]
        return self._members(groups, np.minimum((within * sizes).astype(np.int64), sizes - 1))

    def newest(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        codes = self.pick(publisher_index, time_ms, uniform)
        if not self._coming:
            return codes
        for index in np.unique(publisher_index):
            rows = np.flatnonzero(publisher_index == index)
            groups = self._of_publisher[index][self._out(index, time_ms[rows])]
            new = self._groups["out_ms"][groups] > 0
            codes[rows[new]] = self._members(groups[new], 0)
        return codes

    def at_start(self) -> Codes:
        """The most popular items, with the very most popular last."""
        groups = np.flatnonzero(self._groups["out_ms"] == 0)
        groups = groups[np.argsort(-self._groups["level"][groups], kind="stable")]
        ends = np.minimum(np.cumsum(self._groups["size"][groups]), self._priming_items)
        sizes = np.diff(ends, prepend=0)
        places = np.arange(ends[-1]) - np.repeat(ends - sizes, sizes)
        return self._members(np.repeat(groups, sizes), places)[::-1]

    def size(self, until_ms: int) -> int:
        return len(self._keys)

    def ids(self, codes: Codes) -> NDArray[Any]:
        return self._texts.take(codes) if self._texts else self._keys[codes]

    def locate(self, keys: Codes, time_ms: Codes) -> Codes:
        if not len(self._keys):
            return np.full(len(keys), -1)
        order = np.argsort(keys)  # with it, the search takes half as long
        codes = np.empty(len(keys), np.int64)
        codes[order] = np.searchsorted(self._keys, keys[order]).clip(max=len(self._keys) - 1)
        return np.where(self._keys[codes] == keys, codes, -1)

    def created_ms(self, codes: Codes) -> Codes:
        created_ms = np.full(codes.shape, self._start_ms)
        if self._coming:
            changes = self._changes[codes]
            created_ms[changes] += np.array([self._coming.get(code, 0) for code in codes[changes].tolist()], np.int64)
        return created_ms

    def publisher_indexes(self, codes: Codes) -> Codes:
        return np.asarray(self._publisher_indexes[codes], np.int64)

    def traits(self, codes: Codes, time_ms: Codes) -> Traits:
        if len(self._keys):
            publisher_indexes = self.publisher_indexes(codes)
            levels = self._levels[codes]
        else:  # callers ask about the code 0 for an item that they do not know, even where there is no item at all
            publisher_indexes = np.full(len(codes), -1)
            levels = np.zeros(len(codes), np.int64)
        return Traits(
            publisher_index=publisher_indexes,
            freshness=np.full(len(codes), 0.5),
            quality=self._quality[levels],
            category=(scatter(codes, self._seed) * CATEGORIES).astype(np.int64),
            local=np.zeros(len(codes), bool),
            withdrawn=self.withdrawn(codes, time_ms),
        )

    def withdrawn(self, codes: Codes, time_ms: Codes) -> Mask:
        withdrawn = np.zeros(codes.shape, bool)
        if turns := self._listing.withdrawn_ms:
            changes = self._changes[codes]
            time_ms = np.broadcast_to(self._start_ms + (time_ms - self._start_ms) % self._span_ms, codes.shape)
            asked = zip(codes[changes].tolist(), time_ms[changes].tolist(), strict=True)
            withdrawn[changes] = [sum(turn < time for turn in turns.get(code, ())) % 2 == 1 for code, time in asked]
        return withdrawn

    def entries(self, until_ms: int) -> Iterator[Entries]:
        for batch in read_batches(self._spool, self._listing.entries):
            turns = {}
            if withdrawn := self._listing.withdrawn_ms:
                codes = np.searchsorted(self._keys, np.array(batch["key"]))
                turns = {row: withdrawn[codes[row]] for row in np.flatnonzero(np.isin(codes, list(withdrawn))).tolist()}
            yield Entries(batch["item"], np.array(batch["publisher_index"]), batch["added_ms"], turns)
