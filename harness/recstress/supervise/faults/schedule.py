"""When each fault starts and stops. What that takes is up to its actor."""

import threading
import time
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol

from recstress.errors import Refusal
from recstress.scenario.faults.fault import Fault

_TOO_LATE = 0.5  # seconds, after which the records no longer say rightly which messages met a fault


class Actor(Protocol):
    """Carries out some of a scenario's faults. `start` and `stop` raise a Refusal if they fail."""

    @property
    def faults(self) -> Sequence[Fault]: ...

    @property
    def deed(self) -> str:
        """What it does, as the beginning of a sentence that ends with "2 s late"."""

    def start(self, fault: Fault) -> None: ...

    def stop(self, fault: Fault) -> None:
        """Called once for each start, even for one that failed, since that may have been half done."""

    def trouble(self) -> str | None:
        """What has gone wrong with the actor itself, if anything has."""


class Clock(Protocol):
    def now(self) -> float: ...

    def wait_until(self, moment: float, ended: threading.Event) -> None:
        """Or until `ended` is set."""


class _MonotonicClock:
    def now(self) -> float:
        return time.monotonic()

    def wait_until(self, moment: float, ended: threading.Event) -> None:
        ended.wait(moment - self.now())


class _Change(NamedTuple):
    """They sort so that at one moment, what stops comes before what starts."""

    second: float
    starts: bool
    fault: int  # its place among the actor's faults


def _changes(faults: Sequence[Fault], length: float) -> list[_Change]:
    """A window that lasts to the end of the run stays open until the last replies are in."""
    changes = []
    for place, fault in enumerate(faults):
        for window in fault.windows(length):
            changes.append(_Change(window.start, True, place))
            if window.end < length:
                changes.append(_Change(window.end, False, place))
    return sorted(changes)


class _Track:
    """The changes of one actor, and the faults that it has in force."""

    def __init__(self, actor: Actor, length: float) -> None:
        self._actor = actor
        self._changes = _changes(actor.faults, length)
        self._in_force: set[int] = set()
        self._problem: str | None = None

    def follow(self, origin: float, clock: Clock, ended: threading.Event) -> None:
        try:
            for second, changes in groupby(self._changes, key=lambda change: change.second):
                clock.wait_until(origin + second, ended)
                if ended.is_set():
                    return
                for change in changes:
                    if change.starts:
                        self._start(change.fault)
                    else:
                        self._stop(change.fault)
                late = clock.now() - origin - second
                if late > _TOO_LATE:
                    self._problem = f"{self._actor.deed} {late:.1f} s late"
        except Refusal as refusal:
            self._problem = str(refusal)

    def _start(self, fault: int) -> None:
        self._in_force.add(fault)
        self._actor.start(self._actor.faults[fault])

    def _stop(self, fault: int) -> None:
        self._in_force.discard(fault)
        self._actor.stop(self._actor.faults[fault])

    def undo(self) -> None:
        for fault in sorted(self._in_force):
            try:
                self._stop(fault)
            except Refusal as refusal:
                self._problem = self._problem or str(refusal)

    def problem(self) -> str | None:
        return self._actor.trouble() or self._problem


class FaultSchedule:
    """Each actor has a thread of its own, so that a slow one delays neither the load nor another actor."""

    def __init__(self, actors: Iterable[Actor], length: float, clock: Clock | None = None) -> None:
        self._tracks = [_Track(actor, length) for actor in actors]
        self._clock = clock or _MonotonicClock()
        self._ended = threading.Event()
        self._threads: list[threading.Thread] = []

    def begin(self, origin: float) -> None:
        """`origin` is the moment at which the load starts. Returns at once."""
        for track in self._tracks:
            thread = threading.Thread(target=track.follow, args=[origin, self._clock, self._ended], daemon=True)
            thread.start()
            self._threads.append(thread)

    def end(self) -> None:
        """Stops all that is in force, so that what is sent after the load meets no fault. It may be called again."""
        self._ended.set()
        for thread in self._threads:
            thread.join()
        for track in self._tracks:
            track.undo()

    def problems(self) -> list[str]:
        """The reasons for which the faults were not as the scenario says."""
        return list(filter(None, (track.problem() for track in self._tracks)))
