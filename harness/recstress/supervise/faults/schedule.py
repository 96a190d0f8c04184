"""When each fault starts and stops. What that takes is up to its actor."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple, Protocol

from recstress.errors import Refusal
from recstress.scenario.faults.fault import Fault

_TOO_LATE = 0.5  # seconds, after which the records no longer say rightly which messages met a fault


class Actor(Protocol):
    """Carries out some of a scenario's faults. `start` and `stop` may take long, and raise a Refusal if they fail."""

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
            if window.end < length and not fault.ends_by_itself:
                changes.append(_Change(window.end, False, place))
    return sorted(changes)


class _Track:
    """The changes of one actor, and the faults that it has in force."""

    def __init__(self, actor: Actor, length: float, clock: Clock, ended: threading.Event) -> None:
        self._actor = actor
        self._changes = _changes(actor.faults, length)
        self._clock = clock
        self._ended = ended
        self._thread: threading.Thread | None = None
        self._in_force: set[int] = set()
        self._failures: list[str] = []
        self._lateness: str | None = None

    def begin(self, origin: float) -> None:
        self._thread = threading.Thread(target=self._follow, args=[origin], daemon=True)
        self._thread.start()

    def _follow(self, origin: float) -> None:
        try:
            for change in self._changes:
                fault = self._actor.faults[change.fault]
                due = origin + change.second
                self._clock.wait_until(due, self._ended)
                if fault.takes_time and change.starts:  # it is marked when it acts, but must begin on time
                    self._note_if_late(due)
                if self._ended.is_set():
                    return
                if change.starts:
                    self._start(change.fault)
                if fault.ends_by_itself or not change.starts:
                    self._stop(change.fault)
                if not fault.takes_time:
                    self._note_if_late(due)
        except (Refusal, OSError) as failure:
            self._failures.append(str(failure))
            self._undo()

    def _note_if_late(self, due: float) -> None:
        late = self._clock.now() - due
        if late > _TOO_LATE:
            self._lateness = f"{self._actor.deed} {late:.1f} s late"

    def _start(self, fault: int) -> None:
        self._in_force.add(fault)
        self._actor.start(self._actor.faults[fault])

    def _stop(self, fault: int) -> None:
        self._in_force.discard(fault)
        self._actor.stop(self._actor.faults[fault])

    def _undo(self) -> None:
        for fault in sorted(self._in_force):
            try:
                self._stop(fault)
            except (Refusal, OSError) as failure:
                self._failures.append(str(failure))

    def end(self) -> None:
        if self._thread:
            self._thread.join()
        self._undo()

    def problems(self) -> list[str]:
        if trouble := self._actor.trouble():
            return [trouble]
        return self._failures or list(filter(None, [self._lateness]))


class FaultSchedule:
    """Each actor has a thread of its own, so that a slow one delays neither the load nor another actor."""

    def __init__(self, actors: Iterable[Actor], length: float, clock: Clock | None = None) -> None:
        self._ended = threading.Event()
        self._tracks = [_Track(actor, length, clock or _MonotonicClock(), self._ended) for actor in actors]

    def begin(self, origin: float) -> None:
        """`origin` is the moment at which the load starts. Returns at once."""
        for track in self._tracks:
            track.begin(origin)

    def end(self, tell: Callable[[str], None] = lambda _: None) -> None:
        """Stops all that is in force, so that what is sent after the load meets no fault. It may be called again."""
        self._ended.set()
        with ThreadPoolExecutor(len(self._tracks) or 1) as threads:
            endings = [threads.submit(track.end) for track in self._tracks]
            while wait(endings, timeout=0.2).not_done:
                tell("waiting for the faults to end")
        for ending in endings:
            ending.result()

    def problems(self) -> list[str]:
        """The reasons for which the faults were not as the scenario says."""
        return [problem for track in self._tracks for problem in track.problems()]
