"""A Locust worker (or a lone Locust process) carrying out the supervisor's orders."""

import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic
from typing import IO, Any

import gevent
import psutil
from gevent.queue import Queue
from locust.env import Environment

from recstress.children import raise_open_file_limit
from recstress.drive.cluster.orders import (
    Alive,
    Ask,
    End,
    LogPiece,
    Prepare,
    Ready,
    Refused,
    Report,
    SpoolFile,
    Start,
    Token,
    decode_order,
)
from recstress.drive.cluster.relay import ORDER, ROLL_CALL, Uplink
from recstress.drive.job import Job, quiet_collector
from recstress.drive.sending.hook import Hook
from recstress.errors import Refusal

_MAX_BACKLOG = 64 * 2**20


class Worker:
    def __init__(self, environment: Environment, find_hook: Callable[[], Hook | None] | None = None) -> None:
        """With `find_hook` this is the user's own Locust, whose statistics are then fed."""
        runner: Any = environment.runner
        self._environment, self._find_hook = environment, find_hook
        self._uplink = Uplink(runner)
        self._log: IO[bytes] | None = None
        self._job: Job | None = None
        self._greenlet: Any = None
        self._steps: Queue[Ask | float | End] = Queue()  # a number is the time at which the run starts
        self._tokens: dict[int, str] = {}  # by target
        self._problems: list[str] = []
        self._memory_mb = 0.0
        raise_open_file_limit()
        runner.register_message(ORDER, self._obey)
        runner.register_message(ROLL_CALL, lambda **_: runner.send_message(ROLL_CALL))

    def _obey(self, msg: Any, **_: Any) -> None:
        order = decode_order(msg.data["payload"])
        if isinstance(order, LogPiece):
            if self._log is None or not order.data:  # an empty piece begins a new log
                self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._log.write(order.data)
            self._log.flush()
            self._uplink.send(Ready())
        elif isinstance(order, SpoolFile):
            self._log = open(order.path, "rb")  # noqa: PTH123, SIM115
            self._uplink.send(Ready())
        elif isinstance(order, Prepare):
            self._end()
            self._steps = Queue()
            self._greenlet = gevent.spawn(self._work, order, self._steps, self._greenlet)
        elif isinstance(order, Start):
            self._steps.put(monotonic() + order.delay_s)
        elif isinstance(order, Ask):
            self._steps.put(order)
        elif isinstance(order, Token):
            self._tokens[order.target] = order.value
            if self._job:
                self._job.secrets.add_token(order.value, order.target)
        elif isinstance(order, End):
            self._end()
        else:
            self._interrupt()

    def _interrupt(self) -> None:
        if self._job:
            self._job.pacer.stopping = True

    def _end(self) -> None:
        self._interrupt()
        self._steps.put(End())

    def close(self) -> None:
        self._end()
        if self._greenlet:
            self._greenlet.join(3)
            self._greenlet.kill()

    def _report(self, report: Report) -> None:
        self._uplink.send(report)
        if self._uplink.backlog > _MAX_BACKLOG and not self._problems:
            self._problems.append("the master did not take the records as fast as they came")
            self._interrupt()

    def _weigh(self) -> float:
        self._memory_mb = max(self._memory_mb, psutil.Process().memory_info().rss / 2**20)
        return self._memory_mb

    def _pulse(self) -> None:
        while True:
            gevent.sleep(1)
            self._weigh()
            self._uplink.send((self._job and self._job.warming()) or Alive())

    def _work(self, order: Prepare, steps: "Queue[Ask | float | End]", earlier: Any) -> None:
        pulse = gevent.spawn(self._pulse)
        try:
            if earlier:
                earlier.join()
            with ExitStack() as stack:
                self._drive(order, steps, stack)
        except Refusal as refusal:
            self._uplink.send(Refused(str(refusal)))
        except Exception:  # a user's hook may raise anything, and the supervisor must hear of it
            failure = traceback.format_exc(limit=-2)
            self._uplink.send(Refused(self._job.secrets.mask(failure) if self._job else failure))
        finally:
            pulse.kill()
            self._job = None

    def _drive(self, order: Prepare, steps: "Queue[Ask | float | End]", stack: ExitStack) -> None:
        hook, self._problems = self._find_hook() if self._find_hook else None, []
        self._job = job = Job(
            order, self._log, stack, hook, self._environment if self._find_hook else None, self._tokens
        )
        for target, token in self._tokens.items():
            job.secrets.add_token(token, target)
        if not steps.empty():  # only an End can have come by now
            return
        ready = job.warm_up()
        quiet_collector()
        self._uplink.send(ready)
        while not isinstance(step := steps.get(), End):
            if isinstance(step, Ask):
                self._uplink.send(job.ask(step))
            else:
                done = job.run(step, self._report)
                done.problems += self._problems
                done.memory_mb = self._weigh()
                self._uplink.send(done)
