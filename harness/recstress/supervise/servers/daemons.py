"""The processes that a command leaves behind when it puts itself in the background."""

import os
import signal
import time
from contextlib import suppress

import psutil

from recstress.children import Watchdog
from recstress.supervise.watching.machine import listeners

MARK = "RECSTRESS_STARTED"  # a variable that a started command passes on to all that it starts


def _orphan_above(process: psutil.Process, since: float) -> psutil.Process | None:
    """The eldest forebear that started after `since`, if it has lost its parent."""
    parent = process.parent()
    while parent and parent.create_time() >= since:
        process = parent
        parent = process.parent()
    adopted = process.ppid() in {1, *(each.pid for each in psutil.Process().parents())}
    detached = os.getsid(process.pid) != os.getsid(0)  # unlike a later command of the user's shell
    return process if process.create_time() >= since and adopted and detached else None


def runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Daemons:
    def __init__(self, mark: str, port: int, since: float) -> None:
        """The command was started at `since`, and nothing listened on its port before."""
        self._mark = mark
        self._port = port
        self._since = since
        self._found: set[psutil.Process] = set()
        self._watchdogs: dict[int, Watchdog] = {}

    def look(self) -> None:
        """By the mark, and by the port, since nginx and Redis write over their environment."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.create_time() >= self._since and process.environ().get(MARK) == self._mark:
                    self._adopt(process)
        for pid in listeners({self._port}):
            with suppress(psutil.Error, OSError):
                if orphan := _orphan_above(psutil.Process(pid), self._since):
                    self._adopt(orphan)

    def _adopt(self, process: psutil.Process) -> None:
        with suppress(ProcessLookupError):
            group = os.getpgid(process.pid)
            if group != os.getpgrp():
                self._found.add(process)
                if group not in self._watchdogs:
                    self._watchdogs[group] = Watchdog(group)

    def living(self) -> list[psutil.Process]:
        return list(filter(runs, self._found.copy()))  # a fault's thread may be looking for more

    def stop(self, grace: float = 2.0) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            for watchdog in self._watchdogs.values():
                watchdog.signal(number)
            limit = time.monotonic() + grace
            while self.living() and time.monotonic() < limit:
                time.sleep(0.02)
        while self._watchdogs:
            _, watchdog = self._watchdogs.popitem()
            watchdog.dismiss()
