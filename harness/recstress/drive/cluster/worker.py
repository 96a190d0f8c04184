"""A Locust worker (or a lone Locust process) carrying out the supervisor's orders."""

import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic
from typing import IO, Any, NamedTuple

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
    Prime,
    Ready,
    Refused,
    Report,
    SpoolFile,
    StandBy,
    Start,
    Stop,
    Token,
    decode_order,
)
from recstress.drive.cluster.relay import ORDER, ROLL_CALL, Uplink
from recstress.drive.job import Job
from recstress.drive.sending.hook import Hook
from recstress.errors import Refusal

_MAX_BACKLOG = 64 * 2**20


class _Load(NamedTuple):
    origin: float  # on this worker's clock


_Step = Prime | Ask | StandBy | _Load | End  # what a job does in turn


class Worker:
    def __init__(self, environment: Environment, find_hook: Callable[[], Hook | None] | None = None) -> None:
        """With `find_hook` this is the user's own Locust, whose statistics are then fed."""
        runner: Any = environment.runner
        self._environment = environment
        self._find_hook = find_hook
        self._uplink = Uplink(runner)
        self._log: IO[bytes] | None = None
        self._job: Job | None = None
        self._greenlet: Any = None
        self._steps: Queue[_Step] = Queue()
        self._tokens: dict[int, str] = {}  # by target
        self._problems: list[str] = []
        self._memory_mb = 0.0
        raise_open_file_limit()
        runner.register_message(ORDER, self._obey)
        runner.register_message(ROLL_CALL, lambda **_: runner.send_message(ROLL_CALL))

    def _obey(self, msg: Any, **_: Any) -> None:
        match decode_order(msg.data["payload"]):
            case LogPiece(data):
                if self._log is None or not data:  # an empty piece begins a new log
                    self._log = tempfile.TemporaryFile()  # noqa: SIM115
                self._log.write(data)
                self._log.flush()
                self._uplink.send(Ready())
            case SpoolFile(path):
                self._log = open(path, "rb")  # noqa: PTH123, SIM115
                self._uplink.send(Ready())
            case Prepare() as order:
                self._end()
                self._steps = Queue()
                self._greenlet = gevent.spawn(self._work, order, self._steps, self._greenlet)
            case Prime() | Ask() | StandBy() as step:
                self._steps.put(step)
            case Start(delay_s):
                self._steps.put(_Load(monotonic() + delay_s))
            case Token(target, value):
                self._tokens[target] = value
                if self._job:
                    self._job.secrets.add_token(value, target)
            case Stop():
                self._interrupt()
            case End():
                self._end()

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

    def _note_memory(self) -> float:
        self._memory_mb = max(self._memory_mb, psutil.Process().memory_info().rss / 2**20)
        return self._memory_mb

    def _pulse(self) -> None:
        while True:
            gevent.sleep(1)
            self._note_memory()
            priming = self._job.priming() if self._job else None
            self._uplink.send(priming or Alive())

    def _work(self, order: Prepare, steps: "Queue[_Step]", earlier: Any) -> None:
        pulse = gevent.spawn(self._pulse)
        try:
            if earlier:
                earlier.join()
            with ExitStack() as stack:
                self._drive(order, steps, stack)
        except Refusal as refusal:
            self._uplink.send(Refused(str(refusal)))
        except Exception:  # a locustfile's on_start may raise anything, and the supervisor must hear of it
            failure = traceback.format_exc(limit=-2)
            self._uplink.send(Refused(self._job.secrets.mask(failure) if self._job else failure))
        finally:
            pulse.kill()
            self._job = None

    def _drive(self, order: Prepare, steps: "Queue[_Step]", stack: ExitStack) -> None:
        self._problems = []
        hook = self._find_hook() if self._find_hook else None
        statistics = self._environment if self._find_hook else None
        self._job = job = Job(order, self._log, stack, hook, statistics, self._tokens)
        for target, token in self._tokens.items():
            job.secrets.add_token(token, target)
        if not steps.empty():  # only an End can have come by now
            return
        self._uplink.send(job.prepared())
        while True:
            match steps.get():
                case Prime(target):
                    self._uplink.send(job.prime(target))
                case Ask() as ask:
                    self._uplink.send(job.ask(ask))
                case StandBy():
                    self._uplink.send(job.stand_by())
                case _Load(origin):
                    done = job.run(origin, self._report)
                    done.problems += self._problems
                    done.memory_mb = self._note_memory()
                    self._uplink.send(done)
                case End():
                    return
