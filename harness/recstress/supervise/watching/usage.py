"""The CPU and memory of a server that the run started, twice a second at first and less often in a long run."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from recstress.records.manifest import Usage
from recstress.supervise.watching.machine import cpu_seconds

_MOST_READINGS = 1000


class _Reading(NamedTuple):
    at_s: float
    used_s: dict[psutil.Process, float]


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
            reading = _Reading(at_s, {member: cpu_seconds(member) for member in self._family()})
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
        each_used_s = [used_s - before.used_s.get(member, 0) for member, used_s in after.used_s.items()]
        self.usage.memory_mb.append(round(memory / 2**20, 1))
        self.usage.cpu_percent.append(percent(sum(after.used_s.values()) - sum(before.used_s.values())))
        self.usage.busiest_percent.append(percent(max(each_used_s, default=0)))
        self.usage.at_s.append(round(after.at_s, 2))
