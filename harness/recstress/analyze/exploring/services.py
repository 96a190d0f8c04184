"""`explore.json`: what each service can take, from the readings of the faults that it was given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from recstress.analyze.cost.hits_lost import ListLoss
from recstress.analyze.exploring.readings import Latency, Reading
from recstress.analyze.statistics.intervals import Interval
from recstress.analyze.witnesses.aftermath import Lingering
from recstress.analyze.witnesses.kinds_of_harm import Kind
from recstress.analyze.witnesses.planting import Planted
from recstress.verdict import Verdict

LATENCY, RESET, SILENCE, OUTAGE, KILL = FAULTS = ("latency", "reset", "blackhole", "down", "kill")
STEP = 1.25  # from one added latency to the next
_FELT_MS = 5.0
_FIRST_WAITS = 10  # later ones may have queued behind these
_FEWEST_WAITS = 3


class Outcome(StrEnum):
    """From the mildest."""

    HOLDS = "holds"
    DEGRADES = "degrades"
    FAILS = "fails"
    STUCK = "stuck"

    @property
    def gravity(self) -> int:
        return list(Outcome).index(self)

    @property
    def verdict(self) -> Verdict:
        return Verdict.FAIL if self in (Outcome.FAILS, Outcome.STUCK) else Verdict.PASS


class Injection(NamedTuple):
    fault: str  # its kind
    dose: int | None = None  # the milliseconds of a latency


class Cell(Struct, frozen=True):
    fault: str
    dose: int | None
    outcome: Outcome
    error_rate: float
    reason: str | None  # of most failures, if they are too many
    undelivered: float  # the share of notifications that failed
    failed: str | None  # "requests" or "notifications", if too many did
    degraded: float | None
    hits_lost: float | None  # as a share of the hits while the fault lasts
    hits_lost_interval: Interval
    recovery_s: float | None  # None if it never recovered, or if that was not seen
    outlasts: Lingering | None
    repeat: str  # lines for the scenario

    @property
    def harm(self) -> tuple[int, float, float]:
        """Sorts cells from the mildest."""
        cost = (self.degraded or 0) if self.hits_lost is None else self.hits_lost
        return self.outcome.gravity, round(self.error_rate, 1), cost


class Rung(Struct, frozen=True):
    dose: int
    error_rate: float
    degraded: float | None
    latency_ms: float  # the median


class ServiceMap(Struct, frozen=True):
    name: str
    degrades_from_ms: int | None
    fails_from_ms: int | None
    timeout_ms: float | None  # after which the target gives up on it
    no_timeout_within_ms: float | None  # set if the target was seen to wait for as long as the service was silent
    felt: bool  # some fault changed the replies or their latency
    fallbacks: list[Kind]
    cells: list[Cell]
    latencies: list[Rung]
    not_tried: list[str]  # kinds of fault

    @property
    def worst(self) -> Cell | None:
        return max(self.cells, key=lambda cell: cell.harm, default=None)

    def worst_under(self, fault: str) -> Cell | None:
        """Of equals, the highest dose, since the recovery is timed after that."""
        cells = [cell for cell in self.cells if cell.fault == fault]
        return max(cells, key=lambda cell: (cell.outcome.gravity, cell.dose), default=None)


class Exploration(Struct, frozen=True):
    scenario: str
    target: str
    verdict: Verdict
    rate: float
    deadline_ms: float
    recovery_limit_s: float
    usual_latency_ms: float | None
    has_log: bool
    trials: int
    seconds: float
    services: list[ServiceMap]  # the most harmful first
    lists_not_judged: str | None
    blind_to: list[Planted]
    busy: float  # the share of the machine that other programs took, in the median trial
    problems: list[str]  # why it is incomplete
    notes: list[str]


@dataclass
class Tried:
    """All that is known so far of one service."""

    name: str
    faults: list[str]  # the kinds that it can be given
    readings: dict[Injection, Reading] = field(default_factory=dict)
    stuck: dict[Injection, Lingering | None] = field(default_factory=dict)  # None if it was only too slow to recover

    @property
    def ladder(self) -> dict[int, Reading]:
        """By added latency, from the least."""
        doses = sorted(each.dose for each in self.readings if each.dose)
        return {dose: self.readings[Injection(LATENCY, dose)] for dose in doses}

    @property
    def degrades_from_ms(self) -> int | None:
        """More latency does no less harm, so a lone burst of fallbacks lower down is the target's own hiccup."""
        best = None
        balance = most = 0
        for dose, reading in reversed(self.ladder.items()):
            if reading.lists.too_many:
                balance += 1
            elif reading.lists.share is not None and not reading.fails:
                balance -= 1
            if balance > most:
                best, most = dose, balance
        return best

    @property
    def in_doubt(self) -> list[Injection]:
        """Those with failures that the machine may have caused. A latency matters only if none is known to fail."""
        doubtful = [injection for injection, reading in self.readings.items() if reading.in_doubt]
        return [each for each in doubtful if not (each.dose and self.fails_from_ms)]

    @property
    def unwatched(self) -> list[Injection]:
        """Those after which the target was neither seen to recover nor to be stuck."""
        others = [each for each, reading in self.readings.items() if not each.dose and not reading.came_back]
        return [each for each in others if each not in self.stuck]

    @property
    def fails_from_ms(self) -> int | None:
        return next((dose for dose, reading in self.ladder.items() if reading.fails), None)


class _TimeOut(NamedTuple):
    after_ms: float | None = None
    none_within_ms: float | None = None


def _time_out(tried: Tried, usual: Latency) -> _TimeOut:
    """The service's own time is part of a time-out, so the least harmful latency understates it.

    It is rather how much longer a request takes when the service is silent than when its call fails at once.
    """
    degrades_from = tried.degrades_from_ms
    silence = tried.readings.get(Injection(SILENCE))
    reading = silence or tried.ladder.get(degrades_from or 0)
    if not reading:
        return _TimeOut()
    at_once_ms = min(
        [usual.median_ms, *(each.waits.latency.median_ms for each in tried.readings.values() if each.harms)]
    )
    at_least_ms = degrades_from / STEP if degrades_from else 0
    longer_than_ms = at_once_ms + at_least_ms / STEP if degrades_from else _noticeably_more(usual)
    waited = np.flatnonzero(reading.waits.early_ms > longer_than_ms)[:_FIRST_WAITS]
    if len(waited) < _FEWEST_WAITS:
        return _TimeOut()
    if silence and silence.waits.unanswered[waited].mean() > 0.5:
        return _TimeOut(none_within_ms=round(silence.waits.window_ms))
    # A busy machine only lengthens a wait. The very shortest may be a slow reply that did not call the service.
    second_shortest_ms = float(np.sort(reading.waits.early_ms[waited])[1])
    return _TimeOut(after_ms=round(max(second_shortest_ms - at_once_ms, at_least_ms), 1))


def _noticeably_more(usual: Latency) -> float:
    return max(usual.p95_ms + _FELT_MS, 1.5 * usual.p95_ms)


def _loss(tried: Tried, reading: Reading) -> ListLoss | None:
    """A trial has few hits, so those in which the service caused the same kind of fallback are taken together."""
    alike = [each.lists.loss for each in tried.readings.values() if each.lists.kinds == reading.lists.kinds]
    losses = list({loss.value: loss for loss in alike if loss}.values())
    if not losses:
        return None
    value = float(np.mean([loss.value for loss in losses]))
    below, above = np.linalg.norm([np.subtract(each.interval, each.value) for each in losses], axis=0) / len(losses)
    return ListLoss(value, [value - float(below), value + float(above)])


def _hits_lost(tried: Tried, reading: Reading) -> ListLoss | None:
    """A request that fails loses all its hits."""
    failed = reading.requests.share
    if not reading.lists.too_many:
        is_known = reading.lists.share is not None or reading.requests.too_many
        return ListLoss(failed, []) if is_known else None
    loss = _loss(tried, reading)
    if not loss:
        return None
    degraded = (1 - failed) * (reading.lists.share or 0)
    return ListLoss(failed + degraded * loss.value, [failed + degraded * end for end in loss.interval])


def _outcome(tried: Tried, injection: Injection) -> Outcome:
    reading = tried.readings[injection]
    if injection in tried.stuck:
        return Outcome.STUCK
    if reading.fails:
        return Outcome.FAILS
    return Outcome.DEGRADES if reading.lists.too_many else Outcome.HOLDS


def _cell(tried: Tried, injection: Injection, has_log: bool, repeat: str) -> Cell:
    reading = tried.readings[injection]
    failures = {"requests": reading.requests, "notifications": reading.notifications}
    failed = next((kind for kind, each in failures.items() if each.too_many), None)
    lost = _hits_lost(tried, reading) if has_log else None
    outlasts = tried.stuck.get(injection)
    return Cell(
        fault=injection.fault,
        dose=injection.dose,
        outcome=_outcome(tried, injection),
        error_rate=reading.requests.share,
        reason=failures[failed].reason if failed else None,
        undelivered=reading.notifications.share,
        failed=failed,
        degraded=reading.lists.share,
        hits_lost=lost.value if lost else None,
        hits_lost_interval=lost.interval if lost and lost.interval else None,
        recovery_s=round(reading.tail.seconds, 2) if reading.tail and reading.came_back and not outlasts else None,
        outlasts=outlasts,
        repeat=repeat,
    )


def service_map(tried: Tried, usual: Latency, has_log: bool, repeat: Callable[[str, Injection], str]) -> ServiceMap:
    """The cells of latency are those at which the outcome changes, and the highest."""
    ladder = tried.ladder
    telling = {tried.degrades_from_ms, tried.fails_from_ms, max(ladder, default=None), None}
    shown = [each for each in tried.readings if each.dose in telling or each in tried.stuck]
    shown.sort(key=lambda each: (FAULTS.index(each.fault), each.dose))
    readings = [tried.readings[each] for each in shown]
    felt = any(each.harms or each.waits.latency.p95_ms > _noticeably_more(usual) for each in readings)
    time_out = _time_out(tried, usual) if felt else _TimeOut()
    return ServiceMap(
        name=tried.name,
        degrades_from_ms=tried.degrades_from_ms,
        fails_from_ms=tried.fails_from_ms,
        timeout_ms=time_out.after_ms,
        no_timeout_within_ms=time_out.none_within_ms,
        felt=felt,
        fallbacks=list(
            dict.fromkeys(kind for each in readings if each.lists.too_many for kind in each.lists.kinds[:1])
        ),
        cells=[_cell(tried, each, has_log, repeat(tried.name, each)) for each in shown],
        latencies=[
            Rung(dose, it.requests.share, it.lists.share, it.waits.latency.median_ms) for dose, it in ladder.items()
        ],
        not_tried=[fault for fault in tried.faults if all(each.fault != fault for each in shown)],
    )


def most_harmful_first(services: list[ServiceMap]) -> list[ServiceMap]:
    """Of two that lose about as much, that which takes less latency to do so comes first."""

    def harm(service: ServiceMap) -> tuple[float, ...]:
        if not service.worst:
            return (-1,)
        gravity, error_rate, cost = service.worst.harm
        first_ms = min(filter(None, (service.degrades_from_ms, service.fails_from_ms)), default=np.inf)
        return gravity, error_rate, round(4 * cost), -first_ms

    return sorted(services, key=harm, reverse=True)
