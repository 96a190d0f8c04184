"""What the pacer hands a message to. Most often that is a pool."""

from collections import deque
from collections.abc import Sequence
from itertools import cycle
from typing import Protocol

from recstress.drive.sending.outcomes import Outcomes
from recstress.transport.clock import Clock
from recstress.transport.flight import Flight


class Lane(Protocol):
    def send(self, flight: Flight, now: float) -> None: ...

    def sweep(self, due_before: float) -> None:
        """Gives up on the messages that were due before the given time."""

    def drop_connections(self, keep: int = 0) -> None:
        """All but `keep` idle ones."""


class Spread:
    """A lane for each address of a name. They take the messages in turn."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self._lanes, self._turns = lanes, cycle(lanes)

    def send(self, flight: Flight, now: float) -> None:
        next(self._turns).send(flight, now)

    def sweep(self, due_before: float) -> None:
        for lane in self._lanes:
            lane.sweep(due_before)

    def drop_connections(self, keep: int = 0) -> None:
        for lane in self._lanes:
            lane.drop_connections(keep)


class Void:
    """For what a fault swallows on the way in. Toxiproxy would leave the target holding a silent connection."""

    def __init__(self, clock: Clock, outcomes: Outcomes, reason: str) -> None:
        self._clock, self._outcomes, self._reason = clock, outcomes, reason
        self._waiting: deque[Flight] = deque()

    def send(self, flight: Flight, now: float) -> None:
        flight.sent, flight.request = now, b""
        self._waiting.append(flight)

    def sweep(self, due_before: float) -> None:
        while self._waiting and self._waiting[0].due < due_before:
            self._outcomes.add(self._waiting.popleft(), self._clock.now(), self._reason)

    def drop_connections(self, keep: int = 0) -> None:
        """It has none."""
