"""A process that dies without warning, and is started again when the window ends."""

from recstress.scenario.faults.on_process import OnProcess
from recstress.taxonomy import UNANSWERED


class Kill(OnProcess):
    kind: str = "kill"

    dooms = UNANSWERED
