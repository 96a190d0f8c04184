"""Carrying orders and reports over Locust's messages, which Locust itself does not acknowledge."""

from collections import Counter, deque
from contextlib import suppress
from time import monotonic
from typing import Any

import gevent
from gevent.event import Event
from gevent.lock import Semaphore
from locust.exception import RPCError
from locust.runners import MasterRunner

from recstress.drive.cluster.orders import Channel, Hello, Refused, Report, encode

ORDER, REPORT, ACK = "recstress_order", "recstress_report", "recstress_ack"
ROLL_CALL = "recstress_roll_call"
_ROLL_CALL_SECONDS = 60
_MOST_UNACKNOWLEDGED = 64
_RESEND_AFTER = 2.0


class Uplink:
    """A worker's reports, kept until the master has them and sent again if it stays silent."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._kept: deque[bytes] = deque()
        self.backlog = 0  # bytes
        self._first = 0  # the number of the first that is kept
        self._next = 0  # and of the next to send
        self._progress = monotonic()
        self._wake = Event()
        runner.register_message(ACK, self._acknowledged)
        gevent.spawn(self._run)

    def send(self, report: Report) -> None:
        if not self._kept:
            self._progress = monotonic()
        self._kept.append(encode(report))
        self.backlog += len(self._kept[-1])
        self._wake.set()

    def _acknowledged(self, msg: Any, **_: Any) -> None:
        while self._first < msg.data["count"] and self._kept:
            self.backlog -= len(self._kept.popleft())
            self._first += 1
            self._progress = monotonic()
        self._next = max(self._next, self._first)
        self._wake.set()

    def _run(self) -> None:
        while True:
            self._wake.wait(_RESEND_AFTER)
            self._wake.clear()
            if monotonic() - self._progress > _RESEND_AFTER:
                self._next = self._first
                self._progress = monotonic()
            while self._next < self._first + min(len(self._kept), _MOST_UNACKNOWLEDGED):
                number = self._next
                self._next += 1
                with suppress(RPCError):
                    self._runner.send_message(REPORT, {"number": number, "payload": self._kept[number - self._first]})


class Relay:
    """The master's side: passes orders down and reports up, each report once and in order."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._channel: Channel | None = None
        self._workers: list[str] = []
        self._received: Counter[str] = Counter()
        self._writing = Semaphore()
        self._listening: set[str] = set()
        runner.register_message(REPORT, self._report)
        if isinstance(runner, MasterRunner):
            runner.register_message(ROLL_CALL, lambda msg, **_: self._listening.add(msg.node_id))

    def serve(self, channel: Channel) -> None:
        """For one run, with the workers that are there now. Returns when the supervisor hangs up."""
        runner = self._runner
        if isinstance(runner, MasterRunner):
            present = runner.clients.ready + runner.clients.spawning + runner.clients.running
            self._workers = sorted((client.id for client in present), key=runner.get_worker_index)
        else:
            self._workers = ["local"]
        self._channel = channel
        with suppress(EOFError):
            absent = self._call_the_roll() if isinstance(runner, MasterRunner) else None
            if absent:
                trouble = f"the worker {absent} does not answer; does its locustfile import RecommenderUser?"
                channel.send(0, encode(Refused(trouble)))
            else:
                channel.send(0, encode(Hello(len(self._workers))))
            while True:
                worker, payload = channel.receive()
                runner.send_message(ORDER, {"payload": payload}, self._workers[worker])
        self._channel = None

    def _call_the_roll(self) -> str | None:
        """A worker that is still starting drops what it has no handler for. Returns one that never answered."""
        limit = monotonic() + _ROLL_CALL_SECONDS
        while True:
            absent = [each for each in self._workers if each not in self._listening]
            if not absent:
                return None
            if monotonic() >= limit:
                return absent[0]
            for worker in absent:
                self._runner.send_message(ROLL_CALL, None, worker)
            gevent.sleep(0.1)

    def _report(self, msg: Any, **_: Any) -> None:
        if msg.data["number"] == self._received[msg.node_id]:
            self._received[msg.node_id] += 1
            if self._channel and msg.node_id in self._workers:
                with suppress(EOFError), self._writing:
                    self._channel.send(self._workers.index(msg.node_id), msg.data["payload"])
        self._runner.send_message(ACK, {"count": self._received[msg.node_id]}, msg.node_id)
