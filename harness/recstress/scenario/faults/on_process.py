"""What the faults on a process have in common, and how they must fit the rest of the scenario."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

from recstress.errors import suggest
from recstress.scenario.faults.fault import Fault, OffTheNetwork
from recstress.scenario.targets import Service, Target
from recstress.scenario.units import Name


class OnProcess(OffTheNetwork):
    process: Name  # a target or a service that the run starts

    dooms: ClassVar[tuple[str, ...]]  # the failures that it causes if the process is the target

    @property
    def on_service(self) -> bool:
        return self.process != self.target

    @property
    def reasons(self) -> tuple[str, ...]:
        return () if self.on_service else self.dooms

    @property
    def strength(self) -> str:
        return f"of {self.process}"


def aim(fault: OnProcess, targets: Sequence[Target], services: Sequence[Service]) -> None:
    """Checks that the run starts its process. If that is a target, then the fault hits no other."""
    place = f"faults: {fault.name!r}: process {fault.process!r}"
    servers = [*targets, *services]
    named = [server for server in servers if server.name == fault.process]
    if not named:
        raise ValueError(f"{place} is not defined; {suggest(fault.process, [server.name for server in servers])}")
    if len(named) > 1:
        raise ValueError(f"{place} is both a target and a service; give each a name of its own")
    (server,) = named
    if not server.command and not (isinstance(server, Target) and server.algorithm):
        raise ValueError(
            f'{place} is not started by the run; give it a command, or use a fault of kind = "command" to reach it'
        )
    if isinstance(server, Target):
        if not fault.hits(server.name):
            raise ValueError(f"{place} is a target itself, so the fault takes no other target")
        fault.target = server.name


def check_turns(faults: Sequence[Fault], target: str, length: float) -> None:
    """A process cannot be paused and dead at once."""
    on_processes = [fault for fault in faults if isinstance(fault, OnProcess) and fault.hits(target)]
    for process in dict.fromkeys(fault.process for fault in on_processes):
        its_own = [fault for fault in on_processes if fault.process == process]
        turns = sorted((window, fault.name) for fault in its_own for window in fault.windows(length))
        for (earlier, first), (later, second) in pairwise(turns):
            if later.start < earlier.end or math.isclose(later.start, earlier.start):
                raise ValueError(
                    f"faults: {first!r} and {second!r} both act on {process} at {later.start:g}s; "
                    "let one end before the other begins"
                )
