"""Offline scoring, as in NewsREEL's Task 2: did the reader go on to view what was recommended?"""

import heapq
import math
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from recstress.logs.events.event import SLOTS

_Slot = tuple[str, Hashable, Hashable]  # publisher, reader, item


class Asked(NamedTuple):
    time_ms: int
    publisher: str
    user: Hashable
    current_item: Hashable
    response_ms: float
    items: Sequence[Hashable] | None  # None for a reply that cannot be read
    day: int  # since 1970
    number: int = 0


class View(NamedTuple):
    """By a known user, of an item."""

    time_ms: int
    publisher: str
    user: Hashable
    item: Hashable


class Rules(NamedTuple):
    deadline_ms: float
    slots: int = SLOTS
    window_ms: int = 300_000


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
    slots: int
    window_s: float
    notes: list[str]


class Scorer:
    """Holds only the slots whose window is still open. `credited` has the number of the request of each hit."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._waiting: dict[_Slot, list[tuple[int, int, int]]] = {}  # the time, day and number of each request
        self._opened: deque[tuple[int, _Slot]] = deque()
        self._tallies: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        self.credited = array("q")

    def ask(self, asked: Asked) -> None:
        time_ms, publisher, user, current_item, response_ms, items, day, number = asked
        while self._opened and self._opened[0][0] < time_ms - self._rules.window_ms:
            self._take(self._opened.popleft()[1], time_ms, 0)
        if items is None or response_ms > self._rules.deadline_ms:
            self._tallies[publisher, day]["invalid"] += 1
            return
        self._tallies[publisher, day]["valid"] += 1
        for item in items[: self._rules.slots]:
            if item != current_item:
                slot = publisher, user, item
                self._waiting.setdefault(slot, []).append((time_ms, day, number))
                self._opened.append((time_ms, slot))

    def view(self, view: View) -> None:
        if (slot := view[1:]) in self._waiting:
            for _, day, number in self._take(slot, view.time_ms, 1):
                self._tallies[view.publisher, day]["hits"] += 1
                self.credited.append(number)

    def _take(self, slot: _Slot, now_ms: int, count: int) -> list[tuple[int, int, int]]:
        """Drops the slot's expired requests, and takes out the oldest `count` of the others."""
        waiting = self._waiting.get(slot, [])
        expired = bisect_left(waiting, (now_ms - self._rules.window_ms,))
        taken = waiting[expired : expired + count]
        del waiting[: expired + count]
        if not waiting:
            self._waiting.pop(slot, None)
        return taken

    def breakdown(self) -> Breakdown:
        def rate(tally: Counter[str]) -> Hits:
            return rated(tally["hits"], tally["valid"], tally["invalid"], self._rules.slots)

        publishers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        days: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (publisher, day), tally in self._tallies.items():
            publishers[publisher].update(tally)
            days[f"{datetime.fromtimestamp(day * 86400, UTC):%Y-%m-%d}"].update(tally)
        return Breakdown(
            {name: rate(publishers[name]) for name in sorted(publishers, key=lambda name: (len(name), name))},
            {name: rate(days[name]) for name in sorted(days)},
            rate(sum(days.values(), Counter())),
        )


def rated(hits: int, valid: int, invalid: int, slots: int) -> Hits:
    """`valid` and `invalid` count requests."""
    return Hits(
        hits, slots * valid - hits, invalid, 1000 * hits / (slots * (valid + invalid)) if valid or invalid else None
    )


def _in_order(requests: Iterable[Asked], views: Iterable[View]) -> Iterator[Asked | View]:
    """Within a millisecond, a request follows its own line of the log. One that has no such line follows all."""
    for _, events in groupby(heapq.merge(requests, views, key=itemgetter(0)), itemgetter(0)):
        held: dict[tuple[object, ...], deque[Asked]] = {}
        for event in events:
            if isinstance(event, Asked):
                held.setdefault(event[1:4], deque()).append(event)
            elif isinstance(event, View):
                yield event
                if own := held.get(event[1:]):
                    yield own.popleft()
        for rest in held.values():
            yield from rest


def score(requests: Iterable[Asked], views: Iterable[View], rules: Rules) -> tuple[Score, list[Scorer]]:
    """Both streams are in time order. The first scorer ignores the deadline, and the second does not."""
    scorers = lenient, strict = [Scorer(rules._replace(deadline_ms=math.inf)), Scorer(rules)]
    count, mean, squares, least, most = 0, 0.0, 0.0, math.inf, -math.inf
    for event in _in_order(requests, views):
        if isinstance(event, View):
            for scorer in scorers:
                scorer.view(event)
        else:
            for scorer in scorers:
                scorer.ask(event)
            count, step = count + 1, event.response_ms - mean
            mean += step / count
            squares += step * (event.response_ms - mean)
            least, most = min(least, event.response_ms), max(most, event.response_ms)
    latency = ResponseTimes(mean, least, most, math.sqrt(squares / max(count - 1, 1))) if count else ResponseTimes()
    found = Score(
        **asdict(lenient.breakdown()),
        latency_ms=latency,
        deadline_ms=rules.deadline_ms,
        within_deadline=strict.breakdown(),
        slots=rules.slots,
        window_s=rules.window_ms / 1000,
        notes=[],
    )
    return found, scorers
