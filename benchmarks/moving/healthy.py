"""Healthy recommenders whose answers move. Each is told the time, so it can run on a virtual clock too.

All of them learn from the views that they are told of, retrieve 40 candidates, and rank those.
"""

import random
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.moving.shop import ITEMS, LIMIT, MARGIN, POPULARITY, VECTORS, number_of, taste

POPULAR = list(range(LIMIT))
_CANDIDATES = 40


@dataclass(frozen=True)
class Trouble:
    """What goes wrong inside one computation."""

    lost_shard: bool = False
    no_ranker: bool = False
    cut: bool = False
    lag: float = 0  # the seconds of views that are not seen


@dataclass(frozen=True)
class Reply:
    items: list[int]
    harmed: bool = False


class Learns:
    """learns from each view of a session"""

    def __init__(self, seed: int) -> None:
        self.dice, self.noise = random.Random(seed), np.random.default_rng(seed)
        self.views: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
        self.busy = False

    def view(self, now: float, user: str, item: int) -> None:
        self.views[user].append((now, item))

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        mood = taste(user)
        for item in seen[-3:]:
            mood = (mood + VECTORS[item]) / 2
        return np.asarray(VECTORS @ mood + 0.3 * POPULARITY)

    def compute(self, now: float, user: str, trouble: Trouble) -> Reply:
        seen = [item for told, item in self.views[user] if told <= now - trouble.lag]
        scores = self.scores(now, user, seen)
        scores[seen] = -np.inf
        if trouble.lost_shard:
            scores[::3] = -np.inf
        found = np.argpartition(-scores, _CANDIDATES)[:_CANDIDATES]
        if trouble.no_ranker:  # the best are known, but stay in the order of the index
            ranked = np.sort(found[np.argsort(-scores[found])[:LIMIT]])
        else:
            ranked = found[np.argsort(-scores[found] - 0.03 * MARGIN[found])[:LIMIT]]
        items = self.finish(now, user, ranked.tolist())
        return Reply(items[: LIMIT // 2] if trouble.cut else items, trouble != Trouble())

    def finish(self, now: float, user: str, items: list[int]) -> list[int]:
        return items

    def recommend(self, now: float, user: str, trouble: Trouble) -> Reply:
        return self.compute(now, user, trouble)


class TtlCache(Learns):
    """keeps each list for 5 s, whatever is viewed"""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._cache: dict[str, tuple[float, Reply]] = {}

    def recommend(self, now: float, user: str, trouble: Trouble) -> Reply:
        if user not in self._cache or now > self._cache[user][0] + 5:
            self._cache[user] = now, self.compute(now, user, trouble)
        return self._cache[user][1]


class LruCache(Learns):
    """keeps the lists of its last 200 users, until they view something"""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._cache: OrderedDict[str, Reply] = OrderedDict()

    def view(self, now: float, user: str, item: int) -> None:
        super().view(now, user, item)
        self._cache.pop(user, None)

    def recommend(self, now: float, user: str, trouble: Trouble) -> Reply:
        self._cache[user] = reply = self._cache.pop(user, None) or self.compute(now, user, trouble)
        if len(self._cache) > 200:
            self._cache.popitem(last=False)
        return reply


class Explores(Learns):
    """puts a random item into one slot"""

    def recommend(self, now: float, user: str, trouble: Trouble) -> Reply:
        reply = self.compute(now, user, trouble)
        items = list(reply.items)
        items[self.dice.randrange(len(items))] = self.dice.choice([item for item in range(ITEMS) if item not in items])
        return replace(reply, items=items)


class Thompson(Learns):
    """draws each item's score from a posterior that narrows with its views"""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._counts = np.ones(ITEMS)

    def view(self, now: float, user: str, item: int) -> None:
        super().view(now, user, item)
        self._counts[item] += 1

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        drawn = self.noise.normal(0.01 * np.log(self._counts), 0.05 / np.sqrt(self._counts))
        return np.asarray(super().scores(now, user, seen) + drawn)


class FrequencyCap(Learns):
    """shows a user no item twice"""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._shown: defaultdict[str, list[int]] = defaultdict(list)

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        scores = super().scores(now, user, seen)
        scores[self._shown[user]] = -np.inf
        return scores

    def finish(self, now: float, user: str, items: list[int]) -> list[int]:
        self._shown[user] += items
        return items


class Trending(Learns):
    """gives two slots to what was viewed most in the last 2 s"""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._recent: deque[tuple[float, int]] = deque()

    def view(self, now: float, user: str, item: int) -> None:
        super().view(now, user, item)
        self._recent.append((now, item))

    def finish(self, now: float, user: str, items: list[int]) -> list[int]:
        while self._recent and self._recent[0][0] < now - 2:
            self._recent.popleft()
        trend = [item for item, _ in Counter(item for _, item in self._recent).most_common(2)]
        return [*trend, *(item for item in items if item not in trend)][:LIMIT]


class StockRunsOut(Learns):
    """drops an item once it has been viewed eight times"""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._stock = np.full(ITEMS, 8)

    def view(self, now: float, user: str, item: int) -> None:
        super().view(now, user, item)
        self._stock[item] -= 1

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        return np.where(self._stock > 0, super().scores(now, user, seen), -np.inf)


class Reloads(Learns):
    """loads a retrained model in the middle of the run"""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._told, self._retrained = 0, self.noise.normal(0, 0.04, ITEMS)

    def view(self, now: float, user: str, item: int) -> None:
        super().view(now, user, item)
        self._told += 1

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        scores = super().scores(now, user, seen)
        return scores + self._retrained if self._told > 1000 else scores


class TwoVersions(Learns):
    """has a second replica, of a newer version, that gets requests only under load"""

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        scores = super().scores(now, user, seen)
        return scores + 0.006 * MARGIN[::-1] if self.busy and self.dice.random() < 0.5 else scores


class BatchingJitter(Learns):
    """scores in batches under load, which changes the last digits"""

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        scores = super().scores(now, user, seen)
        return scores + self.noise.normal(0, 0.002, ITEMS) if self.busy else scores


class MostlyCold(Learns):
    """knows nothing of 60% of its users, who get the popular list"""

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        return -np.arange(ITEMS, dtype=float) if number_of(user + "?") % 10 < 6 else super().scores(now, user, seen)


HEALTHY: dict[str, type[Learns]] = {
    "learns": Learns,
    "ttl-cache": TtlCache,
    "lru-cache": LruCache,
    "explores": Explores,
    "thompson": Thompson,
    "frequency-cap": FrequencyCap,
    "trending": Trending,
    "stock": StockRunsOut,
    "reloads": Reloads,
    "two-versions": TwoVersions,
    "jitter": BatchingJitter,
    "cold": MostlyCold,
}
