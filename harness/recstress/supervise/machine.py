"""How busy the machine is with other things during a load."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import psutil

from recstress.records.manifest import Busy


class _Reading(NamedTuple):
    """All in seconds, from any origin."""

    at: float
    idle: float
    stolen: float
    ours: float
    waiting: float | None


def listeners(ports: set[int]) -> set[int]:
    with suppress(psutil.Error):  # some systems tell only root
        sockets = psutil.net_connections("tcp") if ports else []
        return {each.pid for each in sockets if each.pid and each.status == "LISTEN" and each.laddr[1] in ports}  # type: ignore[misc]
    return set()


def _waiting() -> float | None:
    with suppress(OSError):
        if found := re.search(r"some .*total=(\d+)", Path("/proc/pressure/cpu").read_text()):
            return int(found[1]) / 1e6
    return None


class MachineWatch:
    """The run is the given processes, those that listen on the given local ports, and all their children."""

    def __init__(self, processes: Iterable[int], ports: set[int]) -> None:
        self._roots = {*processes, *listeners(ports)}
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(psutil.cpu_count() or 1)
        self._cores = set(usable)
        self._first = self._read()

    def _read(self) -> _Reading:
        family: set[psutil.Process] = set()
        for pid in self._roots:
            with suppress(psutil.Error):
                root = psutil.Process(pid)
                family |= {root, *root.children(recursive=True)}
        ours = 0.0
        for member in family:
            with suppress(psutil.Error):
                ours += sum(member.cpu_times()[:4])
        cores = [times for number, times in enumerate(psutil.cpu_times(percpu=True)) if number in self._cores]
        idle = sum(times.idle + getattr(times, "iowait", 0) for times in cores)
        return _Reading(monotonic(), idle, sum(getattr(times, "steal", 0) for times in cores), ours, _waiting())

    def so_far(self) -> Busy:
        first, last = self._first, self._read()
        wall = last.at - first.at
        available, stolen = wall * len(self._cores), last.stolen - first.stolen
        others = available - (last.idle - first.idle) - stolen - max(last.ours - first.ours, 0)
        waiting = None if first.waiting is None or last.waiting is None else _share(last.waiting - first.waiting, wall)
        return Busy(_share(others, available), _share(stolen, available), waiting)


def _share(part: float, whole: float) -> float:
    return round(min(max(part / whole, 0), 1), 4)
