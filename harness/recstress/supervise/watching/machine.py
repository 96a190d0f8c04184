"""How busy the machine is with other things during a load."""

import os
import re
import socket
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


def cpu_seconds(process: psutil.Process) -> float:
    """With those of its children that have ended."""
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def listeners(ports: set[int]) -> set[int]:
    """The processes that listen on these ports."""
    if not ports:
        return set()
    try:
        sockets = psutil.net_connections("tcp")
    except psutil.Error:  # some systems tell only root
        return set()
    listening = [each for each in sockets if each.status == "LISTEN"]
    return {each.pid for each in listening if each.pid and each.laddr and each.laddr.port in ports}


def local_servers() -> set[int]:
    """The processes that take connections. Behind a proxy on this machine, any of them may be the target.

    Where the system does not say who has a socket, that is every process of another user.
    Those that this process descends from are left out, since all work on the machine may descend from them too.
    """
    try:
        sockets = psutil.net_connections("all")
    except psutil.Error:  # some systems tell only root
        return set()
    serving = [each for each in sockets if each.status == "LISTEN" or (each.family == socket.AF_UNIX and each.laddr)]
    found = {each.pid for each in serving if each.pid}
    if os.getuid() and any(not each.pid for each in serving if each.status == "LISTEN"):
        processes = psutil.process_iter(["uids"])
        found |= {each.pid for each in processes if each.info["uids"] and each.info["uids"].real != os.getuid()}
    return found - {os.getpid(), *(each.pid for each in psutil.Process().parents())}


def _waiting() -> float | None:
    with suppress(OSError):
        if found := re.search(r"some .*total=(\d+)", Path("/proc/pressure/cpu").read_text()):
            return int(found[1]) / 1e6
    return None


def _with_descendants(roots: set[int]) -> list[psutil.Process]:
    processes = list(psutil.process_iter(["ppid"]))
    family = set(roots)
    while children := {each.pid for each in processes if each.info["ppid"] in family} - family:
        family |= children
    return [each for each in processes if each.pid in family]


class MachineWatch:
    """The run is the given processes, all their children, and the machine's servers if it has a local port."""

    def __init__(self, processes: Iterable[int], ports: set[int]) -> None:
        self._roots = set(processes)
        if ports:
            self._roots |= listeners(ports) | local_servers()
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(psutil.cpu_count() or 1)
        self._cores = set(usable)
        self._first = self._read()

    def _read(self) -> _Reading:
        ours = 0.0
        for member in _with_descendants(self._roots):
            with suppress(psutil.Error):
                ours += cpu_seconds(member)
        cores = [times for number, times in enumerate(psutil.cpu_times(percpu=True)) if number in self._cores]
        idle = sum(times.idle + getattr(times, "iowait", 0) for times in cores)
        stolen = sum(getattr(times, "steal", 0) for times in cores)
        return _Reading(monotonic(), idle, stolen, ours, _waiting())

    def so_far(self) -> Busy:
        first = self._first
        last = self._read()
        wall = last.at - first.at
        available = wall * len(self._cores)
        stolen = last.stolen - first.stolen
        others = available - (last.idle - first.idle) - stolen - max(last.ours - first.ours, 0)
        waiting = None
        if first.waiting is not None and last.waiting is not None:
            waiting = _share(last.waiting - first.waiting, wall)
        return Busy(_share(others, available), _share(stolen, available), waiting)


def _share(seconds: float, whole: float) -> float:
    return round(min(max(seconds / whole, 0), 1), 4)
