"""The items that exist: news articles that appear and age, or a fixed list from the user or from a log."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from recstress.ids import Id, pack_ids
from recstress.plan.rows import Codes, Floats, Mask, choose, scatter
from recstress.scenario.world import World

CATEGORIES = 8
BACKLOG = 96  # articles of each publisher that exist when the clock starts
_FIRST_ID = 100_000_000
_TABLE = 4093


class Traits(NamedTuple):
    site: Codes
    freshness: Floats
    quality: Floats  # 1 on average
    category: Codes
    local: Mask
    withdrawn: Mask


class Article(NamedTuple):
    """What an item update says beyond the ids."""

    created_ms: int
    local: bool
    withdrawn: bool


class Entries(NamedTuple):
    """All items that exist during a run, a column for each fact."""

    items: NDArray[Any]
    sites: Codes  # -1 for an item that several publishers carry
    added_ms: Codes | None  # when each came out, or else first occurs in a file; None if nothing tells
    withdrawn_ms: dict[int, list[int]]  # by code, the times at which it was withdrawn, restored, withdrawn...


class Catalogue(Protocol):
    """Items go by a code of 0 or more, and publishers by a site number. Times are those of the world."""

    publishers: list[Id]
    shares: Floats

    def pick(self, site: Codes, time_ms: Codes, uniform: Floats) -> Codes: ...
    def newest(self, site: Codes, time_ms: Codes, uniform: Floats) -> Codes: ...
    def at_start(self) -> Codes: ...
    def ids(self, codes: Codes) -> NDArray[Any]: ...
    def locate(self, ids: Sequence[Id], time_ms: Codes) -> Codes: ...
    def traits(self, codes: Codes, time_ms: Codes) -> Traits: ...
    def created_ms(self, codes: Codes) -> Codes: ...
    def entries(self, until_ms: int) -> Entries: ...


class News:
    """Each publisher brings out articles at even intervals. An article's traits follow from its code and the seed."""

    def __init__(self, world: World, seed: int, start_ms: int, withdrawals: bool) -> None:
        self.publishers = [publisher.id for publisher in world.publishers]
        self.shares = np.array([publisher.share for publisher in world.publishers])
        self._sites = len(self.publishers)
        self._start_ms = start_ms
        self._gap_ms = 86_400_000 / world.articles_per_day
        self._half_life_ms = world.half_life * 1000
        random = np.random.default_rng([seed, 1])
        # Evenly spread, not drawn: a short run sees few articles, and its CTR should not hinge on one lucky draw.
        ranks, places = (np.arange(_TABLE) * np.array([[0.5 + 1.25**0.5], [2**0.5]]) + random.random((2, 1))) % 1
        self._quality = np.exp([NormalDist(-0.125, 0.5).inv_cdf(0.02 + 0.96 * rank) for rank in ranks])
        self._category = random.integers(CATEGORIES, size=_TABLE)
        self._local = places < 0.25
        # Only the backlog has withdrawn articles, and only if the target is told: it could not know otherwise.
        self._withdrawn = (random.random(_TABLE) < 0.03) & withdrawals

    def _born(self, time_ms: Codes) -> Codes:
        return BACKLOG + ((time_ms - self._start_ms) / self._gap_ms).astype(np.int64)

    def _aged(self, site: Codes, time_ms: Codes, uniform: Floats, half_life_in_articles: float) -> Codes:
        born = self._born(time_ms)
        back = (-np.log1p(-uniform) * half_life_in_articles / math.log(2)).astype(np.int64) % born
        return np.asarray((born - 1 - back) * self._sites + site)

    def pick(self, site: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        return self._aged(site, time_ms, uniform, self._half_life_ms / self._gap_ms)

    def newest(self, site: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        return self._aged(site, time_ms, uniform, 1)

    def at_start(self) -> Codes:
        return np.arange(BACKLOG * self._sites)

    def ids(self, codes: Codes) -> NDArray[Any]:
        return codes + _FIRST_ID

    def locate(self, ids: Sequence[Id], time_ms: Codes) -> Codes:
        packed = pack_ids(ids)
        numbers = (
            np.frombuffer(packed, np.int64) if isinstance(packed, bytes) else [i if type(i) is int else 0 for i in ids]
        )
        codes = np.asarray(numbers, np.int64) - _FIRST_ID
        return np.where((codes >= 0) & (codes < self._born(time_ms) * self._sites), codes, -1)

    def created_ms(self, codes: Codes) -> Codes:
        return self._start_ms + ((codes // self._sites + 1 - BACKLOG) * self._gap_ms).astype(np.int64)

    def traits(self, codes: Codes, time_ms: Codes) -> Traits:
        row = codes % _TABLE
        freshness = np.exp2(np.minimum(self.created_ms(codes) - time_ms, 0) / self._half_life_ms)
        withdrawn = self._withdrawn[row] & (codes < BACKLOG * self._sites)
        return Traits(
            codes % self._sites, freshness, self._quality[row], self._category[row], self._local[row], withdrawn
        )

    def entries(self, until_ms: int) -> Entries:
        codes = np.arange(self._born(np.array([until_ms]))[0] * self._sites)
        withdrawn = np.flatnonzero(self.traits(self.at_start(), np.array([until_ms])).withdrawn)
        turns = {code: [self._start_ms - 1] for code in withdrawn.tolist()}
        return Entries(self.ids(codes), codes % self._sites, self.created_ms(codes), turns)


class Listing(msgspec.Struct):
    """A fixed catalogue, in a form that travels to the workers."""

    publishers: list[Id] = []
    items: list[Id] = []
    sites: list[int] = []  # -1 for an item that several publishers carry
    views: list[int] = []
    first_ms: list[int] = []  # when each first occurs; empty if the file has no times
    withdrawn_ms: dict[int, list[int]] = {}  # for some codes, the times at which the flag turned on, off, on...


class Fixed:
    """Items that neither appear nor age. They are as popular as the file says, or else at random."""

    def __init__(self, listing: Listing, world: World, seed: int, start_ms: int, span_ms: int = 2**62) -> None:
        """A log that repeats withdraws its items again every `span_ms`."""
        self.publishers = listing.publishers
        self._start_ms, self._span_ms = start_ms, span_ms
        self._first_ms = np.array(listing.first_ms, np.int64) if listing.first_ms else None
        self._ids = np.array(listing.items, dtype=object)
        self._codes = {item: code for code, item in enumerate(listing.items)}
        self._site = np.array(listing.sites, dtype=np.int64)
        self._withdrawn_ms = listing.withdrawn_ms
        codes = np.arange(len(self._ids))
        views = np.array(listing.views, dtype=float)
        if views.max(initial=0) <= 1:
            views = np.random.default_rng([seed, 1]).lognormal(0, 1, len(codes))
        self._quality = np.sqrt(views) / np.sqrt(views).mean() if len(codes) else views
        self._category = (scatter(codes, seed) * CATEGORIES).astype(np.int64)
        self._members = [codes[(self._site == site) | (self._site < 0)] for site in range(len(self.publishers))]
        self._cumulative = [np.cumsum(views[members]) for members in self._members]
        given = {publisher.id: publisher.share for publisher in world.publishers}
        counted = [views[members].sum() for members in self._members]
        self.shares = np.array(
            [given[name] for name in self.publishers] if given.keys() == set(self.publishers) else counted
        )

    def pick(self, site: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        codes = np.zeros(len(site), np.int64)
        for index in np.unique(site):
            codes[site == index] = self._members[index][choose(self._cumulative[index], uniform[site == index])]
        return codes

    newest = pick

    def at_start(self) -> Codes:
        return np.arange(len(self._ids))

    def ids(self, codes: Codes) -> NDArray[Any]:
        return self._ids[codes]

    def locate(self, ids: Sequence[Id], time_ms: Codes) -> Codes:
        return np.array([self._codes.get(item, -1) for item in ids], dtype=np.int64)

    def created_ms(self, codes: Codes) -> Codes:
        return np.full(len(codes), self._start_ms)

    def traits(self, codes: Codes, time_ms: Codes) -> Traits:
        withdrawn = np.zeros(len(codes), bool)
        if self._withdrawn_ms:
            time_ms = self._start_ms + (time_ms - self._start_ms) % self._span_ms
            for index, (code, time) in enumerate(zip(codes.tolist(), time_ms.tolist(), strict=True)):
                withdrawn[index] = sum(turn < time for turn in self._withdrawn_ms.get(code, ())) % 2
        nowhere = np.zeros(len(codes), bool)
        return Traits(
            self._site[codes], np.full(len(codes), 0.5), self._quality[codes], self._category[codes], nowhere, withdrawn
        )

    def entries(self, until_ms: int) -> Entries:
        return Entries(self._ids, self._site, self._first_ms, self._withdrawn_ms)
