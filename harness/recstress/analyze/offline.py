"""Offline scoring, as in NewsREEL's Task 2: did the reader go on to view what was recommended?"""

import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from datetime import UTC, datetime
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from recstress.ids import Id
from recstress.logs.event import SLOTS
from recstress.plan.timeline import DAY_MS

WINDOW_MS = 5 * 60 * 1000
_Slot = tuple[Id, Id, Id]  # publisher, reader, item


class Hits(Struct, frozen=True):
    hits: int
    misses: int
    invalid: int
    per_mille: float | None


class Breakdown(Struct, frozen=True):
    publishers: dict[str, Hits]
    days: dict[str, Hits]
    all: Hits


class ResponseTimes(Struct, frozen=True):
    mean: float | None = None
    min: float | None = None
    max: float | None = None
    sd: float | None = None


class Score(Breakdown, frozen=True):
    """Under `within_deadline`, a late reply counts as invalid."""

    latency_ms: ResponseTimes
    deadline_ms: float
    within_deadline: Breakdown
    notes: list[str] = []


class View(NamedTuple):
    time_ms: int
    publisher: Id
    user: Id
    item: Id


class Prediction(NamedTuple):
    time_ms: int
    publisher: Id
    user: Id
    item: Id
    response_ms: float
    items: list[Id] | None  # None for a reply that cannot be parsed


class _Scorer:
    """Holds only the slots of the last five minutes."""

    def __init__(self, deadline_ms: float) -> None:
        self._deadline_ms = deadline_ms
        self._waiting: dict[_Slot, list[int]] = {}
        self._opened: deque[tuple[int, _Slot]] = deque()
        self._tallies: defaultdict[tuple[Id, int], Counter[str]] = defaultdict(Counter)

    def predict(self, prediction: Prediction) -> None:
        time_ms, publisher, user, page, response_ms, items = prediction
        while self._opened and self._opened[0][0] < time_ms - WINDOW_MS:
            self._take(self._opened.popleft()[1], time_ms, 0)
        tally = self._tallies[publisher, time_ms // DAY_MS]
        if items is None or response_ms > self._deadline_ms:
            tally["invalid"] += 1
            return
        tally["misses"] += SLOTS
        for item in items[:SLOTS] if user else ():
            if item and item != page:
                slot = publisher, user, item
                self._waiting.setdefault(slot, []).append(time_ms)
                self._opened.append((time_ms, slot))

    def view(self, view: View) -> None:
        if (slot := view[1:]) in self._waiting:
            for asked_ms in self._take(slot, view.time_ms, 1):
                self._tallies[view.publisher, asked_ms // DAY_MS].update(hits=1, misses=-1)

    def _take(self, slot: _Slot, now_ms: int, count: int) -> list[int]:
        """Drops the slot's expired requests, and takes out the oldest `count` of the others."""
        times = self._waiting.get(slot, [])
        expired = bisect_left(times, now_ms - WINDOW_MS)
        taken = times[expired : expired + count]
        del times[: expired + count]
        if not times:
            self._waiting.pop(slot, None)
        return taken

    def figures(self) -> Breakdown:
        publishers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        days: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (publisher, day), tally in self._tallies.items():
            publishers[str(publisher)].update(tally)
            days[f"{datetime.fromtimestamp(day * 86400, UTC):%Y-%m-%d}"].update(tally)
        return Breakdown(
            {name: rated(publishers[name]) for name in sorted(publishers, key=lambda name: (len(name), name))},
            {name: rated(days[name]) for name in sorted(days)},
            rated(sum(days.values(), Counter())),
        )


def rated(tally: Counter[str]) -> Hits:
    slots = tally["hits"] + tally["misses"] + SLOTS * tally["invalid"]
    return Hits(tally["hits"], tally["misses"], tally["invalid"], 1000 * tally["hits"] / slots if slots else None)


def score(predictions: Iterable[Prediction], views: Iterable[View], deadline_ms: float) -> Score:
    """Both streams are in time order."""
    scorers = lenient, strict = _Scorer(math.inf), _Scorer(deadline_ms)
    count, mean, squares, least, most = 0, 0.0, 0.0, math.inf, -math.inf
    for event in heapq.merge(predictions, views, key=itemgetter(0)):
        if isinstance(event, View):
            for scorer in scorers:
                scorer.view(event)
        elif isinstance(event, Prediction):
            for scorer in scorers:
                scorer.predict(event)
            count, step = count + 1, event.response_ms - mean
            mean += step / count
            squares += step * (event.response_ms - mean)
            least, most = min(least, event.response_ms), max(most, event.response_ms)
    latency = ResponseTimes(mean, least, most, math.sqrt(squares / max(count - 1, 1))) if count else ResponseTimes()
    return Score(
        **asdict(lenient.figures()), latency_ms=latency, deadline_ms=deadline_ms, within_deadline=strict.figures()
    )
