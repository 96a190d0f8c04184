"""The results of several runs at different levels: a sweep, and a search for capacity."""

from msgspec import Struct

from recstress.analyze.clicks import Ctr
from recstress.analyze.gates import Gate
from recstress.analyze.intervals import Interval
from recstress.analyze.latency import Spread
from recstress.analyze.measure import Estimate
from recstress.analyze.target import TargetSummary
from recstress.verdict import Verdict


class Level(Struct, frozen=True):
    """What a study shows of one target in one run."""

    verdict: Verdict
    requests: int
    errors: dict[str, int]
    error_rate: float | None
    latency_ms: Spread
    gates: list[Gate]
    ctr: Ctr
    measures: dict[str, Estimate]


def level_of(target: TargetSummary) -> Level:
    return Level(*(getattr(target, field) for field in Level.__struct_fields__))


class SweepLevel(Level, frozen=True):
    level: str
    ctr_change: float | None  # through errors and waiting, against the first level
    ctr_change_interval: Interval


class Sweep(Struct, frozen=True):
    scenario: str
    varied: str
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
    def verdict(self) -> Verdict:
        return Verdict.PASS if self.rate else Verdict.FAIL if self.broke_first else Verdict.INCONCLUSIVE


class Capacity(Struct, frozen=True):
    scenario: str
    verdict: Verdict
    deadline_ms: float
    problems: list[str]
    ranking: list[str]
    targets: dict[str, TargetCapacity]
