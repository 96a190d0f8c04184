"""Offline scoring, as in NewsREEL's Task 2: did the reader go on to view what was recommended?"""

import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path

from recstress.analyze import Figures
from recstress.errors import Refusal
from recstress.ids import Id, canonical
from recstress.logs.event import SLOTS, View, views_in
from recstress.logs.files import Damage
from recstress.logs.log import read_log
from recstress.logs.order import Timed, in_time_order
from recstress.logs.predictions import Prediction, read_predictions
from recstress.plan.timeline import DAY_MS
from recstress.records.folder import VIEWS, RunFolder, requests_to
from recstress.records.views import read_views

WINDOW_MS = 5 * 60 * 1000
_Slot = tuple[Id, Id, Id]  # publisher, reader, item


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

    def figures(self) -> Figures:
        publishers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        days: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (publisher, day), tally in self._tallies.items():
            publishers[str(publisher)].update(tally)
            days[f"{datetime.fromtimestamp(day * 86400, UTC):%Y-%m-%d}"].update(tally)
        return {
            "publishers": {
                name: rated(publishers[name]) for name in sorted(publishers, key=lambda name: (len(name), name))
            },
            "days": {name: rated(days[name]) for name in sorted(days)},
            "all": rated(sum(days.values(), Counter())),
        }


def rated(tally: Counter[str]) -> Figures:
    slots = tally["hits"] + tally["misses"] + SLOTS * tally["invalid"]
    return {key: tally[key] for key in ("hits", "misses", "invalid")} | {
        "per_mille": 1000 * tally["hits"] / slots if slots else None
    }


def score(predictions: Iterable[Prediction], views: Iterable[View], deadline_ms: float) -> Figures:
    """Both streams are in time order. Under `within_deadline`, a late reply counts as invalid."""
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
    latency = {"mean": mean, "min": least, "max": most, "sd": math.sqrt(squares / max(count - 1, 1))}
    return lenient.figures() | {
        "latency_ms": latency if count else dict.fromkeys(latency),
        "deadline_ms": deadline_ms,
        "within_deadline": strict.figures(),
    }


def score_files(predictions: Path, log: Path, columns: dict[str, str], deadline_ms: float) -> Figures:
    damages, spans = (Damage(), Damage()), (_Span(), _Span())
    predicted = in_time_order(spans[0].watch(read_predictions(predictions, damages[0])), Prediction)
    viewed = in_time_order(views_in(spans[1].watch(read_log(log, columns, damages[1]))), View)
    figures = score(predicted, viewed, deadline_ms)
    if spans[0].first > spans[1].last or spans[1].first > spans[0].last + WINDOW_MS:
        raise Refusal(f"{predictions} covers {spans[0]}, but {log} covers {spans[1]}; give the log that it answers")
    return figures | {"notes": [note for damage in damages for note in damage.notes()]}


class _Span:
    def __init__(self) -> None:
        self.first, self.last = math.inf, -math.inf

    def watch(self, rows: Iterable[Timed]) -> Iterator[Timed]:
        for row in rows:
            if not self.first <= row[0] <= self.last:
                self.first, self.last = min(self.first, row[0]), max(self.last, row[0])
            yield row

    def __str__(self) -> str:
        return " to ".join(f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M}" for ms in (self.first, self.last))


def predictions_of(folder: RunFolder, target: str) -> Iterator[Prediction]:
    """A target's replies, in time order."""

    def recorded() -> Iterator[Prediction]:
        columns = ["time_ms", "publisher", "user", "item", "latency_ms", "items", "reason"]
        for batch in folder.batches(columns, requests_to(target)):
            for time_ms, publisher, user, item, latency, items, reason in zip(*batch.to_pydict().values(), strict=True):
                listed = list(map(canonical, items)) if items or reason == "empty_list" else None
                yield Prediction(time_ms, canonical(publisher), canonical(user), canonical(item), latency, listed)

    return in_time_order(recorded(), Prediction)


def score_replay(folder: RunFolder, target: str) -> Figures:
    return score(predictions_of(folder, target), read_views(folder.path / VIEWS), folder.scenario.deadline * 1000)
