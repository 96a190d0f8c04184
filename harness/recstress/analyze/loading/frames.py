"""The records of one target, or of one of its calls or pages, as the analysis works on them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recstress.analyze import blame
from recstress.analyze.cost.hit_matching import Score
from recstress.analyze.cost.other_lists import OtherLists
from recstress.analyze.cost.scoring import score_replay
from recstress.analyze.cost.simulated_clicks import priced
from recstress.analyze.lists.evidence import ListEvidence
from recstress.analyze.lists.ideals import recalls
from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.lists.store import Lists
from recstress.analyze.loading.bundles import time_edges
from recstress.analyze.loading.reading import Reader
from recstress.analyze.loading.user_subset import Subset, subset_of
from recstress.analyze.statistics.intervals import STRETCHES
from recstress.analyze.statistics.tally import Share
from recstress.analyze.statistics.times import Store, Values
from recstress.plan.timeline import Timeline
from recstress.records.folder import RunFolder
from recstress.scenario.model import Scenario
from recstress.scenario.recorded import tells_of_views
from recstress.scenario.targets import Target

_FEW_ROWS = 50_000  # a copy of more would cost memory, and save no time


def total(frame: pd.DataFrame, chosen: ArrayLike | None = None) -> int:
    """The messages that these rows stand for."""
    counts = frame["count"].to_numpy()
    if chosen is not None:
        counts = counts[np.asarray(chosen, bool)]
    return int(counts.sum(dtype=np.int64))


def _returns_lists(target: Target) -> bool:
    """Of one call. A described one has them only if the scenario says where in a reply they are."""
    if not target.traits.is_described:
        return True
    return bool(target.recommend and target.recommend.items)


def _has_all_views(folder: RunFolder, requests: pd.DataFrame, lists: Lists, subset: Subset | None) -> np.ndarray:
    """For each request, whether all of its user's views are known."""
    if folder.scenario.load.log:  # which has every view, but those of a witness
        return requests["seq"].to_numpy() < folder.manifest.first_witness
    if subset:
        users = lists.users[requests["row"].to_numpy()]
        return np.asarray(subset.has_all_of(users) | (users == NO_KEY))
    return np.ones(len(requests), bool)


@dataclass(frozen=True, eq=False)
class Records:
    """All of a target's, or some of them. Requests are in order of due time.

    In a long run, most rows are bundles, each of which stands for `count` messages. So count with `total` and `share`,
    and take times from `times`. Only the rows in `subset`, which are those of some of the users, have what is
    known of their users and lists.
    """

    folder: RunFolder
    target: str
    timeline: Timeline
    requests: pd.DataFrame
    notifications: pd.DataFrame
    _evidence: ListEvidence | None
    score: Score | None  # of the whole run, if its traffic is a log's
    other_lists: OtherLists | None  # if it has a score
    source: RunFolder  # what the rows that are no bundles were read from; `row` is the place in it
    step: int  # one user in so many is in the subset
    _store: Store | None  # the times of the bundles
    phase: str | None = None  # if it is that of one phase
    excused: bool = False  # whatever the harness may have caused is taken out
    _all: "Records | None" = None  # with those of the warm-up period, if the run has one

    @classmethod
    def of(cls, folder: RunFolder, target: str, one_by_one: bool = False) -> Self:
        """Without those of the warm-up period, which nothing judges.

        The requests also have the columns of `priced`, and if they have lists, of `ListEvidence` and the score.
        `followed` says whether all the views of a request's user are known. If the call has an ideal, `recall` is that
        of the list, whether or not it came in time.
        """
        scenario = folder.scenario
        settings = scenario.target_named(target)
        timeline = Timeline(scenario.load, folder.manifest.log_start_ms)
        subset = None if one_by_one else subset_of(folder)
        source = subset.as_part(folder, target) if subset else folder
        reader = Reader(source, target)
        requests = reader.requests().assign(followed=True)
        notifications = reader.notifications()

        evidence = None
        score = None
        other_lists = None
        if _returns_lists(settings):
            evidence = ListEvidence(source, settings, timeline, requests)
            if tells_of_views(scenario.load, folder.whole.scenario.targets):
                score, other_lists = score_replay(source, requests, evidence.lists)
            requests["followed"] = _has_all_views(folder, requests, evidence.lists, subset)
            if settings.recommend and (column := settings.recommend.ideal_column):
                requests["recall"] = recalls(source, target, column, requests["row"].to_numpy(), evidence.lists)
        else:
            requests = requests.assign(signature=0, already_seen=False)

        store = None
        if subset:
            store = Store()
            edges = time_edges(folder, target, timeline)
            reader_of_all = Reader(folder, target)
            requests = reader_of_all.bundled_requests(requests, edges, store)
            notifications = reader_of_all.bundled_notifications(notifications, edges, store)

        requests = priced(requests, scenario)
        if len(requests) < _FEW_ROWS:
            requests = requests.copy()  # which joins the columns of each type, so that rows are taken faster
        step = subset.step if subset else 1
        records = cls(
            folder, target, timeline, requests, notifications, evidence, score, other_lists, source, step, store
        )
        return records._from(scenario.warm_up) if scenario.warm_up else records

    def _from(self, start_s: float) -> Self:
        requests = self.requests[self.requests["due_s"] >= start_s]
        notifications = self.notifications[self.notifications["due_s"] >= start_s]
        return replace(self, requests=requests, notifications=notifications, _all=self)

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
        if among is not None:
            counts = counts * np.asarray(among, bool)
        return Share(self.stretches, counts * np.asarray(marks, bool), counts)

    def times(
        self, column: str = "latency_ms", chosen: ArrayLike | None = None, of: pd.DataFrame | None = None
    ) -> Values:
        """Of the requests, or of some notifications."""
        frame = self.requests if of is None else of
        (times,) = self._times_in_spans(frame, column, chosen, [0, len(frame)])
        return times

    def latencies_between(self, places: ArrayLike, chosen: ArrayLike | None = None) -> Iterator[Values]:
        """Of the requests from each of these places up to the next."""
        return self._times_in_spans(self.requests, "latency_ms", chosen, places)

    def _times_in_spans(
        self, frame: pd.DataFrame, column: str, chosen: ArrayLike | None, places: ArrayLike
    ) -> Iterator[Values]:
        if self.excused and column == "latency_ms":
            column = "best_ms"
        wanted = np.ones(len(frame), bool) if chosen is None else np.asarray(chosen, bool)
        times, starts, counts = (frame[name].to_numpy() for name in (column, "at", "count"))
        for first, end in pairwise(np.asarray(places)):
            span = slice(first, end)
            single = times[span][wanted[span] & (starts[span] < 0)]
            bundles = wanted[span] & (starts[span] >= 0)
            yield self._values(column, single, starts[span][bundles], counts[span][bundles])

    def _values(self, column: str, single: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> Values:
        """The times of single rows, and those of the bundles that have these starts and counts."""
        of_single_rows = Values(len(single), lambda: [single])
        store = self._store
        if not store:
            return of_single_rows
        return of_single_rows + Values(int(counts.sum(dtype=np.int64)), lambda: store.read(column, starts, counts))

    @property
    def planned_notifications(self) -> pd.DataFrame:
        """Without those that a reply set off."""
        return self.notifications[self.notifications["planned"]]

    @cached_property
    def subset(self) -> Self:
        """The requests that are no bundles. In a long run, they are those of the subset."""
        return self.where(self.requests["at"] < 0) if self._store else self

    @cached_property
    def scored(self) -> Self:
        """The requests that can have hits. A witness's own visit is no event of the log."""
        return self.subset.where(self.subset.requests["seq"] < self.folder.manifest.first_witness)

    def where(self, chosen: ArrayLike) -> Self:
        """Some of the requests, by a mask or by their places, and no notification."""
        places = np.asarray(chosen)
        if places.dtype == bool:
            places = np.flatnonzero(places)
        requests = self.requests if len(places) == len(self.requests) else self.requests.iloc[places]
        return replace(self, requests=requests, notifications=self._no_notifications)

    @cached_property
    def _no_notifications(self) -> pd.DataFrame:
        return self.notifications[:0] if len(self.notifications) else self.notifications

    def in_phase(self, phase: str) -> Self:
        notifications = self.notifications[self.notifications["phase"] == phase]
        return replace(self.where(self.requests["phase"] == phase), notifications=notifications, phase=phase)

    @cached_property
    def judged(self) -> Self:
        """Without the messages that a fault doomed."""
        return replace(self, requests=blame.judged(self.requests), notifications=blame.judged(self.notifications))

    @cached_property
    def best_case(self) -> Self:
        """As they would be if all that the harness may have caused was indeed its doing."""
        requests = blame.best_case(self.requests)
        notifications = blame.best_case(self.notifications)
        return replace(self, requests=requests, notifications=notifications, excused=True)

    @cached_property
    def listed(self) -> Self:
        """The requests that got a list, in time or not."""
        chosen = self.requests["usable"].to_numpy() & (self.requests["signature"].to_numpy() != 0)
        if self.excused:
            chosen &= ~self.requests["disturbed"].to_numpy()
        return self.where(chosen)

    @cached_property
    def stretches(self) -> np.ndarray:
        """The stretch of the run in which each request was due."""
        return self.stretch_at(self.requests["due_s"])

    def stretch_at(self, due_s: pd.Series) -> np.ndarray:
        return np.minimum((due_s.to_numpy() / self.timeline.length * STRETCHES).astype(np.int64), STRETCHES - 1)
