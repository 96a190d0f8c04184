"""Data that comes in small pieces, with a pause after each."""

from pydantic import Field

from recstress.scenario.faults.fault import Direction, Fault, Toxic
from recstress.scenario.units import Seconds, Size


class Slicer(Fault):
    kind: str = "slicer"
    size: Size = Field(default=16, ge=1)
    delay: Seconds = Field(default=0.001, le=60)
    direction: Direction = "downstream"

    dose = "size"

    @property
    def strength(self) -> str:
        return f"{self.size:,} B"

    def toxic(self) -> Toxic:
        attributes = {"average_size": self.size, "size_variation": 0, "delay": round(self.delay * 1e6)}
        return Toxic("slicer", self.direction, attributes)
