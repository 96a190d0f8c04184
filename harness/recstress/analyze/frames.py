"""One target's records, as the analysis works on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recstress.analyze import blame
from recstress.analyze.clicks import priced
from recstress.analyze.intervals import BLOCKS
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
    "latency_ms",
    "send_lag_ms",
    "lag_ms",
    "disturbed",
    "usable",
]
_REQUESTS = ["day", "hour", "publisher", "service_ms", *FLAGS, "appeal", "clicked"]


@dataclass(frozen=True, eq=False)
class Records:
    """All of a target's, or a part. Requests are in order of due time."""

    folder: RunFolder
    target: str
    timeline: Timeline
    requests: pd.DataFrame
    notifications: pd.DataFrame

    @classmethod
    def of(cls, folder: RunFolder, target: str) -> Self:
        """Unless the traffic is a log's, the requests also have the columns of `clicks.priced`."""
        scenario = folder.scenario
        requests = folder.records(_SHARED + _REQUESTS, requests_to(target)).sort_values("due_s", ignore_index=True)
        notifications = folder.records([*_SHARED, "kind", "planned"], notifications_to(target))
        requests, notifications = (blame.with_blame(part, folder) for part in (requests, notifications))
        requests = requests if scenario.load.log else priced(requests, scenario.clicks)
        return cls(folder, target, Timeline(scenario.load, folder.manifest.log_start_ms), requests, notifications)

    @property
    def scenario(self) -> Scenario:
        return self.folder.scenario

    @property
    def settings(self) -> Target:
        return next(target for target in self.scenario.targets if target.name == self.target)

    def asked_with(self, field: str) -> bool:
        """Whether a request tells the target its user, item or publisher."""
        settings = self.settings
        return not settings.recommend or f"{{{field}" in str((settings.recommend.model_dump(), settings.headers))

    def where(self, chosen: ArrayLike) -> Self:
        """Some of the requests, by a mask or by their places, and no notification."""
        index = np.asarray(chosen)
        index = np.flatnonzero(index) if index.dtype == bool else index
        requests = self.requests if len(index) == len(self.requests) else self.requests.iloc[index]
        return replace(self, requests=requests, notifications=self.notifications[:0])

    def in_phase(self, phase: str) -> Self:
        notifications = self.notifications[self.notifications["phase"] == phase]
        return replace(self.where(self.requests["phase"] == phase), notifications=notifications)

    @cached_property
    def judged(self) -> Self:
        return replace(self, requests=blame.judged(self.requests), notifications=blame.judged(self.notifications))

    @cached_property
    def best_case(self) -> Self:
        requests, notifications = (blame.best_case(part, self.scenario) for part in (self.requests, self.notifications))
        return replace(self, requests=requests, notifications=notifications)

    @cached_property
    def blocks(self) -> np.ndarray:
        """The stretch of the run in which each request was due."""
        return self.block_at(self.requests["due_s"])

    def block_at(self, due_s: pd.Series) -> np.ndarray:
        return np.minimum((due_s.to_numpy() / self.timeline.length * BLOCKS).astype(np.int64), BLOCKS - 1)
