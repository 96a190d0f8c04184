"""The paper's three recommenders, and two that are personal."""

import random
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

Id = int | str
WINDOW = 100
REMEMBERED_ITEMS = 200_000
REMEMBERED_USERS = 50_000


class View(NamedTuple):
    publisher: Id
    item: Id
    region: Id
    user: Id = 0
    category: Id = 0  # of the item
    time_ms: int = 0


def _window() -> deque[Id]:
    return deque(maxlen=WINDOW)


def _remember(items: OrderedDict[Id, None], item: Id, member: bool) -> None:
    if not member:
        items.pop(item, None)
        return
    items[item] = None
    if len(items) > REMEMBERED_ITEMS:
        items.popitem(last=False)


class Recency:
    """The most recently viewed or updated items of the publisher."""

    def __init__(self, seed: int = 0, original_defect: bool = False) -> None:
        self.random = random.Random(seed)
        self.original_defect = original_defect
        self.recent: defaultdict[Id, deque[Id]] = defaultdict(_window)
        self.withdrawn: OrderedDict[Id, None] = OrderedDict()
        self._fallbacks: dict[Id, list[Id]] = {}

    def view(self, view: View) -> None:
        if view.item:
            self.recent[view.publisher].appendleft(view.item)

    def update(self, publisher: Id, item: Id, url: str, recommendable: bool) -> None:
        _remember(self.withdrawn, item, not recommendable)
        if item and recommendable:
            self.recent[publisher].appendleft(item)

    def recommend(self, view: View, limit: int) -> list[Id] | None:
        """None stands for a reply with an empty body."""
        return self.distinct(self.recent[view.publisher], view, limit)

    def fallback(self, view: View, limit: int) -> list[Id]:
        """What was most viewed when it first had to fall back: one list for everyone, which costs nothing."""
        if not self._fallbacks.get(view.publisher):
            self._fallbacks[view.publisher] = [item for item, _ in Counter(self.recent[view.publisher]).most_common()]
        return self.distinct(self._fallbacks[view.publisher], view, limit)

    def distinct(self, items: Iterable[Id], view: View, limit: int) -> list[Id]:
        found: dict[Id, None] = {}
        for item in items:
            if len(found) >= limit:
                break
            if item != view.item and item not in self.withdrawn:
                found[item] = None
        return list(found)


class RecencyRandom(Recency):
    """A random choice among the recent items."""

    def recommend(self, view: View, limit: int) -> list[Id] | None:
        candidates = self.distinct(self.recent[view.publisher], view, WINDOW)
        if self.original_defect and len(candidates) < limit:
            return None
        return self.random.sample(candidates, min(limit, len(candidates)))


class GeoRec(Recency):
    """Recency, tilted to local or to other news by what the user's region reads."""

    LOCAL_PATHS: dict[Id, str] = {1677: "/berlin/", 418: "/koeln/"}
    REFRESH = 1000

    def __init__(self, seed: int = 0, original_defect: bool = False) -> None:
        super().__init__(seed, original_defect)
        self.local_items: OrderedDict[Id, None] = OrderedDict()
        self.by_class: defaultdict[tuple[Id, bool], deque[Id]] = defaultdict(_window)
        self.views: Counter[tuple[Id, Id]] = Counter()
        self.local_views: Counter[tuple[Id, Id]] = Counter()
        self.local_regions: set[tuple[Id, Id]] = set()
        self.seen = 0

    def update(self, publisher: Id, item: Id, url: str, recommendable: bool) -> None:
        super().update(publisher, item, url, recommendable)
        if publisher in self.LOCAL_PATHS:
            _remember(self.local_items, item, self.LOCAL_PATHS[publisher] in url)

    def view(self, view: View) -> None:
        super().view(view)
        if not view.item or view.publisher not in self.LOCAL_PATHS:
            return
        local = view.item in self.local_items
        self.by_class[view.publisher, local].appendleft(view.item)
        self.views[view.publisher, view.region] += 1
        self.local_views[view.publisher, view.region] += local
        self.seen += 1
        if self.seen % self.REFRESH == 0:
            self._refresh()

    def _refresh(self) -> None:
        """A region counts as local if it reads half again as much local news as the publisher's other users."""
        self.local_regions = set()
        for publisher in self.LOCAL_PATHS:
            places = [(its_publisher, region) for its_publisher, region in self.views if its_publisher == publisher]
            views = sum(self.views[place] for place in places)
            local = sum(self.local_views[place] for place in places)
            for place in places:
                elsewhere = (local - self.local_views[place]) / max(1, views - self.views[place])
                if self.local_views[place] >= 10 and self.local_views[place] / self.views[place] > 1.5 * elsewhere:
                    self.local_regions.add(place)

    def recommend(self, view: View, limit: int) -> list[Id] | None:
        if view.publisher not in self.LOCAL_PATHS:
            return super().recommend(view, limit)
        recent = self.distinct(self.recent[view.publisher], view, 2 * limit)
        local = (view.publisher, view.region) in self.local_regions
        of_class = self.distinct(self.by_class[view.publisher, local], view, WINDOW)
        both = [item for item in recent if item in of_class][:limit]
        from_recency = [item for item in recent if item not in both][: (limit - len(both)) // 2 + 1]
        return self.distinct([*both, *from_recency, *of_class, *recent], view, limit)


class Batch(Recency):
    """A list of each user's own, from the items that it knew at the first request, as after a nightly job."""

    def __init__(self, seed: int = 0, original_defect: bool = False) -> None:
        super().__init__(seed, original_defect)
        self.index: dict[Id, list[Id]] = {}

    def recommend(self, view: View, limit: int) -> list[Id] | None:
        if not self.index.get(view.publisher):
            self.index[view.publisher] = sorted(set(self.recent[view.publisher]), key=str)
        items = self.index[view.publisher]
        return self.distinct(random.Random(str(view.user)).sample(items, len(items)), view, limit)


class Learner(Recency):
    """It learns from each view: what is read now, which categories a user likes, and what the user has seen."""

    HISTORY = 10  # views of each user
    TOO_OLD_MS = 3_600_000  # a view so far behind the newest says nothing of what is read now
    LIKING = 6  # how much more an item weighs if all of those were of its category

    def __init__(self, seed: int = 0, original_defect: bool = False) -> None:
        super().__init__(seed, original_defect)
        self.views: defaultdict[Id, deque[View]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self.histories: OrderedDict[Id, list[View]] = OrderedDict()
        self.newest_ms = 0

    def view(self, view: View) -> None:
        super().view(view)
        if not view.item:
            return
        self.newest_ms = max(self.newest_ms, view.time_ms)
        if view.time_ms > self.newest_ms - self.TOO_OLD_MS:
            self.views[view.publisher].append(view)
        if view.user:
            self.histories[view.user] = [*self.histories.pop(view.user, []), view][-self.HISTORY :]
            if len(self.histories) > REMEMBERED_USERS:
                self.histories.popitem(last=False)

    def recommend(self, view: View, limit: int) -> list[Id] | None:
        """A draw by weight, with dice that are the user's own."""
        history = self.histories.get(view.user, [view])
        liked = Counter(each.category for each in history)
        weights: defaultdict[Id, float] = defaultdict(float)
        for each in self.views[view.publisher]:
            weights[each.item] += 1 + self.LIKING * liked[each.category] / len(history)

        def place(item: Id) -> float:
            luck = zlib.crc32(f"{view.user} {item}".encode()) / 2**32
            return luck / weights[item]

        seen = {each.item for each in history}
        unseen_first = sorted(weights, key=lambda item: (item in seen, place(item)))
        return self.distinct([*unseen_first, *self.recent[view.publisher]], view, limit)


ALGORITHMS: dict[str, type[Recency]] = {
    "recency": Recency,
    "recency-random": RecencyRandom,
    "georec": GeoRec,
    "batch": Batch,
    "learner": Learner,
}
