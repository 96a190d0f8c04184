"""The items that exist, and the simulated ones: news articles that appear and age."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recstress.ids import Id
from recstress.plan.rows import Codes, Floats, Mask, remainder
from recstress.scenario.world import World

CATEGORIES = 8
BACKLOG = 96  # articles of each publisher that exist when the clock starts
_FIRST_ID = 100_000_000
_TABLE = 4093  # different sets of traits; a prime, so that every publisher gets each of them


class Traits(NamedTuple):
    publisher_index: Codes
    freshness: Floats
    quality: Floats  # 1 on average
    category: Codes
    local: Mask
    withdrawn: Mask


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
    def locate(self, keys: Codes, time_ms: Codes) -> Codes: ...
    def traits(self, codes: Codes, time_ms: Codes) -> Traits: ...
    def publisher_indexes(self, codes: Codes) -> Codes: ...
    def withdrawn(self, codes: Codes, time_ms: Codes) -> Mask: ...
    def created_ms(self, codes: Codes) -> Codes: ...
    def entries(self, until_ms: int) -> Iterator[Entries]: ...


class News:
    """Each publisher brings out articles at even intervals. An article's traits follow from its code and the seed.

    The codes go round the publishers: first the oldest article of each, then the second of each, and so on.
    """

    def __init__(self, world: World, seed: int, start_ms: int, withdrawals: bool) -> None:
        self.publishers = [publisher.id for publisher in world.publishers]
        self.shares = np.array([publisher.share for publisher in world.publishers])
        self._publisher_count = len(self.publishers)
        self._start_ms = start_ms
        flows = [each.articles_per_day or world.articles_per_day for each in world.publishers]
        self._gap_ms: Floats = 86_400_000 / np.array(flows)
        self._half_life_ms = world.half_life * 1000
        random = np.random.default_rng([seed, 1])
        # Evenly spread, not drawn: a short run sees few articles, and its CTR should not hinge on one lucky draw.
        golden_ratio = 0.5 + 1.25**0.5
        ranks = (np.arange(_TABLE) * golden_ratio + random.random()) % 1
        places = (np.arange(_TABLE) * 2**0.5 + random.random()) % 1
        self._quality = np.exp([NormalDist(-0.125, 0.5).inv_cdf(0.02 + 0.96 * rank) for rank in ranks])
        self._category = random.integers(CATEGORIES, size=_TABLE)
        self._local = places < 0.25
        # Only the backlog has withdrawn articles, and only if the target is told: it could not know otherwise.
        self._withdrawn = (random.random(_TABLE) < 0.03) & withdrawals

    def _born(self, publisher_index: Codes, time_ms: Codes) -> Codes:
        """How many articles the publisher has brought out by then."""
        return BACKLOG + ((time_ms - self._start_ms) / self._gap_ms[publisher_index]).astype(np.int64)

    def _born_at_each(self, time_ms: int) -> Codes:
        return self._born(np.arange(self._publisher_count), np.array([time_ms]))

    def _aged(
        self, publisher_index: Codes, time_ms: Codes, uniform: Floats, half_life_in_articles: Floats | float
    ) -> Codes:
        born = self._born(publisher_index, time_ms)
        back = (-np.log1p(-uniform) * half_life_in_articles / math.log(2)).astype(np.int64) % born
        return np.asarray((born - 1 - back) * self._publisher_count + publisher_index)

    def pick(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        return self._aged(publisher_index, time_ms, uniform, self._half_life_ms / self._gap_ms[publisher_index])

    def newest(self, publisher_index: Codes, time_ms: Codes, uniform: Floats) -> Codes:
        return self._aged(publisher_index, time_ms, uniform, 1)

    def at_start(self) -> Codes:
        return np.arange(BACKLOG * self._publisher_count)

    def size(self, until_ms: int) -> int:
        """All codes until then are below this."""
        return int(self._born_at_each(until_ms).max()) * self._publisher_count

    def ids(self, codes: Codes) -> NDArray[Any]:
        return codes + _FIRST_ID

    def locate(self, keys: Codes, time_ms: Codes) -> Codes:
        codes = keys - _FIRST_ID
        serial = codes // self._publisher_count
        publisher_index = codes % self._publisher_count
        exists = (codes >= 0) & (serial < self._born(publisher_index, time_ms))
        return np.where(exists, codes, -1)

    def created_ms(self, codes: Codes) -> Codes:
        serial = codes // self._publisher_count
        publisher_index = self.publisher_indexes(codes)
        return np.asarray(self._start_ms + ((serial + 1 - BACKLOG) * self._gap_ms[publisher_index]).astype(np.int64))

    def publisher_indexes(self, codes: Codes) -> Codes:
        return remainder(codes, self._publisher_count)

    def withdrawn(self, codes: Codes, time_ms: Codes) -> Mask:
        return self._withdrawn[remainder(codes, _TABLE)] & (codes < BACKLOG * self._publisher_count)

    def traits(self, codes: Codes, time_ms: Codes) -> Traits:
        row = remainder(codes, _TABLE)
        return Traits(
            publisher_index=self.publisher_indexes(codes),
            freshness=np.exp2(np.minimum(self.created_ms(codes) - time_ms, 0) / self._half_life_ms),
            quality=self._quality[row],
            category=self._category[row],
            local=self._local[row],
            withdrawn=self.withdrawn(codes, time_ms),
        )

    def entries(self, until_ms: int) -> Iterator[Entries]:
        born = self._born_at_each(until_ms)
        codes = np.flatnonzero(np.arange(born.max())[:, None] < born)
        withdrawn = np.flatnonzero(self.traits(self.at_start(), np.array([until_ms])).withdrawn)
        turns = {code: [self._start_ms - 1] for code in withdrawn.tolist()}
        yield Entries(self.ids(codes), codes % self._publisher_count, self.created_ms(codes), turns)
