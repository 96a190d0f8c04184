"""What each fault of one trial did. The requests before the first fault show how the target usually fares."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from recstress.analyze.cost.hits_lost import ListLoss, lost_by_a_degraded_list
from recstress.analyze.lists.after_faults import Event, Troubles
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.one_list import NEARLY_ALL
from recstress.analyze.measures.recovery import fallback_marks, lists_are_judged
from recstress.analyze.statistics.tails import Marked, Tail
from recstress.analyze.witnesses.aftermath import Lingering
from recstress.analyze.witnesses.chance import Rate
from recstress.analyze.witnesses.kinds_of_harm import Kind
from recstress.analyze.witnesses.planting import Planted
from recstress.records.folder import RunFolder
from recstress.records.parts import parts_of
from recstress.scenario.faults.fault import Fault, Window

_SETTLES_S = 0.03  # after which a fault is surely on
_FEWEST_FAILED = 3
_SURELY_FAILING = 0.4  # of the messages; fewer may have met a hiccup of the machine
_STALLED = 0.1  # of the deadline, by which a tenth of the messages went out late
_FEWEST_LISTS = 5
_CHANCE = 0.001
_USUAL_DELIVERY = 0.99


class Failures(NamedTuple):
    """Of requests, or of notifications. They sort from the mildest."""

    too_many: bool
    in_doubt: bool  # there would be too many, but the machine stalled at that time
    share: float
    reason: str  # the commonest


class ListHarm(NamedTuple):
    too_many: bool
    share: float | None
    kinds: tuple[Kind, ...]
    loss: ListLoss | None


class Latency(NamedTuple):
    """Behind a cache, only the slower requests may call a service at all."""

    median_ms: float
    p95_ms: float

    @classmethod
    def of(cls, requests: pd.DataFrame) -> "Latency":
        return cls(*requests["latency_ms"].quantile([0.5, 0.95]).fillna(0).tolist())


class Waits(NamedTuple):
    latency: Latency
    early_ms: np.ndarray  # for each request in the first half of the window
    unanswered: np.ndarray  # whether each of those was still waiting when the fault ended
    window_ms: float


@dataclass(frozen=True)
class Reading:
    requests: Failures
    notifications: Failures
    lists: ListHarm
    waits: Waits
    tail: Tail | None  # None if the next fault followed at once
    watched_s: float

    @property
    def fails(self) -> bool:
        return self.requests.too_many or self.notifications.too_many

    @property
    def fails_surely(self) -> bool:
        return self.fails and max(self.requests.share, self.notifications.share) >= _SURELY_FAILING

    @property
    def in_doubt(self) -> bool:
        return not self.fails and (self.requests.in_doubt or self.notifications.in_doubt)

    @property
    def came_back(self) -> bool:
        return bool(self.tail and self.tail.ended)

    @property
    def harms(self) -> bool:
        return self.fails or self.lists.too_many


class Usual(NamedTuple):
    error_rate: float
    fallback_share: float  # of users who got one and the same list, or of replies with a label that has a gate
    one_list: bool  # nearly all users got the same, which is wrong for this target
    latency: Latency
    requests_per_s: float


@dataclass(frozen=True)
class Observation:
    """Of one trial. Where the target has several calls, each figure is that of the call which fared worst."""

    readings: list[Reading]  # in the order of the faults
    usual: Usual
    outlasts: Lingering | None  # the harm that was still there once the load was over
    unjudged: str | None  # why degraded lists could not be seen
    blind_to: tuple[Planted, ...]
    busy: float  # the share of the machine that other programs took


def _failed(messages: pd.DataFrame, allowed: float) -> Marked:
    counts = messages["count"].to_numpy(np.int64)
    return Marked(messages["due_s"].to_numpy(), counts * (messages["code"].to_numpy() != 0), counts, allowed)


def _during(messages: pd.DataFrame, window: Window) -> pd.DataFrame:
    return messages.iloc[slice(*np.searchsorted(messages["due_s"], window))]


class _Part:
    """One call or page. Failures that the harness may have caused are left out."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self._gates = gates = records.scenario.gates
        self._troubles = Troubles(records.folder, records.target)
        self._requests = records.best_case.requests
        self._notifications = records.best_case.planned_notifications.sort_values("due_s")
        self._undelivered = 1 - (_USUAL_DELIVERY if gates.delivery is None else gates.delivery)
        self._errors = [_failed(self._requests, gates.error_rate), _failed(self._notifications, self._undelivered)]
        self._marked = fallback_marks(records)
        self.judgement = records.evidence.witnesses if records.has_lists else None
        witnesses = self.judgement.summary if self.judgement else None
        self._kinds = tuple(witnesses.kinds) if witnesses else ()
        self._loss = lost_by_a_degraded_list(records)

    def usual(self) -> Usual:
        start, end = self._troubles.before_the_faults
        start = max(start, self.records.scenario.warm_up)
        settled = Window((start + end) / 2, end)  # the connections are open by then
        before = self.records.where(self.records.requests["due_s"] < end)
        one_list = MEASURES["one_list"].estimate(before).value or 0.0
        return Usual(
            error_rate=_failed(self._requests, 0).between(*settled).share,
            fallback_share=max([one_list, *(series.between(start, end).share for series in self._marked)]),
            one_list=one_list > NEARLY_ALL and bool(self.judgement and self.judgement.testimony.personal),
            latency=Latency.of(_during(self.records.requests, settled)),
            requests_per_s=self.records.count / (self._troubles.length - self.records.scenario.warm_up),
        )

    def read(self, fault: Fault) -> Reading:
        (window,) = self.records.folder.windows(fault, self.records.target)
        event = Event(window.end, fault.name)
        watch = self._troubles.watch(event)
        # A request at the very end may have met the next fault, or none.
        inner = Window(window.start + _SETTLES_S, window.end - min(self.records.scenario.deadline, _length(window) / 4))
        tail = None
        failing = Window(window.start, inner.end)
        if _length(watch):
            tail = self._troubles.tail(event, [*self._errors, *self._marked])
            failing = Window(window.start, window.end + self._troubles.tail(event, self._errors).seconds)
        return Reading(
            requests=self._failures(self._requests, self._gates.error_rate, failing),
            notifications=self._failures(self._notifications, self._undelivered, failing),
            lists=self._list_harm(inner, event),
            waits=self._waits(inner, window),
            tail=tail,
            watched_s=_length(watch),
        )

    def _failures(self, messages: pd.DataFrame, allowed: float, window: Window) -> Failures:
        series = _failed(messages, allowed)
        found = series.between(*window)
        usual = series.between(*self._troubles.before_the_faults).share
        too_many = found.marked.sum() >= _FEWEST_FAILED and found.share > allowed + 2 * usual
        if not too_many:
            return Failures(False, False, found.share, "")
        during = _during(messages, window)
        stalled = during["send_lag_ms"].quantile(0.9) > _STALLED * self.records.scenario.deadline * 1000
        in_doubt = bool(stalled and found.share < _SURELY_FAILING)
        return Failures(not in_doubt, in_doubt, found.share, str(during["reason"][during["code"] != 0].mode()[0]))

    def _list_harm(self, window: Window, event: Event) -> ListHarm:
        """By the mark that surely shows the most."""
        excesses = []
        too_many = False
        for series in self._marked:
            found = series.between(*window)
            if found.total < _FEWEST_LISTS:
                continue
            usual = max(series.between(*self._troubles.before_the_faults).share, series.in_calm)
            excesses.append(Rate.of(found.share, found.total).beyond(Rate(usual, usual, usual)))
            at_most = max(self._troubles.usual_share(series, event), series.allowed / 5)
            by_chance = scipy.stats.binom.sf(found.marked.sum() - 1, found.total, at_most)
            too_many |= bool(excesses[-1].value > series.allowed and by_chance < _CHANCE)
        share = None
        if excesses:
            share = max(excesses, key=lambda rate: (rate.low, rate.value)).value
        elif lists_are_judged(self.records) and len(_during(self.records.listed.requests, window)) >= _FEWEST_LISTS:
            share = None if self.judgement and self.judgement.marked else 0.0
        return ListHarm(too_many, share, self._kinds, self._loss)

    def _waits(self, inner: Window, window: Window) -> Waits:
        early = _during(self.records.requests, Window(window.start, window.start + _length(window) / 2))
        unanswered = early["answered_s"].to_numpy() >= window.end - _SETTLES_S
        latency = Latency.of(_during(self.records.requests, inner))
        return Waits(latency, early["latency_ms"].to_numpy(), unanswered, _length(window) * 1000)


def _length(window: Window) -> float:
    return window.end - window.start


def _worst(readings: list[Reading]) -> Reading:
    """Of one fault, from its reading for each call."""
    most_harmed = max(readings, key=lambda each: (each.requests.too_many, each.lists.too_many, each.waits.latency))
    tails = [each.tail for each in readings if each.tail]
    return Reading(
        requests=max(each.requests for each in readings),
        notifications=max(each.notifications for each in readings),
        lists=max((each.lists for each in readings), key=lambda it: (it.too_many, it.share is not None, it.share)),
        waits=most_harmed.waits,
        tail=max(tails, key=lambda tail: tail.seconds, default=None),
        watched_s=most_harmed.watched_s,
    )


def _outlasting(parts: list[_Part], has_ended: bool) -> Lingering | None:
    if has_ended:
        return Lingering.FAILING
    for judgement in filter(None, (part.judgement for part in parts)):
        if judgement.aftermath:
            return judgement.aftermath.what
        if judgement.mended is False:
            return Lingering.STUCK
    return None


def _why_unjudged(parts: list[_Part]) -> str | None:
    reasons = [part.judgement.reason for part in parts if part.judgement and not lists_are_judged(part.records)]
    if reasons:
        return reasons[0]
    if any(lists_are_judged(part.records) for part in parts):
        return None
    return "the scenario does not say where the items are in a reply"


def observe(folder: RunFolder) -> Observation:
    """The trial has one target, and its faults follow one another."""
    (target,) = folder.scenario.targets
    folders: list[RunFolder] = [*parts_of(folder, target.name).values()] or [folder]
    parts = [_Part(Records.of(each, target.name)) for each in folders]
    usuals = [part.usual() for part in parts]
    sights = [each for part in parts if part.judgement for each in part.judgement.sights.items()]
    has_ended = target.name in folder.manifest.crashes or target.name in folder.manifest.dead
    return Observation(
        readings=[_worst([part.read(fault) for part in parts]) for fault in folder.scenario.faults],
        usual=Usual(*map(max, zip(*usuals, strict=True))),
        outlasts=_outlasting(parts, has_ended),
        unjudged=_why_unjudged(parts),
        blind_to=tuple(dict.fromkeys(kind for kind, sight in sights if sight.least is None)),
        busy=max((each.others + each.stolen for each in folder.manifest.busy.values()), default=0),
    )
