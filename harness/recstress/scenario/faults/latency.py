"""A delay, with or without jitter."""

import math
from itertools import pairwise
from typing import Any, Self

from pydantic import Field, model_validator

from recstress.scenario.faults.fault import Connections, Direction, Effect, Fault, Toxic
from recstress.scenario.units import Seconds


class Latency(Fault):
    kind: str = "latency"
    latency: Seconds = Field(le=3600)
    jitter: Seconds = 0
    direction: Direction = "downstream"

    dose = "latency"

    @property
    def connections(self) -> Connections:
        return Connections(shared=not self.jitter)  # with jitter, a long delay holds up the data behind it

    @property
    def strength(self) -> str:
        if self.jitter:
            return f"{self.latency * 1000:,.0f} ms ± {self.jitter * 1000:,.0f} ms"
        return f"{self.latency * 1000:,.0f} ms"

    def effects(self, *deadlines_ms: float) -> list[Effect]:
        latency, jitter = round(self.latency * 1000), round(self.jitter * 1000)
        least, most = latency - jitter, latency + jitter
        # Toxiproxy does not tell what jitter it drew. A range across a deadline becomes two, so that the plan knows
        # which requests are doomed. The cut leaves both halves an even width, as latency ± jitter needs.
        cuts = {least + 2 * math.ceil((deadline_ms - least) / 2) for deadline_ms in deadlines_ms}
        inside = sorted(cut for cut in cuts if least < cut < most)
        if not inside or not self.on_wire:
            return [self._between(least, most, self.share)]
        spans = pairwise([least, *inside, most])
        return [self._between(start, end, self.share * (end - start) / (most - least)) for start, end in spans]

    def _between(self, least: int, most: int, share: float) -> Effect:
        attributes = {"latency": (least + most) // 2, "jitter": (most - least) // 2}
        return Effect(share, Toxic("latency", self.direction, attributes), least, most)

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if "latency" not in table:
            raise ValueError("a latency fault needs the key latency")
        return table

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if any(abs(value * 1000 - round(value * 1000)) > 1e-6 for value in (self.latency, self.jitter)):
            raise ValueError("Toxiproxy counts latency and jitter in whole milliseconds")
        if self.jitter > self.latency:
            raise ValueError("jitter cannot exceed latency")
        return self
