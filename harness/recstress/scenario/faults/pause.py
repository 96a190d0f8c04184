"""A process that stands still, while its connections stay open."""

from recstress.scenario.faults.on_process import OnProcess


class Pause(OnProcess):
    kind: str = "pause"

    dooms = ("late", "no_reply", "connect_timeout", "not_sent")
