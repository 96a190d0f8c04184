"""Data that vanishes, on a connection that stays open."""

from recstress.scenario.faults.fault import Connections, Direction, Fault, Toxic
from recstress.taxonomy import UNANSWERED


class Blackhole(Fault):
    kind: str = "blackhole"
    direction: Direction = "upstream"  # so that the outcome does not depend on the target

    @property
    def connections(self) -> Connections:
        return Connections(swallowed=self.direction == "upstream", silent=True, lost=True, corrupted=True)

    @property
    def reasons(self) -> tuple[str, ...]:
        return UNANSWERED if self.direction == "upstream" else ("no_reply", "connect_timeout", "not_sent")

    def toxic(self) -> Toxic:
        return Toxic("timeout", self.direction, {"timeout": 0})
