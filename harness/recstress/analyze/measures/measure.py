"""A measure reads a target's records, and gives an estimate with its interval or the reason why it has none."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from recstress.analyze.loading.frames import Records
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.statistics.tally import Tally
from recstress.analyze.witnesses.shares import Excess

Unit = Literal["share", "ms", "s", "count", "per_mille"]


class Unknown(NamedTuple):
    reason: str  # a clause, such as "no request got a list"


NO_REQUEST = Unknown("no such request was sent, or faults doomed them all")
NO_LIST = Unknown("no request got a list")


PLAN = ("load", "mix", "world", "assignment", "cold_start")
WORLD = (*PLAN, "seed", "clicks")
SAME_TRAFFIC = ("load", "mix", "world")


SURELY = 1.35  # from 95% to 99.2%


class Estimate(Struct, frozen=True):
    value: float | None
    interval: Interval = None
    reason: str | None = None  # why there is no value

    @property
    def above_chance(self) -> bool:
        """Whether it is surely above 0. A run has many figures, so this asks more than the 95% interval does."""
        return self.value is not None and self.value > SURELY * ((self.interval or [self.value])[-1] - self.value)


class TestedEstimate(Estimate, frozen=True):
    """Of a share that the witnesses have tested."""

    beyond_chance: bool = False
    at_least: bool = False

    @property
    def above_chance(self) -> bool:
        return self.beyond_chance


def estimate_of(found: Tally | Unknown) -> Estimate:
    if isinstance(found, Unknown):
        return Estimate(None, reason=found.reason)
    if isinstance(found, Excess):
        return TestedEstimate(found.value, found.interval, None, found.beyond_chance, found.at_least)
    return Estimate(found.value, found.interval)


@dataclass(frozen=True)
class Margins:
    """How much worse than its baseline a target must be for it to matter."""

    error_rate: float = 0.005
    latency_ms: float = 10
    ctr_share: float = 0.05
    lists_share: float = 0.2


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    unit: Unit
    read: Callable[[Records], Tally | Unknown]
    higher_is_better: bool = False
    gate: str | None = None  # its key under [gates]
    default: Callable[[Records], float | None] | None = None  # the limit if the user sets none; None where none applies
    fewest: int = 1  # the requests that it takes to pass its gate
    compared: bool = True
    rests_on: tuple[str, ...] = ()  # the scenario's keys that two runs must share for it to be compared
    avoidable: Callable[[Records], bool] | None = None  # whether the target is told enough to avoid it
    timed: bool = False  # a busy machine makes it worse
    margin: Callable[[Margins, float], float] | None = None  # from the baseline's value; `compare` gates on these
    always_shown: bool = True  # else it is left out where it is 0
    gate_reads: Callable[[Records], Records] | None = None  # the part of the records that its gate judges
    of_lists: bool = False  # it is also given for each phase and fault
    blunt: bool = False  # it counts rare events, so `compare` leaves it out where they are too few
    grows: bool = False  # with the number of requests, so a sample gives less than the whole
    by_level: bool = False  # `capacity` and `sweep` draw it

    def estimate(self, records: Records) -> Estimate:
        return estimate_of(self.read(records))
