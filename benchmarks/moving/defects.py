"""The ways in which a healthy recommender degrades silently. Each harms about a quarter of the lists under load."""

import math
import random
from collections import deque

import numpy as np

from benchmarks.moving.healthy import POPULAR, Learns, Reply, Trouble
from benchmarks.moving.shop import CATEGORIES, CATEGORY, LIMIT, number_of

SHARE = 0.25
RATE = 200  # requests a second, in the bench's load
_BUSY = 80  # requests in the last second
_OF_CATEGORY = [np.flatnonzero(each == CATEGORY)[:LIMIT].tolist() for each in range(CATEGORIES)]


class Sound:
    """no defect"""

    whole = True  # it replaces whole lists, so the reported interval should hold its count
    load_began = math.inf  # the virtual clock tells it

    def __init__(self, recommender: Learns, seed: int) -> None:
        self.recommender, self.dice = recommender, random.Random(-seed)
        self._asked: deque[float] = deque()

    def recommend(self, now: float, user: str) -> Reply:
        self._asked.append(now)
        while self._asked[0] < now - 1:
            self._asked.popleft()
        self.recommender.busy = len(self._asked) > _BUSY
        return self.answer(now, user, self.recommender.busy and self.dice.random() < SHARE)

    def own(self, now: float, user: str) -> Reply:
        return self.recommender.recommend(now, user, Trouble())

    def answer(self, now: float, user: str, unlucky: bool) -> Reply:
        return self.harmed(now, user) if unlucky else self.own(now, user)

    def harmed(self, now: float, user: str) -> Reply:
        return self.own(now, user)


class PopularFallback(Sound):
    """a popular fallback"""

    def harmed(self, now: float, user: str) -> Reply:
        return Reply(POPULAR, True)


class ShuffledFallback(Sound):
    """a fallback drawn from the 20 most popular items"""

    def harmed(self, now: float, user: str) -> Reply:
        return Reply(self.dice.sample(range(20), LIMIT), True)


class CategoryFallback(Sound):
    """a fallback by category"""

    def harmed(self, now: float, user: str) -> Reply:
        return Reply(_OF_CATEGORY[number_of(user) % CATEGORIES], True)


class MixUp(Sound):
    """the list of the user before"""

    _last: tuple[str, list[int]] = ("", [])

    def answer(self, now: float, user: str, unlucky: bool) -> Reply:
        other, items = self._last
        reply = self.own(now, user)
        self._last = user, reply.items
        return Reply(items, True) if unlucky and other != user else reply


class Inside(Sound):
    """The harm is done while a list is computed, so a cache keeps it."""

    whole = False
    trouble = Trouble()

    def harmed(self, now: float, user: str) -> Reply:
        return self.recommender.recommend(now, user, self.trouble)


class LostShard(Inside):
    """one shard of three is lost"""

    trouble = Trouble(lost_shard=True)


class SkippedRanker(Inside):
    """the ranker is skipped"""

    trouble = Trouble(no_ranker=True)


class CutLists(Inside):
    """lists are cut in half"""

    trouble = Trouble(cut=True)


class LaggingFeatures(Inside):
    """features lag 3 s behind the views"""

    trouble = Trouble(lag=3)


class Quota(Sound):
    """a quota on the model, beyond which it falls back"""

    _tokens, _filled = 10.0, 0.0

    def answer(self, now: float, user: str, unlucky: bool) -> Reply:
        self._tokens, self._filled = min(self._tokens + (now - self._filled) * RATE * (1 - SHARE), 10), now
        if self._tokens < 1:
            return Reply(POPULAR, True)
        self._tokens -= 1
        return self.own(now, user)


class PoisonedCache(Sound):
    """a fallback that stays in a cache"""

    def __init__(self, recommender: Learns, seed: int) -> None:
        super().__init__(recommender, seed)
        self._poisoned: dict[str, bool] = {}

    def answer(self, now: float, user: str, unlucky: bool) -> Reply:
        return Reply(POPULAR, True) if self._poisoned.setdefault(user, unlucky) else self.own(now, user)


class StuckBreaker(Sound):
    """a breaker that opens late in the load, and never closes"""

    _under_load = 0

    def answer(self, now: float, user: str, unlucky: bool) -> Reply:
        self._under_load += self.recommender.busy
        return Reply(POPULAR, True) if self._under_load > 7.1 * RATE else self.own(now, user)


DEFECTS: dict[str, type[Sound]] = {
    "popular": PopularFallback,
    "shuffled": ShuffledFallback,
    "category": CategoryFallback,
    "mix-up": MixUp,
    "lost-shard": LostShard,
    "no-ranker": SkippedRanker,
    "cut": CutLists,
    "lag": LaggingFeatures,
    "quota": Quota,
    "poisoned": PoisonedCache,
    "stuck": StuckBreaker,
}
