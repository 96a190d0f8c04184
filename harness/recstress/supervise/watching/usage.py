"""The CPU and memory of a server that the run started, twice a second at first and less often in a long run."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from recstress.records.manifest import Usage
from recstress.supervise.watching.machine import cpu_seconds

_MOST_READINGS = 1000


class _Reading(NamedTuple):
    at_s: float
    used_s: dict[psutil.Process, float]
    wanted_s: dict[psutil.Process, float]  # with the time that it waited for a core


def _waited_s(process: psutil.Process) -> float:
    """Of its first thread. Only Linux tells."""
    try:
        _, waited_ns, _ = Path(f"/proc/{process.pid}/schedstat").read_text().split()
    except OSError:
        return 0
    return int(waited_ns) / 1e9


class Meter:
    def __init__(self, family: Callable[[], set[psutil.Process]]) -> None:
        """`family` gives the server's processes."""
        self._family = family
        self._last: _Reading | None = None
        self._interval = 0.5
        self.usage = Usage()

    def measure(self, at_s: float) -> None:
        if self._last and at_s - self._last.at_s < self._interval:
            return
        with suppress(psutil.Error):
            used_s = {member: cpu_seconds(member) for member in self._family()}
            reading = _Reading(at_s, used_s, {member: used + _waited_s(member) for member, used in used_s.items()})
            if self._last:
                self._add(self._last, reading)
            self._last = reading
        usage = self.usage
        if len(usage.at_s) > _MOST_READINGS:
            self._interval *= 2
            for readings in (usage.at_s, usage.cpu_percent, usage.busiest_percent, usage.memory_mb):
                del readings[::2]

    def _add(self, before: _Reading, after: _Reading) -> None:
        def percent(used_s: float) -> float:
            return round(100 * max(used_s, 0) / (after.at_s - before.at_s), 1)

        memory = sum(member.memory_info().rss for member in after.used_s)
        wanted_s = [seconds - before.wanted_s.get(member, 0) for member, seconds in after.wanted_s.items()]
        self.usage.memory_mb.append(round(memory / 2**20, 1))
        self.usage.cpu_percent.append(percent(sum(after.used_s.values()) - sum(before.used_s.values())))
        self.usage.busiest_percent.append(percent(max(wanted_s, default=0)))
        self.usage.at_s.append(round(after.at_s, 2))
