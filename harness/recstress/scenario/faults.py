"""`[[faults]]`: what goes wrong on the network, for whom and when."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from recstress.scenario.units import Name, Seconds, Settings, Share, Size, Speed, Word

_NEEDS = {"latency": "latency", "bandwidth": "rate"}
_KEYS = {
    "latency": {"latency", "jitter", "direction"},
    "bandwidth": {"rate", "direction"},
    "slicer": {"size", "delay", "direction"},
    "reset": {"direction"},
    "blackhole": {"direction"},
    "truncate": {"size"},
    "down": set(),
}
MAX_REPEATS = 1000


class Fault(Settings):
    kind: Annotated[Literal["latency", "bandwidth", "slicer", "reset", "blackhole", "truncate", "down"], Word]
    name: Name = ""
    share: Share = 1
    start: Seconds = Field(default=0, alias="from")
    until: Seconds | None = None
    every: Seconds | None = Field(default=None, gt=0)
    target: Name | None = None
    link: Name | None = None
    direction: Annotated[Literal["upstream", "downstream"], Word] | None = None
    latency: Seconds | None = Field(default=None, le=3600)
    jitter: Seconds | None = None
    rate: Speed | None = Field(default=None, ge=1000)
    size: Size | None = Field(default=None, ge=1)
    delay: Seconds | None = Field(default=None, le=60)

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        for key in sorted(set().union(*_KEYS.values()) - _KEYS[self.kind]):
            if getattr(self, key) is not None:
                raise ValueError(f"a {self.kind} fault takes no {key}")
        if self.kind in _NEEDS and getattr(self, _NEEDS[self.kind]) is None:
            raise ValueError(f"a {self.kind} fault needs the key {_NEEDS[self.kind]}")
        if any(abs(value * 1000 - round(value * 1000)) > 1e-6 for value in (self.latency or 0, self.jitter or 0)):
            raise ValueError("Toxiproxy counts latency and jitter in whole milliseconds")
        if (self.jitter or 0) > (self.latency or 0):
            raise ValueError("jitter cannot exceed latency")
        if self.until is not None and self.until <= self.start:
            raise ValueError("until must come after from")
        if self.every is not None and (self.until is None or self.until - self.start >= self.every):
            raise ValueError("a fault that repeats needs an until, and a window shorter than every")
        if self.link and self.share != 1:
            raise ValueError("a fault on a link has no share: it hits all that crosses the link in its window")
        return self

    def repeats(self, length: float) -> int:
        return math.ceil((length - self.start) / self.every) if self.every else 1

    def windows(self, length: float) -> list[tuple[float, float]]:
        """The spans, within a run of this length, in which the fault is on."""
        end = length if self.until is None else self.until
        shifts = (repeat * (self.every or 0) for repeat in range(self.repeats(length)))
        return [(self.start + shift, min(end + shift, length)) for shift in shifts if self.start + shift < length]

    def hits(self, target: str) -> bool:
        return self.target in (None, target)
