"""The results of several runs at different levels: a sweep, and a search for capacity."""

from typing import Literal

from msgspec import Struct

from recstress.analyze.cost.simulated_clicks import Ctr
from recstress.analyze.measures.measure import Estimate
from recstress.analyze.run.gates import Gate
from recstress.analyze.run.latency import Spread
from recstress.analyze.run.target import TargetSummary
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.witnesses.judgement import WitnessSummary
from recstress.verdict import Verdict


class Level(Struct, frozen=True):
    """What a study shows of one target in one run."""

    verdict: Verdict
    requests: int
    errors: dict[str, int]
    error_rate: float | None
    latency_ms: Spread
    gates: list[Gate]
    not_judged: dict[str, str]
    ctr: Ctr
    measures: dict[str, Estimate]
    witnesses_by_call: dict[str, WitnessSummary]


def level_of(target: TargetSummary) -> Level:
    return Level(*(getattr(target, field) for field in Level.__struct_fields__))


class SweepLevel(Level, frozen=True):
    """Each change is against the first level. With a log it is that in hits, and without that in simulated clicks."""

    level: str
    ctr_change: float | None = None  # through errors and waiting
    ctr_change_interval: Interval = None
    hits_change: float | None = None  # of the lists that came in time
    hits_change_interval: Interval = None

    @property
    def change(self) -> tuple[float | None, Interval]:
        if self.hits_change is not None:
            return self.hits_change, self.hits_change_interval
        return self.ctr_change, self.ctr_change_interval


class Sweep(Struct, frozen=True):
    scenario: str
    varied: str
    priced_in: Literal["hits", "clicks"]
    deadline_ms: float
    loss_per_100ms: float
    problems: list[str]
    targets: dict[str, list[SweepLevel]]


class Trial(Level, frozen=True):
    rate: float
    problems: list[str]


class TargetCapacity(Struct, frozen=True):
    rate: float | None
    unit: str  # what the rate counts: "messages", or the log's "events" if each is sent as several
    requests_per_s: float | None
    at_least: bool
    bracket: list[float | None]  # the highest rate that passed, and the lowest that did not
    broke_first: list[str]
    limited_by: str
    problems: list[str]
    trials: list[Trial]

    @property
    def held(self) -> Trial | None:
        """The trial at the rate that it holds."""
        return next((trial for trial in self.trials if trial.rate == self.rate), None)

    @property
    def verdict(self) -> Verdict:
        return Verdict.PASS if self.rate else Verdict.FAIL if self.broke_first else Verdict.INCONCLUSIVE


class Capacity(Struct, frozen=True):
    scenario: str
    verdict: Verdict
    deadline_ms: float
    problems: list[str]
    ranking: list[str]
    targets: dict[str, TargetCapacity]
