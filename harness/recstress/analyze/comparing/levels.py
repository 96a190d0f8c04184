"""The results of several runs at different levels: a sweep, and a search for capacity."""

from typing import Literal, NamedTuple

from msgspec import Struct

from recstress.analyze.comparing.differences import RelativeChange, TallyPair
from recstress.analyze.cost.simulated_clicks import Ctr
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.degraded import LIMIT
from recstress.analyze.measures.measure import Estimate, Measure
from recstress.analyze.run.bottleneck import Bottleneck
from recstress.analyze.run.gates import Gate
from recstress.analyze.run.latency import Spread
from recstress.analyze.run.target import TargetSummary
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.statistics.tally import Reported
from recstress.analyze.witnesses.judgement import WitnessSummary
from recstress.verdict import Verdict


class Shift(NamedTuple):
    measure: Measure
    before: float
    after: float


class Level(Struct, frozen=True):
    """What a study writes down of one target in one trial."""

    verdict: Verdict
    requests: int
    errors: dict[str, int]
    error_rate: float | None
    mostly_late: bool  # of the failures that no fault doomed
    latency_ms: Spread
    gates: list[Gate]
    not_judged: dict[str, str]
    ctr: Ctr
    measures: dict[str, Estimate]
    witnesses_by_call: dict[str, WitnessSummary]
    knew_the_views: bool

    @property
    def degraded(self) -> float | None:
        """The share of its lists that were degraded, if that is surely enough to matter."""
        found = self.measures["degraded"]
        if found.value is not None and found.above_chance and found.value > LIMIT:
            return found.value
        return None

    def shift_from(self, first: "Level") -> Shift | None:
        """The first sign that its lists are of another kind than that level's."""
        for measure in MEASURES.values():
            pair = self.pair(first, measure.name) if measure.shows_fallback else None
            if pair and pair.apart and abs(pair.after.value - pair.before.value) > LIMIT:
                return Shift(measure, pair.before.value, pair.after.value)
        return None

    def worth_against(self, first: "Level") -> float | None:
        """The change in what its lists are worth in simulated clicks, if that is surely enough to matter."""
        pair = self.pair(first, "ctr_from_lists")
        if not pair or not pair.before.value or not pair.after.value:
            return None
        return pair.relative if pair.apart and abs(pair.relative) > LIMIT else None

    def pair(self, first: "Level", measure: str) -> TallyPair | None:
        before = first.measures[measure]
        after = self.measures[measure]
        if before.value is None or after.value is None:
            return None
        return TallyPair(Reported(before.value, before.interval), Reported(after.value, after.interval))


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
    def change(self) -> RelativeChange:
        if self.hits_change is not None:
            return RelativeChange(self.hits_change, self.hits_change_interval)
        return RelativeChange(self.ctr_change, self.ctr_change_interval)


class Sweep(Struct, frozen=True):
    scenario: str
    varied: str
    priced_in: Literal["hits", "clicks"]
    deadline_ms: float
    trial_s: float
    loss_per_100ms: float
    problems: list[str]
    targets: dict[str, list[SweepLevel]]
    notes: list[str]

    def is_priced(self, target: str, level: SweepLevel) -> bool:
        """Simulated clicks know nothing of a change in the lists, so there they would mislead."""
        if level.change.value is None:
            return False
        if self.priced_in == "hits":
            return True
        return level.degraded is None and level.shift_from(self.targets[target][0]) is None


class RateLevel(Level, frozen=True):
    rate: float
    problems: list[str]


class LimitingPart(Bottleneck, frozen=True):
    rate: float  # of the trial that shows it
    usual_rate: float | None  # of the trial that it was held against; None for its own untroubled requests


class TargetCapacity(Struct, frozen=True):
    rate: float | None
    unit: str  # what the rate counts: "messages", or the log's "events" if each is sent as several
    requests_per_s: float | None
    at_least: bool
    bracket: list[float | None]  # the highest rate that passed, and the lowest that did not
    broke_first: list[str]
    limited_by: str
    bottleneck: LimitingPart | None
    busy: float | None  # the share of this machine that other programs took, at the lowest rate that did not pass
    problems: list[str]
    trials: list[RateLevel]

    @property
    def lowest_missed(self) -> float | None:
        _, missed = self.bracket
        return missed

    @property
    def edge(self) -> RateLevel | None:
        """The trial at the lowest rate that it did not pass."""
        return next((trial for trial in self.trials if trial.rate == self.lowest_missed), None)

    @property
    def held(self) -> RateLevel | None:
        """The trial at the rate that it holds."""
        return next((trial for trial in self.trials if trial.rate == self.rate), None)

    @property
    def verdict(self) -> Verdict:
        if self.rate:
            return Verdict.PASS
        return Verdict.FAIL if self.broke_first else Verdict.INCONCLUSIVE


class Capacity(Struct, frozen=True):
    scenario: str
    verdict: Verdict
    deadline_ms: float
    trial_s: float
    problems: list[str]
    ranking: list[str]
    targets: dict[str, TargetCapacity]
    notes: list[str]
