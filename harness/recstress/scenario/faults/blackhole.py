"""Data that vanishes, on a connection that stays open."""

from recstress.scenario.faults.fault import Connections, Direction, Fault, Toxic
from recstress.taxonomy import UNANSWERED


class Blackhole(Fault):
    kind: str = "blackhole"
    direction: Direction = "upstream"  # so that the outcome does not depend on the target

    connections = Connections(lost=True, corrupted=True)

    @property
    def reasons(self) -> tuple[str, ...]:
        return UNANSWERED

    def toxic(self) -> Toxic:
        return Toxic("timeout", self.direction, {"timeout": 0})
