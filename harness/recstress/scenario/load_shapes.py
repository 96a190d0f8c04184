"""`[load]`: how many messages are due when."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from recstress.scenario.units import Name, Seconds, Settings, Weight, one_of

MAX_RATE = 500_000
MAX_DURATION = 7 * 86400
MAX_MESSAGES = 100_000_000

Rate = Annotated[float, Field(ge=0, le=MAX_RATE)]

# Assumed: no hourly curve of a news publisher is public.
NEWS_DAY = (3, 2, 1.5, 1.2, 1.2, 2, 5, 9, 11, 11, 10.5, 11, 12, 11.5, 10.5, 10, 10, 10, 9.5, 9.5, 10, 9.5, 8, 5)


_RAMP_PIECES = 400
_TIMES_OF_DAY = ("night", "morning", "afternoon", "evening")


class Piece(NamedTuple):
    """A span of the run with a constant rate."""

    start: float
    end: float
    rate: float
    phase: str
    story: float = 0  # share of the views that go to a breaking story
    broke: float = 0  # when that story broke


class Load(Settings):
    """The shape says when messages are due. With a `log`, that says what they are; else they are simulated."""

    shape: str
    events: str | None = Field(default=None, alias="log")
    requests: str | None = None
    request_share: float = Field(default=1, ge=0, le=1)
    duration: Seconds | None = Field(default=None, gt=0)

    gradual: ClassVar[bool] = False  # its pieces stand in for a smooth curve, so their edges are no events
    start_hour: ClassVar[int] = 12  # of the simulated clock

    @property
    def log(self) -> str | None:
        """The file that the traffic comes from, whether it holds events or recorded requests."""
        return self.events or self.requests

    @property
    def length(self) -> float:
        """Seconds from the first due time to the last."""
        return self.duration or 10.0

    @property
    def length_known(self) -> bool:
        return True

    @property
    def last_day(self) -> int | None:
        """Of the simulated days. None if only the log can tell."""
        return None if self.log else 1

    @property
    def compression(self) -> float:
        """Seconds of the world's time in a second of the run."""
        return 1

    @abstractmethod
    def pieces(self) -> Iterator[Piece]: ...

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.length > MAX_DURATION:
            raise ValueError("a run lasts at most 7 days")
        if self.events and self.requests:
            raise ValueError("give log or requests, but not both")
        if self.request_share != 1 and not self.events:
            raise ValueError('request_share has no effect without log = "FILE"')
        return self


class Constant(Load):
    shape: str = "constant"
    rate: float = Field(default=200, gt=0, le=MAX_RATE)

    def pieces(self) -> Iterator[Piece]:
        yield Piece(0, self.length, self.rate, "steady")


class Step(Settings):
    rate: Rate
    duration: Seconds = Field(gt=0)
    name: Name | None = None


class Steps(Load):
    shape: str = "steps"
    steps: list[Step] = Field(default=[], max_length=1000)

    @property
    def length(self) -> float:
        return sum(step.duration for step in self.steps)

    def pieces(self) -> Iterator[Piece]:
        start = 0.0
        for number, step in enumerate(self.steps, 1):
            yield Piece(start, start + step.duration, step.rate, step.name or f"step-{number}")
            start += step.duration

    @model_validator(mode="after")
    def _has_steps(self) -> Self:
        if not any(step.rate for step in self.steps):
            raise ValueError('shape = "steps" needs steps = [{ rate = 50, duration = "5s" }, ...]')
        if self.duration:
            raise ValueError('duration has no effect with shape = "steps"; each step has its own')
        return self


class Ramp(Constant):
    shape: str = "ramp"
    start_rate: Rate = 0

    gradual = True

    def pieces(self) -> Iterator[Piece]:
        for index, (start, end) in enumerate(pairwise(np.linspace(0, self.length, _RAMP_PIECES + 1).tolist())):
            rate = self.start_rate + (self.rate - self.start_rate) * (index + 0.5) / _RAMP_PIECES
            yield Piece(start, end, rate, f"ramp-{4 * index // _RAMP_PIECES + 1}")


class Burst(Settings):
    day: int = Field(default=1, ge=1)
    hour: float = Field(ge=0, lt=24)
    hours: float = Field(default=1, gt=0, le=48)
    factor: float = Field(default=3, gt=1, le=1000)


class _BurstHours(NamedTuple):
    """From the first day's midnight."""

    start: float
    end: float
    factor: float


class Diurnal(Constant):
    shape: str = "diurnal"
    days: int = Field(default=1, ge=1, le=1000)
    hourly: list[Weight] = Field(default=list(NEWS_DAY), min_length=24, max_length=24)
    weekdays: list[Weight] = Field(default=[1, 1, 1, 1, 1, 0.7, 0.8], min_length=7, max_length=7)
    bursts: list[Burst] = Field(default=[], max_length=1000)

    start_hour = 0

    @property
    def last_day(self) -> int | None:
        return None if self.log else self.days

    @property
    def compression(self) -> float:
        return self.days * 86400 / self.length

    def pieces(self) -> Iterator[Piece]:
        hours = 24 * self.days
        weights = np.outer(np.resize(self.weekdays, self.days), self.hourly).ravel()
        rates = (self.rate * weights / weights.mean()).tolist()
        hour = self.length / hours
        bursts = []
        edges: set[float] = set(range(hours + 1))
        for given in self.bursts:
            start = 24 * (given.day - 1) + given.hour
            end = min(start + given.hours, hours)
            bursts.append(_BurstHours(start, end, given.factor))
            edges.update((start, end))
        for start, end in pairwise(sorted(edges)):
            piece = Piece(start * hour, end * hour, rates[int(start)], _TIMES_OF_DAY[int(start) % 24 // 6])
            for burst in bursts:
                if burst.start <= start < burst.end:
                    piece = piece._replace(
                        rate=piece.rate * burst.factor,
                        phase="burst",
                        story=1 - 1 / burst.factor,
                        broke=burst.start * hour,
                    )
            yield piece

    @model_validator(mode="after")
    def _has_traffic(self) -> Self:
        if not any(self.hourly) or not any(self.weekdays[: self.days]):
            raise ValueError("hourly and weekdays each need a weight above 0")
        if any(burst.day > self.days for burst in self.bursts):
            raise ValueError(f"a burst falls after the last day, which is day {self.days}")
        return self


class Replay(Load):
    """Each message is due at its time in the log, so there is no rate. It has a duration once the log has been read."""

    shape: str = "replay"
    speed: float = Field(default=1, ge=0.001, le=1e7)

    @property
    def length_known(self) -> bool:
        return self.duration is not None

    @property
    def compression(self) -> float:
        return self.speed

    def pieces(self) -> Iterator[Piece]:
        yield Piece(0, self.length, 0, "replay")

    @model_validator(mode="after")
    def _has_log(self) -> Self:
        if not self.log:
            raise ValueError('shape = "replay" needs log = "FILE" or requests = "FILE"')
        return self


SHAPES: tuple[type[Load], ...] = (Constant, Steps, Ramp, Diurnal, Replay)

if TYPE_CHECKING:
    AnyLoad = Load
else:
    AnyLoad = one_of(
        "shape", SHAPES, '{key} has no effect with shape = "{name}"; it belongs to shape = {homes}', "constant"
    )
