"""A target that cannot be reached. It needs no toxic: it is a port on which nothing listens."""

from recstress.scenario.faults.fault import Connections, Fault
from recstress.taxonomy import UNANSWERED


class Down(Fault):
    kind: str = "down"

    @property
    def connections(self) -> Connections:
        return Connections(refused=True)

    @property
    def reasons(self) -> tuple[str, ...]:
        return UNANSWERED
