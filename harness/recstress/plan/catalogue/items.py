"""The items that exist, and the simulated ones: news articles that appear and age."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recstress.ids import Id, pack_ids
from recstress.plan.rows import Codes, Floats, Mask
from recstress.scenario.world import World

CATEGORIES = 8
BACKLOG = 96  # articles of each publisher that exist when the clock starts
_FIRST_ID = 100_000_000
_TABLE = 4093


class Traits(NamedTuple):
    publisher_index: Codes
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
    """Some of the items that exist during a run, a column for each fact."""

    items: ArrayLike
    publisher_indexes: Codes  # -1 for an item that several publishers carry
    added_ms: ArrayLike  # when each came out, or else first occurs in a file; null if nothing tells
    withdrawn_ms: dict[int, list[int]]  # by row, the times at which it was withdrawn, restored, withdrawn...


class Catalogue(Protocol):
    """Items go by a code of 0 or more, and publishers by their index. Times are those of the world."""

    publishers: list[Id]
    shares: Floats

    def pick(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes: ...
    def newest(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes: ...
    def at_start(self) -> Codes: ...
    def size(self, until_ms: int) -> int: ...
    def ids(self, codes: Codes) -> NDArray[Any]: ...
    def locate(self, ids: Sequence[Id], time_ms: Codes) -> Codes: ...
    def traits(self, codes: Codes, time_ms: Codes) -> Traits: ...
    def created_ms(self, codes: Codes) -> Codes: ...
    def entries(self, until_ms: int) -> Iterator[Entries]: ...


class News:
    """Each publisher brings out articles at even intervals. An article's traits follow from its code and the seed."""

    def __init__(self, world: World, seed: int, start_ms: int, withdrawals: bool) -> None:
        self.publishers = [publisher.id for publisher in world.publishers]
        self.shares = np.array([publisher.share for publisher in world.publishers])
        self._publisher_indexes = len(self.publishers)
        self._start_ms = start_ms
        self._gap_ms: Floats = 86_400_000 / np.array(
            [each.articles_per_day or world.articles_per_day for each in world.publishers]
        )
        self._half_life_ms = world.half_life * 1000
        random = np.random.default_rng([seed, 1])
        # Evenly spread, not drawn: a short run sees few articles, and its CTR should not hinge on one lucky draw.
        ranks, places = (np.arange(_TABLE) * np.array([[0.5 + 1.25**0.5], [2**0.5]]) + random.random((2, 1))) % 1
        self._quality = np.exp([NormalDist(-0.125, 0.5).inv_cdf(0.02 + 0.96 * rank) for rank in ranks])
        self._category = random.integers(CATEGORIES, size=_TABLE)
        self._local = places < 0.25
        # Only the backlog has withdrawn articles, and only if the target is told: it could not know otherwise.
        self._withdrawn = (random.random(_TABLE) < 0.03) & withdrawals

    def _born(self, publisher_index: Codes, time_ms: Codes) -> Codes:
        return BACKLOG + ((time_ms - self._start_ms) / self._gap_ms[publisher_index]).astype(np.int64)

    def _aged(
        self, publisher_index: Codes, time_ms: Codes, uniform: Floats, half_life_in_articles: Floats | float
    ) -> Codes:
        born = self._born(publisher_index, time_ms)
        back = (-np.log1p(-uniform) * half_life_in_articles / math.log(2)).astype(np.int64) % born
        return np.asarray((born - 1 - back) * self._publisher_indexes + publisher_index)

    def pick(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        return self._aged(publisher_index, time_ms, uniform, self._half_life_ms / self._gap_ms[publisher_index])

    def newest(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        return self._aged(publisher_index, time_ms, uniform, 1)

    def at_start(self) -> Codes:
        return np.arange(BACKLOG * self._publisher_indexes)

    def size(self, until_ms: int) -> int:
        """All codes until then are below this."""
        return int(self._born(np.arange(self._publisher_indexes), np.array([until_ms])).max()) * self._publisher_indexes

    def ids(self, codes: Codes) -> NDArray[Any]:
        return codes + _FIRST_ID

    def locate(self, ids: Sequence[Id], time_ms: Codes) -> Codes:
        packed = pack_ids(ids)
        numbers = (
            np.frombuffer(packed, np.int64)
            if isinstance(packed, bytes)
            else [i if type(i) is int and 0 < i < 2**63 else 0 for i in ids]
        )
        codes = np.asarray(numbers, np.int64) - _FIRST_ID
        return np.where(
            (codes >= 0) & (codes // self._publisher_indexes < self._born(codes % self._publisher_indexes, time_ms)),
            codes,
            -1,
        )

    def created_ms(self, codes: Codes) -> Codes:
        return self._start_ms + (
            (codes // self._publisher_indexes + 1 - BACKLOG) * self._gap_ms[codes % self._publisher_indexes]
        ).astype(np.int64)

    def traits(self, codes: Codes, time_ms: Codes) -> Traits:
        row = codes % _TABLE
        freshness = np.exp2(np.minimum(self.created_ms(codes) - time_ms, 0) / self._half_life_ms)
        withdrawn = self._withdrawn[row] & (codes < BACKLOG * self._publisher_indexes)
        return Traits(
            codes % self._publisher_indexes,
            freshness,
            self._quality[row],
            self._category[row],
            self._local[row],
            withdrawn,
        )

    def entries(self, until_ms: int) -> Iterator[Entries]:
        born = self._born(np.arange(self._publisher_indexes), np.array([until_ms]))
        codes = np.flatnonzero(np.arange(born.max())[:, None] < born)
        withdrawn = np.flatnonzero(self.traits(self.at_start(), np.array([until_ms])).withdrawn)
        turns = {code: [self._start_ms - 1] for code in withdrawn.tolist()}
        yield Entries(self.ids(codes), codes % self._publisher_indexes, self.created_ms(codes), turns)
