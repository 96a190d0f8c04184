"""A process that is asked to end, and is started again once it has."""

from recstress.scenario.faults.on_process import OnProcess
from recstress.scenario.units import Seconds
from recstress.taxonomy import UNANSWERED


class Restart(OnProcess):
    kind: str = "restart"
    grace: Seconds = 10  # between SIGTERM and SIGKILL

    dooms = UNANSWERED

    @property
    def ends_by_itself(self) -> bool:
        return self.until is None
