"""Traffic from a log: at the log's own times, or in its order at the times that a load shape gives."""

from collections.abc import Iterator
from itertools import count
from typing import IO

import numpy as np

from recstress.plan.catalogue import Catalogue, Fixed
from recstress.plan.rows import Rows, blank
from recstress.plan.source import Inputs, Outline
from recstress.plan.spool import read_spool
from recstress.plan.timeline import Timeline
from recstress.scenario.load import Replay
from recstress.scenario.model import Scenario


class Logged:
    def __init__(self, scenario: Scenario, inputs: Inputs, timeline: Timeline, spool: IO[bytes]) -> None:
        assert inputs.listing and inputs.span_ms
        self._scenario, self._timeline, self._spool, self._span_ms = scenario, timeline, spool, inputs.span_ms
        self.catalogue: Catalogue = Fixed(
            inputs.listing, scenario.world, scenario.seed, timeline.start_ms, inputs.span_ms
        )

    def messages(self) -> Iterator[Rows]:
        first = 0
        for rows in self._at_own_times() if isinstance(self._scenario.load, Replay) else self._at_arrivals():
            rows["seq"] = first + np.arange(len(rows))
            first += len(rows)
            yield rows

    def outlines(self) -> Iterator[Outline]:
        return (Outline(rows["seq"], rows["kind"], rows["time_ms"]) for rows in self.messages())

    def warm_up(self, kind: int) -> Iterator[Rows]:
        """A log holds all that the target is told."""
        return iter(())

    def examples(self, kinds: list[int]) -> Rows:
        found: dict[int, Rows] = {}
        for rows in self._events():
            for kind in set(kinds) & set(rows["kind"].tolist()) - set(found):
                found[kind] = rows[rows["kind"] == kind][:1]
            if len(found) == len(kinds):
                break
        return np.concatenate([blank(0), *(found[kind] for kind in kinds if kind in found)])

    def _at_own_times(self) -> Iterator[Rows]:
        for rows in self._events():
            rows["due"] = (rows["time_ms"] - self._timeline.start_ms) / 1000 / self._timeline.speed
            yield rows

    def _at_arrivals(self) -> Iterator[Rows]:
        events, waiting = self._without_end(), blank(0)
        for due, _ in self._timeline.arrivals(self._scenario.seed):
            while len(due):
                if not len(waiting) and not len(waiting := next(events, waiting)):
                    return
                rows, waiting = waiting[: len(due)], waiting[len(due) :]
                rows["due"], due = due[: len(rows)], due[len(rows) :]
                yield rows

    def _without_end(self) -> Iterator[Rows]:
        """The events that some target takes, over and over. The log's clock runs on from one pass to the next."""
        for repeat in count():
            any_taken = False
            for rows in self._events():
                if len(rows := rows[np.isin(rows["kind"], self._scenario.kinds_taken)]):
                    any_taken = True
                    rows["time_ms"] += repeat * self._span_ms
                    yield rows
            if not any_taken:
                return

    def _events(self) -> Iterator[Rows]:
        for chunk in read_spool(self._spool):
            rows = blank(len(chunk.events))
            time_ms, kind, publisher, user, item, limit, _, body = zip(*chunk.events, strict=True)
            rows["time_ms"], rows["kind"], rows["site"], rows["article"] = time_ms, kind, chunk.sites, chunk.articles
            for key, values in (("publisher", publisher), ("user", user), ("item", item)):
                rows[key] = np.array(values, dtype=object)
            rows["anonymous"], rows["no_item"] = rows["user"] == 0, rows["article"] < 0
            rows["detail"] = np.array([text.encode() or None for text in body], dtype=object)
            rows["limit"] = [wanted or self._scenario.world.limit for wanted in limit]
            yield rows
