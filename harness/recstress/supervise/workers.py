"""The supervisor's view of the workers."""

import os
import secrets
import select
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from recstress.children import Child, free_port
from recstress.drive.cluster.orders import (
    Alive,
    Channel,
    End,
    Hello,
    Order,
    Refused,
    Report,
    Token,
    decode_report,
    encode,
)
from recstress.drive.cluster.shared_key import KEY, shared_key
from recstress.errors import Refusal

FIRST = 0  # the worker that sends all that goes outside the load
LOST_AFTER = 10.0
MAX_WORKERS = 256
_USUAL_PORT = 5557
_LOOPBACK_OF = {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}  # for a master that listens everywhere


@dataclass(frozen=True)
class WorkerOptions:
    """Which workers to drive with. `channel` leads to a Locust that the user started."""

    local: int = 1
    remote: int = 0
    listen: tuple[str, int] | None = None
    channel: Channel | None = None

    def __post_init__(self) -> None:
        if min(self.local, self.remote) < 0 or not 1 <= self.local + self.remote <= MAX_WORKERS:
            raise Refusal(f"a run has 1 to {MAX_WORKERS} workers")
        if self.listen or self.remote:
            shared_key(self.listen[0] if self.listen else "127.0.0.1")


class Heard(NamedTuple):
    worker: int
    report: Report


class Workers:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._waiting = select.poll()
        self._waiting.register(channel.socket, select.POLLIN)
        self.size = 0
        self.lost: set[int] = set()
        self.failed: set[int] = set()  # those that have given up on the present group
        self._heard: dict[int, float] = {}
        self._sending = threading.Lock()  # tokens are sent by threads of their own

    def greet(self, timeout: float) -> bool:
        """True once the workers are there."""
        if not self.size and self._waiting.poll(timeout * 1000):
            try:
                _, payload = self._channel.receive()
            except EOFError:
                raise Refusal("Locust did not start") from None
            first = decode_report(payload)
            if isinstance(first, Refused):
                raise Refusal(first.message)
            if not isinstance(first, Hello):
                raise Refusal("Locust did not greet")
            self.size = first.workers
        return bool(self.size)

    def send(self, worker: int, order: Order) -> None:
        if isinstance(order, End):
            self.failed.discard(worker)
        if not isinstance(order, Token):  # which needs no answer
            self._heard[worker] = monotonic()
        try:
            with self._sending:
                self._channel.send(worker, encode(order))
        except EOFError:
            self.lost.update(range(self.size))

    def tell_all(self, order: Order) -> None:
        for worker in range(self.size):
            self.send(worker, order)

    def listen(self, awaited: set[int], timeout: float) -> Heard | None:
        """The next report, if one comes in time. Awaited workers that stay silent are moved to `lost`."""
        found = None
        if self._waiting.poll(timeout * 1000):
            try:
                worker, payload = self._channel.receive()
                self._heard[worker] = monotonic()
                report = decode_report(payload)
                if isinstance(report, Refused):
                    self.failed.add(worker)
                if not isinstance(report, Alive) and worker not in self.lost:
                    found = Heard(worker, report)
            except EOFError:
                self.lost.update(range(self.size))
        # Silence counts only while nothing is waiting to be read, since this process may be the one that paused.
        if not self._waiting.poll(0):
            self.lost.update(worker for worker in awaited if monotonic() - self._heard[worker] > LOST_AFTER)
        awaited -= self.lost
        return found

    def turns(self, awaited: set[int]) -> Iterator[Heard | None]:
        """Each report, or None after a short silence, for as long as any worker is awaited. A refusal is raised."""
        while awaited:
            heard = self.listen(awaited, 0.1)
            if heard and isinstance(heard.report, Refused):
                raise Refusal(heard.report.message)
            yield heard


def locust_command(*arguments: object) -> list[str]:
    return [sys.executable, "-P", "-X", "utf8", "-m", "recstress.drive", *map(str, arguments)]


def _locust_commands(options: WorkerOptions, descriptor: int) -> list[list[str]]:
    """The first is that of the process which speaks to the supervisor, at this file descriptor."""
    if options.local == 1 and not options.remote:
        return [locust_command("local", descriptor)]
    if options.listen:
        host, port = options.listen
    else:
        host = "127.0.0.1"
        port = _USUAL_PORT if options.remote else free_port()
    master = locust_command("master", descriptor, host, port, options.local + options.remote)
    worker = locust_command("worker", _LOOPBACK_OF.get(host, host), port)
    return [master, *(worker for _ in range(options.local))]


@contextmanager
def start_workers(options: WorkerOptions) -> Iterator[Workers]:
    """Starts Locust. It is still loading when this returns; `Workers.greet` waits for it."""
    if options.channel:
        with options.channel.socket:
            yield Workers(options.channel)
        return
    ours, theirs = socket.socketpair()
    children: list[Child] = []
    workers = Workers(Channel(ours))

    # Where all workers are our own children, nobody else need know the key.
    environment = None if options.remote else os.environ | {KEY: secrets.token_hex()}

    def dismiss() -> None:
        for child in children:
            child.stop(grace=4, unasked=1.5 if workers.size else 0)

    with ExitStack() as stack:
        stack.callback(dismiss)
        stack.enter_context(ours)
        with theirs:
            first, *others = _locust_commands(options, theirs.fileno())
            children.append(Child(first, pass_fds=[theirs.fileno()], env=environment))
        for command in others:
            children.append(Child(command, env=environment))
        yield workers
