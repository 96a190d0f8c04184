"""A reply that is cut off."""

from pydantic import Field

from recstress.scenario.faults.fault import Connections, Fault, Toxic
from recstress.scenario.units import Size
from recstress.taxonomy import UNANSWERED


class Truncate(Fault):
    kind: str = "truncate"
    size: Size = Field(default=24, ge=1)

    connections = Connections(lost=True, reusable=False)  # Toxiproxy counts the bytes over a connection's life

    @property
    def reasons(self) -> tuple[str, ...]:
        return UNANSWERED

    @property
    def strength(self) -> str:
        return f"{self.size:,} B"

    def toxic(self) -> Toxic:
        return Toxic("limit_data", "downstream", {"bytes": self.size})
