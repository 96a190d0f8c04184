"""The records of one target, or of one of its calls or pages, as the analysis works on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recstress.analyze.cost.hits import Score
from recstress.analyze.cost.scoring import score_replay
from recstress.analyze.cost.simulated_clicks import priced
from recstress.analyze.lists.evidence import ListEvidence
from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.loading import blame
from recstress.analyze.loading.bundles import slice_edges
from recstress.analyze.loading.reading import Reader
from recstress.analyze.loading.user_subset import sample_of
from recstress.analyze.statistics.intervals import BLOCKS
from recstress.analyze.statistics.tally import Share
from recstress.analyze.statistics.times import Store, Values
from recstress.plan.timeline import Timeline
from recstress.records.folder import RunFolder
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Target


def total(frame: pd.DataFrame, chosen: ArrayLike | None = None) -> int:
    """The messages that these rows stand for."""
    counts = frame["count"].to_numpy()
    return int((counts if chosen is None else counts[np.asarray(chosen, bool)]).sum(dtype=np.int64))


@dataclass(frozen=True, eq=False)
class Records:
    """All of a target's, or a part. Requests are in order of due time.

    In a long run, most rows are cells, each of which stands for `count` messages. So count with `total` and `share`,
    and take times from `times`. Only the rows in `sampled` have what is known of their users and lists.
    """

    folder: RunFolder
    target: str
    timeline: Timeline
    requests: pd.DataFrame
    notifications: pd.DataFrame
    _evidence: ListEvidence | None
    score: Score | None  # of the whole run, if its traffic is a log's
    source: RunFolder  # what the sampled rows were read from; `row` is the place in it
    step: int  # one request in so many is sampled
    _store: Store | None
    phase: str | None = None  # if it is that of one phase
    excused: bool = False  # whatever the harness may have caused is taken out
    _all: "Records | None" = None  # with those of the warm-up period, if the run has one

    @classmethod
    def of(cls, folder: RunFolder, target: str, one_by_one: bool = False) -> Self:
        """Without those of the warm-up period, which nothing judges.

        The requests also have the columns of `clicks.priced`, and if they have lists, of `ListEvidence` and the score.
        """
        scenario, settings = folder.scenario, folder.scenario.target_named(target)
        sample = None if one_by_one else sample_of(folder)
        source = sample.as_part(folder, target) if sample else folder
        reader, timeline = Reader(source, target), Timeline(scenario.load, folder.manifest.log_start_ms)
        requests, notifications = reader.requests().assign(followed=True), reader.notifications()
        if settings.protocol == "orp" or (settings.recommend and settings.recommend.items):
            evidence = ListEvidence(source, settings, timeline, requests)
            score = score_replay(source, requests, evidence.lists) if scenario.load.log else None
            if sample and not scenario.load.log:  # a log has every view, but a sample only those of some users
                users = evidence.lists.users[requests["row"].to_numpy()]
                requests["followed"] = sample.has_all_of(users) | (users == NO_KEY)
            if scenario.load.log:  # which lacks the views of a witness
                requests["followed"] = requests["seq"] < folder.manifest.first_witness
        else:
            requests, evidence, score = requests.assign(signature=0, already_seen=False), None, None
        store = Store() if sample else None
        if store:
            reader, edges = Reader(folder, target), slice_edges(scenario, timeline)
            requests = reader.with_cells(requests, edges, store)
            notifications = reader.notification_cells(notifications, edges, store)
        requests, step = priced(requests, scenario), sample.step if sample else 1
        found = cls(folder, target, timeline, requests, notifications, evidence, score, source, step, store)
        if not scenario.warm_up:
            return found
        requests, notifications = (part[part["due_s"] >= scenario.warm_up] for part in (requests, notifications))
        return replace(found, requests=requests, notifications=notifications, _all=found)

    @property
    def with_warm_up(self) -> "Records":
        """All that was sent."""
        return self._all or self

    @property
    def has_lists(self) -> bool:
        """Whether these are the lists of one call. Those of several say nothing together."""
        return self._evidence is not None

    @property
    def evidence(self) -> ListEvidence:
        assert self._evidence
        return self._evidence

    @property
    def scenario(self) -> Scenario:
        return self.folder.scenario

    @property
    def settings(self) -> Target:
        return self.scenario.target_named(self.target)

    @cached_property
    def count(self) -> int:
        """Of requests."""
        return total(self.requests)

    def share(self, marks: ArrayLike, among: ArrayLike | None = None) -> Share:
        """Of the requests, or of some."""
        counts = self.requests["count"].to_numpy()
        counts = counts if among is None else counts * np.asarray(among, bool)
        return Share(self.blocks, counts * np.asarray(marks, bool), counts)

    def times(
        self, column: str = "latency_ms", chosen: ArrayLike | None = None, of: pd.DataFrame | None = None
    ) -> Values:
        """Of the requests, or of some notifications."""
        frame, store = self.requests if of is None else of, self._store
        column = "best_ms" if self.excused and column == "latency_ms" else column
        values, starts, counts = (frame[name].to_numpy() for name in (column, "at", "count"))
        wanted = np.ones(len(frame), bool) if chosen is None else np.asarray(chosen, bool)
        single, cells = values[wanted & (starts < 0)], wanted & (starts >= 0)
        found = Values(len(single), lambda: [single])
        return (
            found + Values(total(frame, cells), lambda: store.read(column, starts[cells], counts[cells]))
            if store
            else found
        )

    @cached_property
    def sampled(self) -> Self:
        return self.where(self.requests["at"] < 0) if self._store else self

    @cached_property
    def scored(self) -> Self:
        """The requests that can have hits. A witness's own visit is no event of the log."""
        return self.sampled.where(self.sampled.requests["seq"] < self.folder.manifest.first_witness)

    def where(self, chosen: ArrayLike) -> Self:
        """Some of the requests, by a mask or by their places, and no notification."""
        index = np.asarray(chosen)
        index = np.flatnonzero(index) if index.dtype == bool else index
        requests = self.requests if len(index) == len(self.requests) else self.requests.iloc[index]
        return replace(self, requests=requests, notifications=self.notifications[:0])

    def in_phase(self, phase: str) -> Self:
        notifications = self.notifications[self.notifications["phase"] == phase]
        return replace(self.where(self.requests["phase"] == phase), notifications=notifications, phase=phase)

    @cached_property
    def judged(self) -> Self:
        return replace(self, requests=blame.judged(self.requests), notifications=blame.judged(self.notifications))

    @cached_property
    def best_case(self) -> Self:
        requests, notifications = (blame.best_case(part) for part in (self.requests, self.notifications))
        return replace(self, requests=requests, notifications=notifications, excused=True)

    @cached_property
    def listed(self) -> Self:
        """The requests that got a list, in time or not."""
        chosen = self.requests["usable"] & (self.requests["signature"] != 0)
        return self.where(chosen & ~self.requests["disturbed"] if self.excused else chosen)

    @cached_property
    def blocks(self) -> np.ndarray:
        """The stretch of the run in which each request was due."""
        return self.block_at(self.requests["due_s"])

    def block_at(self, due_s: pd.Series) -> np.ndarray:
        return np.minimum((due_s.to_numpy() / self.timeline.length * BLOCKS).astype(np.int64), BLOCKS - 1)
