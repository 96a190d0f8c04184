"""Healthy recommenders and silent defects that the load tester was not tuned on."""

import math

import numpy as np

from benchmarks.moving.defects import RATE, SHARE, Sound
from benchmarks.moving.healthy import POPULAR, Learns, Reply, Trouble
from benchmarks.moving.shop import ITEMS, LIMIT, POPULARITY, VECTORS, number_of, taste


class LastItem(Learns):
    """recommends what is like the last viewed item, whoever asks"""

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        if not seen:
            return np.array(POPULARITY)
        return np.asarray(VECTORS @ VECTORS[seen[-1]] + 0.3 * POPULARITY)


class Segments(Learns):
    """has one list for each of 20 segments of users, less what the user has viewed"""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._centres = np.array([taste(f"segment-{number}") for number in range(20)])

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        segment = np.argmax(self._centres @ taste(user))
        return np.asarray(VECTORS @ self._centres[segment] + 0.3 * POPULARITY)


class LearnsLater(Learns):
    """learns from each view 0.5 s later, whatever the load"""

    def view(self, now: float, user: str, item: int) -> None:
        super().view(now + 0.5, user, item)


class RollingBatch(Learns):
    """refreshes each user's list every 8 s, in a rolling batch"""

    _PERIOD = 8

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._lists: dict[str, tuple[float, Reply]] = {}

    def recommend(self, now: float, user: str, trouble: Trouble) -> Reply:
        offset = self._PERIOD * (number_of(user + "batch") % 1000) / 1000
        refreshed = offset + self._PERIOD * math.floor((now - offset) / self._PERIOD)
        if user not in self._lists or self._lists[user][0] < refreshed:
            # Nothing runs between requests, so the list is computed now, from what the batch knew then.
            self._lists[user] = refreshed, self.compute(refreshed, user, trouble)
        return self._lists[user][1]


class ColdTrending(Learns):
    """gives 40% of its users a live trending list, until they have viewed three items"""

    _HALF_LIFE = 5

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._counts, self._counted = np.zeros(ITEMS), -math.inf

    def _counts_at(self, now: float) -> np.ndarray:
        return np.asarray(self._counts * 0.5 ** ((now - self._counted) / self._HALF_LIFE))

    def view(self, now: float, user: str, item: int) -> None:
        super().view(now, user, item)
        self._counts, self._counted = self._counts_at(now), now
        self._counts[item] += 1

    def scores(self, now: float, user: str, seen: list[int]) -> np.ndarray:
        is_new = number_of(user + "new") % 10 < 4
        if is_new and len(seen) < 3:
            return np.asarray(np.log1p(self._counts_at(now)) + POPULARITY)
        return super().scores(now, user, seen)


class SessionsExpire(Learns):
    """forgets a session after 6 s without a view"""

    def _expire(self, now: float, user: str) -> None:
        views = self.views[user]
        if views and now > views[-1][0] + 6:
            views.clear()

    def view(self, now: float, user: str, item: int) -> None:
        self._expire(now, user)
        super().view(now, user, item)

    def compute(self, now: float, user: str, trouble: Trouble) -> Reply:
        self._expire(now, user)
        return super().compute(now, user, trouble)


class Shuffles(Learns):
    """keeps its best two items on top, and shuffles the rest for each request"""

    def finish(self, now: float, user: str, items: list[int]) -> list[int]:
        best, rest = items[:2], items[2:]
        self.dice.shuffle(rest)
        return best + rest


class LengthVaries(Learns):
    """shows only the items that match well, so a list has three to eight"""

    def compute(self, now: float, user: str, trouble: Trouble) -> Reply:
        seen = [item for told, item in self.views[user] if told <= now - trouble.lag]
        matches = int(np.sum(np.delete(self.scores(now, user, seen), seen) > 0.36))
        length = min(max(matches, 3), LIMIT)
        if trouble.cut:
            length //= 2
        reply = super().compute(now, user, trouble)
        return Reply(reply.items[:length], reply.harmed)


def _instead_of(reply: Reply, items: list[int]) -> Reply:
    """A list that comes out the same as the user's own is not counted as harmed."""
    return Reply(items, harmed=items != reply.items)


class OlderModel(Sound):
    """an older and worse model, for 0.5 s in every 2 s"""

    _PERIOD = 2 * RATE  # in requests

    def __init__(self, recommender: Learns, seed: int) -> None:
        super().__init__(recommender, seed)
        noise = np.random.default_rng(self.dice.getrandbits(32))
        self._vectors = VECTORS + noise.normal(0, 0.25, VECTORS.shape)
        self._under_load = 0

    def answer(self, now: float, user: str, unlucky: bool) -> Reply:
        if not self.recommender.busy:
            return self.own(now, user)
        self._under_load += 1
        phase = self._under_load % self._PERIOD / self._PERIOD
        return super().answer(now, user, 0.5 <= phase < 0.5 + SHARE)

    def harmed(self, now: float, user: str) -> Reply:
        scores = self._vectors @ taste(user) + 0.6 * POPULARITY
        scores[[item for _, item in self.recommender.views[user]]] = -np.inf
        return Reply(np.argsort(-scores)[:LIMIT].tolist(), True)


class KeyCollision(Sound):
    """a fallback to a cache whose keys collide between users"""

    _KEYS = 8

    def __init__(self, recommender: Learns, seed: int) -> None:
        super().__init__(recommender, seed)
        self._cache: dict[int, tuple[float, str, list[int]]] = {}

    def answer(self, now: float, user: str, unlucky: bool) -> Reply:
        reply = self.own(now, user)
        key = number_of(user + "key") % self._KEYS
        if key not in self._cache or now > self._cache[key][0] + 2:
            self._cache[key] = now, user, reply.items
        _, owner, items = self._cache[key]
        if unlucky and owner != user:
            return _instead_of(reply, items)
        return reply


class HalfPadded(Sound):
    """the second half of a list is padded with popular items"""

    whole = False

    def harmed(self, now: float, user: str) -> Reply:
        reply = self.own(now, user)
        kept = reply.items[: len(reply.items) // 2]
        padding = [item for item in POPULAR if item not in kept]
        return _instead_of(reply, (kept + padding)[: len(reply.items)])


class SkippedFilter(Sound):
    """the filter is skipped, so what was just viewed comes first"""

    whole = False

    def harmed(self, now: float, user: str) -> Reply:
        reply = self.own(now, user)
        viewed = [item for _, item in reversed(self.recommender.views[user][-3:])]
        items = list(dict.fromkeys(viewed + reply.items))
        return _instead_of(reply, items[: len(reply.items)])


HEALTHY: dict[str, type[Learns]] = {
    "last-item": LastItem,
    "segments": Segments,
    "learns-later": LearnsLater,
    "rolling-batch": RollingBatch,
    "cold-trending": ColdTrending,
    "sessions-expire": SessionsExpire,
    "shuffles": Shuffles,
    "length-varies": LengthVaries,
}

DEFECTS: dict[str, type[Sound]] = {
    "older-model": OlderModel,
    "key-collision": KeyCollision,
    "half-padded": HalfPadded,
    "no-filter": SkippedFilter,
}
