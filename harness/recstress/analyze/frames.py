"""The records of one target, or of one of its calls or pages, as the analysis works on them."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recstress.analyze import blame
from recstress.analyze.clicks import priced
from recstress.analyze.intervals import BLOCKS
from recstress.analyze.lists.evidence import ListEvidence
from recstress.analyze.offline import Score
from recstress.analyze.pages import page_views
from recstress.analyze.scoring import score_replay
from recstress.plan.timeline import Timeline
from recstress.records.folder import RunFolder, notifications_to, requests_to
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Target
from recstress.taxonomy import FLAGS

_SHARED = [
    "due_s",
    "phase",
    "effects",
    "code",
    "reason",
    "status",
    "received",
    "latency_ms",
    "send_lag_ms",
    "lag_ms",
    "disturbed",
    "usable",
]
_REQUESTS = ["seq", "time_ms", "day", "hour", "publisher", "service_ms", *FLAGS, "appeal", "clicked"]
NO_LABEL = "(none)"


def _with_labels(requests: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A column `labels.NAME` for each."""
    texts = requests.pop("labels").cat
    found: list[dict[str, str]] = [*map(json.loads, texts.categories), {}]  # the last is for the code -1, of a null
    for name in names:
        codes, values = pd.factorize(np.array([each.get(name, NO_LABEL) for each in found], object))
        requests[f"labels.{name}"] = pd.Categorical.from_codes(codes[texts.codes], pd.Index(values))
    return requests


@dataclass(frozen=True, eq=False)
class Records:
    """All of a target's, or a part. Requests are in order of due time."""

    folder: RunFolder
    target: str
    timeline: Timeline
    requests: pd.DataFrame
    notifications: pd.DataFrame
    _evidence: ListEvidence | None
    score: Score | None  # of the whole run, if its traffic is a log's
    phase: str | None = None  # if it is that of one phase
    excused: bool = False  # whatever the harness may have caused is taken out
    _all: "Records | None" = None  # with those of the warm-up period, if the run has one

    @classmethod
    def of(cls, folder: RunFolder, target: str) -> Self:
        """Without those of the warm-up period, which nothing judges.

        The requests also have the columns of `clicks.priced`, and if they have lists, of `ListEvidence` and the score.
        """
        scenario, settings = folder.scenario, folder.scenario.target_named(target)
        labels = [] if folder.page else settings.labels
        further = ["labels"] * bool(labels) + ["deadline_ms"] * bool(settings.calls)
        requests = folder.records(_SHARED + _REQUESTS + further, requests_to(target))
        requests = (_with_labels(requests, labels) if labels else requests).reset_index(names="row")
        requests = requests.sort_values(["due_s", "seq"], ignore_index=True)
        notifications = folder.records([*_SHARED, "kind", "planned"], notifications_to(target))
        requests, notifications = (blame.with_blame(part, folder) for part in (requests, notifications))
        if folder.page:
            requests = page_views(requests, settings.pages[folder.page].deadline, scenario)
        requests, timeline = priced(requests, scenario), Timeline(scenario.load, folder.manifest.log_start_ms)
        if settings.protocol == "orp" or (settings.recommend and settings.recommend.items):
            evidence = ListEvidence(folder, settings, timeline, requests)
            score = score_replay(folder, requests, evidence.lists) if scenario.load.log else None
        else:
            requests, evidence, score = requests.assign(signature=0, already_seen=False), None, None
        found = cls(folder, target, timeline, requests, notifications, evidence, score)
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
        requests, notifications = (blame.best_case(part, self.scenario) for part in (self.requests, self.notifications))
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
