"""A server that the run starts: its log, its use of CPU and memory, and its end."""

import os
import re
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import IO

import psutil

from recstress.children import Child
from recstress.errors import Refusal
from recstress.records.manifest import Usage
from recstress.scenario.targets import Started
from recstress.secret import Secrets

MAX_LOG = 20 * 2**20
_MOST_READINGS = 1000


class Process:
    def __init__(
        self, spec: Started, places: Mapping[str, str], folder: str, secrets: Secrets, log: Path | None
    ) -> None:
        """`places` holds the values of the placeholders in the command and its environment."""

        def fill(text: str) -> str:
            return secrets.expand(re.sub(r"(?<!\$)\{([^{}]+)\}", lambda match: places.get(match[1], match[0]), text))

        self._spec, self._secrets = spec, secrets
        environment = os.environ | {name: fill(value) for name, value in spec.env.items()}
        command = [fill(word) for word in spec.command]
        self._child = Child(command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self._tail: deque[str] = deque(maxlen=8)
        self._copier = threading.Thread(target=self._copy, args=[self._child.process.stdout, log], daemon=True)
        self._copier.start()
        self.usage = Usage()
        self._cpu: tuple[float, float] | None = None
        self._interval = 0.5

    def _copy(self, output: IO[bytes], log: Path | None) -> None:
        """Always reads on, even when the log is full, or the server would block on its output."""
        room = MAX_LOG if log else 0
        with output:
            for line in iter(lambda: output.readline(2**16), b""):
                self._tail.append(text := line.decode(errors="replace"))
                if log and room > 0:
                    room -= len(line)
                    with suppress(OSError):
                        log.parent.mkdir(exist_ok=True)
                        with log.open("a", encoding="utf-8") as file:
                            file.write(self._secrets.mask(text) + ("" if room > 0 else "[the log is cut here]\n"))

    def wait_until_ready(self, host: str, port: int, interrupted: Callable[[], bool]) -> None:
        limit = monotonic() + self._spec.ready_within
        while not self._child.wait_for_port(host, port, 0.2):
            if self.status is not None or monotonic() > limit or interrupted():
                what = "accepted no connection in time" if self.status is None else f"ended with status {self.status}"
                self.stop()
                said = self._secrets.mask("".join(self._tail))[-1500:].rstrip()
                raise Refusal(
                    f"{self._spec.name} {what} before it was ready on port {port}" + (f":\n{said}" if said else "")
                )

    @property
    def status(self) -> int | None:
        return self._child.process.poll()

    def measure(self, at_s: float) -> None:
        if self._cpu and at_s - self._cpu[0] < self._interval:
            return
        with suppress(psutil.Error):
            root = psutil.Process(self._child.process.pid)
            family = [root, *root.children(recursive=True)]
            cpu = sum(sum(member.cpu_times()[:4]) for member in family)
            if self._cpu:
                self.usage.memory_mb.append(round(sum(member.memory_info().rss for member in family) / 2**20, 1))
                self.usage.cpu_percent.append(round(max(0, cpu - self._cpu[1]) / (at_s - self._cpu[0]) * 100, 1))
                self.usage.at_s.append(round(at_s, 2))
            self._cpu = at_s, cpu
        if len(self.usage.at_s) > _MOST_READINGS:
            self._interval *= 2
            for readings in (self.usage.at_s, self.usage.cpu_percent, self.usage.memory_mb):
                del readings[::2]

    def stop(self) -> None:
        self._child.stop()
        self._copier.join(1)
