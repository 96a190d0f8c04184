"""A server that the run starts: its log, its processes, and its end."""

import os
import re
import subprocess
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep

import psutil

from recstress.children import Child, accepts
from recstress.errors import Refusal
from recstress.scenario.targets import Started
from recstress.secret import Secrets
from recstress.supervise.servers.daemons import MARK, Daemons
from recstress.supervise.servers.output import Output
from recstress.supervise.watching.usage import Meter

_TIME_TO_FORK = 2.0  # a command that has ended well gets so long to show that it has left a server behind


def with_places(text: str, places: Mapping[str, str]) -> str:
    return re.sub(r"(?<!\$)\{([^{}]+)\}", lambda match: places.get(match[1], match[0]), text)


class Process:
    def __init__(
        self, spec: Started, host: str, places: Mapping[str, str], folder: str, secrets: Secrets, log: Path | None
    ) -> None:
        """`places` holds the values of the placeholders in the command and its environment."""

        def fill(text: str) -> str:
            return secrets.expand(with_places(text, places))

        self._spec = spec
        self._host = host
        self.port = int(places["port"])
        self._command = [fill(word) for word in spec.command]
        self._environment = os.environ | {name: fill(value) for name, value in spec.env.items()}
        self._folder = folder
        self._secrets = secrets
        self._log = log
        self._lock = threading.Lock()  # a fault's thread ends and starts it while the run watches it
        self._end_is_ours = False
        self.why_not_ready: Callable[[], str | None] = lambda: None  # a target's `ready` check takes its place
        self.meter = Meter(self.family)
        self._launch()

    def _launch(self) -> None:
        mark = uuid.uuid4().hex
        environment = self._environment | {MARK: mark}
        self._child = Child(
            self._command, cwd=self._folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert self._child.process.stdout
        self._output = Output(self._child.process.stdout, self._secrets, self._log)
        self._root = psutil.Process(self._child.process.pid)
        self._daemons = Daemons(mark, self.port, self._root.create_time())
        self._ended = False

    def accepts(self) -> bool:
        return accepts(self._host, self.port)

    def wait_until_ready(self, interrupted: Callable[[], bool]) -> None:
        if what := self._wait_for_its_port(interrupted):
            self._refuse(f"{what} before it was ready on port {self.port}")
        if self.status == 0 and self.accepts():
            raise Refusal(
                f"{self._spec.name}: its command ended, and left the port to a process that the run cannot stop; "
                "keep the command in the foreground"
            )

    def _wait_for_its_port(self, interrupted: Callable[[], bool]) -> str | None:
        """What happened instead, if it never accepted a connection."""
        limit = monotonic() + self._spec.ready_within
        seen = monotonic()
        while not self.accepts():
            status = self._child.process.poll()
            if status == 0:
                self._daemons.look()
            if status is None or self._daemons.living():
                seen = monotonic()
            if status or monotonic() > seen + _TIME_TO_FORK:
                return f"ended with status {status}"
            if monotonic() > limit or interrupted():
                return "accepted no connection in time"
            sleep(0.03)
        return None

    def expect_its_end(self) -> None:
        """It has no `status` until it has been started again, so that an end which we cause is no crash."""
        with self._lock:
            self._end_is_ours = True

    def start_again(self, interrupted: Callable[[], bool]) -> None:
        """If it ends by itself this time, that is a crash like any other."""
        self._launch()
        limit = monotonic() + self._spec.ready_within
        failure = self._wait_for_its_port(interrupted)
        self._end_is_ours = False
        while self.status is None and not interrupted():
            reason = failure or self.why_not_ready()
            if not reason:
                return
            if failure or monotonic() > limit:
                raise Refusal(
                    f"{self._spec.name} was started again, but was not ready within {self._spec.ready_within:g} s "
                    f"({reason}); if it needs longer, raise ready_within"
                )
            sleep(0.03)

    def refuse_if_ended(self) -> None:
        if self.status is not None:
            self._refuse(f"ended with status {self.status} before it was ready")

    def _refuse(self, what: str) -> None:
        self.stop()
        said = self._output.last_lines()
        if said:
            raise Refusal(f"{self._spec.name} {what}:\n{said}")
        raise Refusal(f"{self._spec.name} {what}")

    @property
    def status(self) -> int | None:
        """None while it runs, also in the background."""
        with self._lock:
            if self._end_is_ours:
                return None
            status = self._child.process.poll()
            if status == 0 and not self._ended and not self._daemons.living():
                self._daemons.look()
                self._ended = not self._daemons.living()
            return None if status == 0 and not self._ended else status

    def roots(self) -> list[psutil.Process]:
        """The processes from which all of its own descend."""
        if self.status is not None:
            return []
        return self._daemons.living() or [self._root]

    def family(self) -> set[psutil.Process]:
        members = set()
        for root in self.roots():
            with suppress(psutil.Error):
                members |= {root, *root.children(recursive=True)}
        return members

    def stop(self) -> None:
        if self._child.process.poll() == 0:
            self._daemons.look()
        self._child.stop()
        self._daemons.stop()
        self._output.close()
