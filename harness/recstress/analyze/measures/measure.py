"""A measure reads a target's records, and gives an estimate with its interval or the reason why it has none."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple

import pandas as pd
from msgspec import Struct

from recstress.analyze.loading.frames import Records
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.statistics.tally import Tally
from recstress.analyze.witnesses.shares import Excess

Unit = Literal["share", "ms", "s", "count", "per_mille"]

# Keys of the scenario, for `Measure.rests_on`.
PLAN = ("load", "mix", "world", "assignment", "cold_start")
WORLD = (*PLAN, "seed", "clicks")
SAME_TRAFFIC = ("load", "mix", "world")

SURELY = 1.35  # from 95% to 99.2%


class Unknown(NamedTuple):
    reason: str  # a clause, such as "no request got a list"


class Undecided(Unknown):
    """Harm was seen, but not whether it passes the limit. Then even a default gate is inconclusive."""


NO_REQUEST = Unknown("no such request was sent, or faults doomed them all")
NO_LIST = Unknown("no request got a list")


class Estimate(Struct, frozen=True):
    value: float | None
    interval: Interval = None
    reason: str | None = None  # why there is no value

    @property
    def above_chance(self) -> bool:
        """Whether it is surely above 0. A run has many figures, so this asks more than the 95% interval does."""
        if self.value is None:
            return False
        reach = self.interval[-1] - self.value if self.interval else 0
        return self.value > SURELY * reach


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
    changed_share: float = 0.03  # of the users or of the best slots, for each kind of change in the lists
    least_overlap: float | None = None


class Subject(Enum):
    """What a measure counts or times."""

    REQUESTS = auto()
    ALL_ANSWERS = auto()  # the requests, and with them those that got an accepted status
    NOTIFICATIONS = auto()
    ITEMS = auto()
    RECOVERIES = auto()


class PerRequest(NamedTuple):
    """For a gate that each request meets or misses by itself, so that it can be lost before the run ends."""

    misses: Callable[[pd.DataFrame, float], pd.Series]  # from the requests and the limit, a mark for each
    share_allowed: Callable[[float], float]  # from the limit

    @classmethod
    def share_of(cls, marked: Callable[[pd.DataFrame], pd.Series]) -> "PerRequest":
        """For a limit on the share of requests with some mark."""
        return cls(misses=lambda requests, _: marked(requests), share_allowed=lambda limit: limit)


@dataclass(frozen=True)
class Measure:
    """Callers ask these attributes, and never the name, to learn how a measure is to be treated."""

    name: str
    title: str
    unit: Unit
    read: Callable[[Records], Tally | Unknown]
    higher_is_better: bool = False
    subject: Subject = Subject.REQUESTS
    simulated: bool = False  # it comes from the click model

    # As a gate of one run.
    gate: str | None = None  # its key under [gates]
    default: Callable[[Records], float | None] | None = None  # the limit if the user sets none; None where none applies
    fewest: int = 1  # the requests that it takes to pass its gate
    excuses_fallbacks: bool = False  # its gate leaves out a fault behind the target, and the recovery from any fault
    marks_replies: bool = False  # as a label does; then its gate excuses nothing if that would leave no request
    grows: bool = False  # with the number of requests, so a subset gives less than the whole
    per_request: PerRequest | None = None  # with this, `stop_early` watches its gate

    # Against a baseline.
    compared: bool = True
    margin: Callable[[Margins, float], float] | None = None  # from the baseline's value; `compare` gates on these
    rests_on: tuple[str, ...] = ()  # the scenario's keys that two runs must share for it to be compared
    avoidable: Callable[[Records], bool] | None = None  # whether the target is told enough to avoid it
    timed: bool = False  # a busy machine makes it worse
    counts_late: bool = False  # a busy machine makes it worse, but only through replies that come too late
    blunt: bool = False  # it counts rare events, so `compare` leaves it out where they are too few
    counts_seen_items: bool = False  # it is a share of lists with an item that their user had viewed
    flattered_by_seen_items: bool = False  # handing users their own history back scores well on it
    shows_fallback: bool = False  # it moves when users get a common list in place of their own
    watched: bool = False  # `trend` looks for changes in it, though it has no margin

    # In reports.
    always_shown: bool = True  # else it is left out where it is 0
    in_every_table: bool = False  # `compare` and `trend` give it even where it is 0 throughout
    gate_always_shown: bool = False  # its default gate has a row of its own even where it holds
    of_lists: bool = False  # it is also given for each phase and fault
    by_level: bool = False  # `capacity` and `sweep` draw it
    question: str | None = None  # what stays open if its gate is not judged, as a clause
    statuses_of: str | None = None  # the kind of message whose failing statuses explain it

    def estimate(self, records: Records) -> Estimate:
        return estimate_of(self.read(records))
