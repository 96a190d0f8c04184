"""The actor for the faults on one process that the run has started, and on all that descend from it."""

import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic, sleep

import psutil

from recstress.children import Watchdog
from recstress.errors import Refusal
from recstress.scenario.faults.fault import Fault
from recstress.scenario.faults.pause import Pause
from recstress.scenario.faults.restart import Restart
from recstress.supervise.faults.windows import RealWindows
from recstress.supervise.servers.daemons import runs
from recstress.supervise.servers.processes import Process

_TIME_TO_DIE = 10.0  # after SIGKILL; a large process takes seconds to give up its memory


def _wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    limit = monotonic() + seconds
    while not condition():
        if monotonic() > limit:
            return False
        sleep(0.01)
    return True


def _may_listen(process: psutil.Process, port: int) -> bool:
    try:
        sockets = process.net_connections("tcp")
    except psutil.AccessDenied:
        return True
    except psutil.Error:
        return False
    return any(each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == port for each in sockets)


class _Family:
    """A server's processes, signalled by their groups so that no new child slips through.

    Each group has a watchdog, so that none stays stopped if this process is killed.
    """

    def __init__(self, process: Process) -> None:
        self._members = process.family()
        groups = set()
        for member in self._members:
            with suppress(ProcessLookupError):
                groups.add(os.getpgid(member.pid))
        self._watchdogs = [Watchdog(group) for group in groups - {os.getpgrp()}]

    def signal(self, number: int) -> None:
        for watchdog in self._watchdogs:
            watchdog.signal(number)

    def has_ended(self) -> bool:
        return not any(map(runs, self._members))

    def dismiss(self) -> None:
        while self._watchdogs:
            self._watchdogs.pop().dismiss()


class ProcessFaults:
    def __init__(
        self,
        name: str,
        process: Process,
        faults: Sequence[Fault],
        windows: RealWindows,
        interrupted: Callable[[], bool],
    ) -> None:
        self.faults = faults
        self.deed = f"{name} was not back from one fault in time for the next, which was"
        self._name = name
        self._process = process
        self._windows = windows
        self._interrupted = interrupted
        self._family: _Family | None = None  # while a fault is on
        if not any(_may_listen(member, process.port) for member in process.family()):
            process.refuse_if_ended()
            raise Refusal(
                f"the fault {faults[0].name} cannot reach {name}: its port is held by a process that does not descend "
                'from its command, as with `docker run`; use a fault of kind = "command" instead'
            )

    def start(self, fault: Fault) -> None:
        if self._process.status is not None:  # it has crashed, and starting it again would hide that
            return
        self._family = family = _Family(self._process)
        self._windows.open(fault)
        if isinstance(fault, Pause):
            family.signal(signal.SIGSTOP)
            return
        self._process.expect_its_end()
        if isinstance(fault, Restart):
            family.signal(signal.SIGTERM)
            _wait_for(lambda: family.has_ended() or self._interrupted(), fault.grace)
        family.signal(signal.SIGKILL)
        self._process.stop()
        if not _wait_for(lambda: family.has_ended() and not self._process.accepts(), _TIME_TO_DIE):
            raise Refusal(f"the fault {fault.name} could not end {self._name}")
        family.dismiss()  # the numbers of its groups may soon belong to others

    def stop(self, fault: Fault) -> None:
        family, self._family = self._family, None
        if not family:
            return
        try:
            if isinstance(fault, Pause):
                family.signal(signal.SIGCONT)
            elif not self._interrupted():
                self._process.start_again(self._interrupted)
        finally:
            self._windows.close(fault)
            family.dismiss()

    def trouble(self) -> str | None:
        return None
