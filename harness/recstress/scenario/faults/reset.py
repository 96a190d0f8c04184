"""A connection that is reset."""

from recstress.scenario.faults.fault import Connections, Direction, Fault, Toxic
from recstress.taxonomy import UNANSWERED


class Reset(Fault):
    kind: str = "reset"
    direction: Direction = "upstream"  # so that the outcome does not depend on the target

    @property
    def connections(self) -> Connections:
        return Connections(lost=True, corrupted=True)

    @property
    def reasons(self) -> tuple[str, ...]:
        return UNANSWERED if self.direction == "upstream" else ("reset",)

    def toxic(self) -> Toxic:
        return Toxic("reset_peer", self.direction, {"timeout": 0})
