"""A limit on the bytes a second of each connection."""

from pydantic import Field

from recstress.scenario.faults.fault import Direction, Fault, Toxic
from recstress.scenario.units import Speed


class Bandwidth(Fault):
    kind: str = "bandwidth"
    rate: Speed = Field(ge=1000)
    direction: Direction = "downstream"

    dose = "rate"

    @property
    def strength(self) -> str:
        return f"{self.rate / 1000:,.10g} KB/s per connection"

    def toxic(self) -> Toxic:
        return Toxic("bandwidth", self.direction, {"rate": round(self.rate / 1000)})
