"""The ways in which a real service is slow. Errors come out of these mechanisms; none is scripted."""

import asyncio
import math
import random
import time
from collections import deque
from dataclasses import dataclass

_HEADROOM = 2.5  # an autoscaler aims at 40% utilisation
_RATE_WINDOW = 0.5


@dataclass(frozen=True)
class Behaviour:
    """Times are in seconds."""

    service_time: float = 0
    service_spread: float = 0
    workers: int | None = None
    queue: int = 10_000
    warm_up: int = 0  # messages of any kind, which fill its caches
    warm_up_factor: float = 20
    scale_lag: float | None = None
    pause: float = 0
    pause_every: float | None = None
    fallback: bool = False
    learn_lag: float = 0
    original_defect: bool = False


class Struggle:
    """Holds each recommendation request for as long as the behaviour says. Its clock starts at the first one."""

    def __init__(self, behaviour: Behaviour, seed: int) -> None:
        self.behaviour = behaviour
        self.active = bool(behaviour.service_time or behaviour.pause)
        self.messages = 0
        self._random = random.Random(seed)
        self._start: float | None = None
        self._busy = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._unnoticed: deque[float] = deque()
        self._noticed: deque[float] = deque()

    def falls_back(self) -> bool:
        """Call it first for each request. True if the request is to get the fallback at once, and not wait."""
        if self.behaviour.scale_lag is not None:
            self._unnoticed.append(self._age())
        return self.behaviour.fallback and self._busy >= self._workers()

    async def serve(self) -> bool:
        """False if the queue is full."""
        self._admit()
        if self._queue or self._busy >= self._workers():
            if len(self._queue) >= self.behaviour.queue:
                return False
            turn = asyncio.get_running_loop().create_future()
            self._queue.append(turn)
            await turn
        else:
            self._busy += 1
        await asyncio.sleep(self._service_time())
        if remaining := self._pause_left():
            await asyncio.sleep(remaining)
        self._busy -= 1
        self._admit()
        return True

    def _age(self) -> float:
        now = time.monotonic()
        if self._start is None:
            self._start = now
        return now - self._start

    def _admit(self) -> None:
        while self._queue and self._busy < self._workers():
            self._busy += 1
            self._queue.popleft().set_result(None)

    def _workers(self) -> float:
        workers, lag = self.behaviour.workers, self.behaviour.scale_lag
        if workers is None or lag is None:
            return workers or math.inf
        horizon = self._age() - lag
        while self._unnoticed and self._unnoticed[0] <= horizon:
            self._noticed.append(self._unnoticed.popleft())
        while self._noticed and self._noticed[0] < horizon - _RATE_WINDOW:
            self._noticed.popleft()
        return max(workers, math.ceil(len(self._noticed) / _RATE_WINDOW * self.behaviour.service_time * _HEADROOM))

    def _service_time(self) -> float:
        behaviour = self.behaviour
        spread = behaviour.service_spread
        cold = max(0.0, 1 - self.messages / behaviour.warm_up) if behaviour.warm_up else 0
        mean = behaviour.service_time * (1 + cold * (behaviour.warm_up_factor - 1))
        return mean * self._random.lognormvariate(-(spread**2) / 2, spread)

    def _pause_left(self) -> float:
        every = self.behaviour.pause_every
        age = self._age()
        if not every or age < every:
            return 0
        return max(0.0, self.behaviour.pause - age % every)
