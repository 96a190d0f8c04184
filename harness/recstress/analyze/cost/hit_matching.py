"""Offline scoring, as in NewsREEL's Task 2: did the user go on to view what was recommended?"""

import heapq
import math
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from recstress.logs.events.event import SLOTS

# Plain tuples, which are only ever unpacked, since one is made for each item of each list.
_Slot = tuple[str, Hashable, Hashable]  # publisher, user, item
_Waiting = tuple[int, int, int]  # the time, day and number of a request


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
    """Holds only the slots whose window is still open.

    For each hit, `credited` has the number of its request, and `offers` how many lists could have earned it.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._waiting: dict[_Slot, list[_Waiting]] = {}  # the oldest first
        self._opened: deque[tuple[int, _Slot]] = deque()  # each with its time, the oldest first
        self._tallies: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)  # by publisher and day
        self._last_hit: dict[_Slot, int] = {}  # of a slot that still waits, as a place in `offers`
        self.credited = array("q")
        self.offers = array("i")

    def ask(self, asked: Asked) -> None:
        time_ms, publisher, user, current_item, response_ms, items, day, number = asked
        self._close_windows(time_ms)
        if items is None or response_ms > self._rules.deadline_ms:
            self._tallies[publisher, day]["invalid"] += 1
            return
        self._tallies[publisher, day]["valid"] += 1
        waiting = (time_ms, day, number)
        for item in items[: self._rules.slots]:
            if item != current_item:
                slot = (publisher, user, item)
                self._waiting.setdefault(slot, []).append(waiting)
                self._opened.append((time_ms, slot))

    def view(self, view: View) -> None:
        """It is a hit for the oldest request that offered the item, and whose window is still open."""
        time_ms, publisher, user, item = view
        slot = (publisher, user, item)
        if slot not in self._waiting:
            return
        last_hit = self._last_hit.get(slot)
        for _, day, number in self._take(slot, time_ms, count=1):
            self._tallies[publisher, day]["hits"] += 1
            self.credited.append(number)
            if last_hit is not None:  # the lists that it left over were not spare after all
                self.offers[last_hit] = 1
            spare = len(self._waiting.get(slot, ()))
            if spare:
                self._last_hit[slot] = len(self.offers)
            self.offers.append(1 + spare)

    def _close_windows(self, now_ms: int) -> None:
        opened = self._opened
        earliest_ms = now_ms - self._rules.window_ms
        while opened:
            opened_ms, slot = opened[0]
            if opened_ms >= earliest_ms:
                return
            opened.popleft()
            self._take(slot, now_ms, count=0)

    def _take(self, slot: _Slot, now_ms: int, count: int) -> list[_Waiting]:
        """Drops the slot's expired requests, and takes out the oldest `count` of the others."""
        waiting = self._waiting.get(slot, [])
        expired = bisect_left(waiting, (now_ms - self._rules.window_ms,))
        taken = waiting[expired : expired + count]
        del waiting[: expired + count]
        if not waiting:
            self._waiting.pop(slot, None)
            self._last_hit.pop(slot, None)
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
            # Shorter names come first, so that numbers are in their own order.
            publishers={
                name: rate(publishers[name]) for name in sorted(publishers, key=lambda name: (len(name), name))
            },
            days={name: rate(days[name]) for name in sorted(days)},
            all=rate(sum(days.values(), Counter())),
        )


def rated(hits: int, valid: int, invalid: int, slots: int) -> Hits:
    """`valid` and `invalid` count requests."""
    requests = valid + invalid
    per_mille = 1000 * hits / (slots * requests) if requests else None
    return Hits(hits, misses=slots * valid - hits, invalid=invalid, per_mille=per_mille)


class Scored(NamedTuple):
    """With the number of the request of each hit."""

    score: Score
    credited: Sequence[int]
    offers: Sequence[int]  # how many lists could have earned each of those hits
    credited_in_time: Sequence[int]  # if a late reply counts as invalid


@dataclass(slots=True)
class _RunningTimes:
    """Welford's method, which keeps no single time."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # the sum of those of the deviations from the mean
    least: float = math.inf
    most: float = -math.inf

    def add(self, response_ms: float) -> None:
        self.count += 1
        step = response_ms - self.mean
        self.mean += step / self.count
        self.squares += step * (response_ms - self.mean)
        self.least = min(self.least, response_ms)
        self.most = max(self.most, response_ms)

    def figures(self) -> ResponseTimes:
        if not self.count:
            return ResponseTimes()
        return ResponseTimes(self.mean, self.least, self.most, sd=math.sqrt(self.squares / max(self.count - 1, 1)))


def _in_order(requests: Iterable[Asked], views: Iterable[View]) -> Iterator[Asked | View]:
    """Within a millisecond, a request follows its own line of the log. One that has no such line follows all."""
    by_time = attrgetter("time_ms")
    for _, events in groupby(heapq.merge(requests, views, key=by_time), by_time):
        held: dict[_Slot, deque[Asked]] = {}  # by the view that each would follow
        for event in events:
            if isinstance(event, Asked):
                held.setdefault((event.publisher, event.user, event.current_item), deque()).append(event)
            elif isinstance(event, View):
                yield event
                if own := held.get((event.publisher, event.user, event.item)):
                    yield own.popleft()
        for rest in held.values():
            yield from rest


def score(requests: Iterable[Asked], views: Iterable[View], rules: Rules) -> Scored:
    """Both streams are in time order."""
    lenient = Scorer(rules._replace(deadline_ms=math.inf))
    strict = Scorer(rules)
    times = _RunningTimes()
    for event in _in_order(requests, views):
        if isinstance(event, View):
            lenient.view(event)
            strict.view(event)
        else:
            lenient.ask(event)
            strict.ask(event)
            times.add(event.response_ms)
    found = Score(
        **asdict(lenient.breakdown()),
        latency_ms=times.figures(),
        deadline_ms=rules.deadline_ms,
        within_deadline=strict.breakdown(),
        slots=rules.slots,
        window_s=rules.window_ms / 1000,
        notes=[],
    )
    return Scored(found, lenient.credited, lenient.offers, strict.credited)
