"""What every kind of fault has: for whom and when it acts, and what a kind must say about itself."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from recstress.scenario.units import Name, Seconds, Settings, Share, Word

MAX_REPEATS = 1000
Direction = Annotated[Literal["upstream", "downstream"], Word]


class Toxic(NamedTuple):
    """In Toxiproxy's own terms."""

    type: str
    stream: str
    attributes: dict[str, int]

    @property
    def place(self) -> tuple[bool, str, list[int]]:
        """Sorts a chain. A latency toxic takes off the time that those before it have spent, so it goes first."""
        return self.type != "latency", self.type, list(self.attributes.values())


class Window(NamedTuple):
    """A span in which a fault is on, in seconds of the run. The end is not in it."""

    start: float
    end: float


class Effect(NamedTuple):
    """What a fault does to a share of the messages in its window. Most faults have one effect."""

    share: float
    toxic: Toxic | None
    least_ms: int = 0  # the delay that it adds to every message
    most_ms: int = 0


@dataclass(frozen=True)
class Connections:
    """What a fault means for the connections that carry it."""

    refused: bool = False  # nothing listens; if the fault hits every message, open connections are dropped too
    swallowed: bool = False  # no message gets to the target, so none is opened
    silent: bool = False  # no reply comes back
    lost: bool = False  # each message may cost a connection, so new ones are dialled all the time
    reusable: bool = True
    shared: bool = False  # requests that use one connection at the same time each meet it as they would alone
    corrupted: bool = False  # a stream that met the fault is spoilt, and must be dropped when the fault ends


class Fault(Settings):
    kind: str
    name: Name = ""
    share: Share = 1
    start: Seconds = Field(default=0, alias="from")
    until: Seconds | None = None
    every: Seconds | None = Field(default=None, gt=0)
    target: Name | None = None
    link: Name | None = None

    dose: ClassVar[str] = "share"  # the key that `recstress sweep` varies unless told another
    takes_time: ClassVar[bool] = False  # so its real windows are known only from the run, whose folder has them

    @property
    def on_wire(self) -> bool:
        """Whether the plan picks the messages that meet it. Any other is started and stopped by the supervisor."""
        return not self.link

    @property
    def on_service(self) -> bool:
        """Whether it troubles a service behind the target. Then it dooms no request, and falling back is right."""
        return bool(self.link)

    @property
    def ends_by_itself(self) -> bool:
        """Whether it is over once its work is done. Its planned windows are empty, since that takes an unknown time."""
        return False

    @property
    def connections(self) -> Connections:
        return Connections()

    @property
    def after_bytes(self) -> int:
        """It causes its `reasons` only once so many bytes have come back."""
        return 0

    @property
    def reasons(self) -> tuple[str, ...]:
        """The failures that it causes whatever the target does. A delay is accounted for by the effect's least_ms."""
        return ()

    @property
    def strength(self) -> str:
        """Its own settings, as a report shows them."""
        return ""

    def toxic(self) -> Toxic | None:
        return None

    def effects(self, *deadlines_ms: float) -> list[Effect]:
        return [Effect(self.share, self.toxic())]

    @model_validator(mode="after")
    def _has_a_window(self) -> Self:
        if self.until is not None and self.until <= self.start:
            raise ValueError("until must come after from")
        if self.every is not None and self._end(math.inf) - self.start >= self.every:
            raise ValueError("a fault that repeats needs an until, and a window shorter than every")
        if self.link and self.share != 1:
            raise ValueError("a fault on a link has no share: it hits all that crosses the link in its window")
        return self

    def _end(self, length: float) -> float:
        """Of its first window."""
        if self.ends_by_itself:
            return self.start
        return length if self.until is None else self.until

    def repeats(self, length: float) -> int:
        return math.ceil((length - self.start) / self.every) if self.every else 1

    def windows(self, length: float) -> list[Window]:
        """As they are planned, within a run of this length. The analysis asks `RunFolder.windows`."""
        end = self._end(length)
        windows = []
        for repeat in range(self.repeats(length)):
            shift = repeat * (self.every or 0)
            if self.start + shift < length:
                windows.append(Window(self.start + shift, min(end + shift, length)))
        return windows

    def is_on(self, second: float, length: float) -> bool:
        return any(window.start <= second < window.end for window in self.windows(length))

    def hits(self, target: str) -> bool:
        return self.target in (None, target)


class OffTheNetwork(Fault):
    """A fault that the supervisor carries out with a signal or a command."""

    takes_time = True

    @property
    def on_wire(self) -> bool:
        return False

    @model_validator(mode="after")
    def _hits_everything(self) -> Self:
        if self.link:
            raise ValueError(f"a {self.kind} fault takes no link, since it does not act on the network")
        if self.share != 1:
            raise ValueError(f"a {self.kind} fault has no share: all messages in its window meet it")
        return self
