"""The clock on gevent's loop. It also watches the generator: for how long was it not listening?"""

from collections.abc import Callable
from time import monotonic
from typing import Any

import gevent

LOWEST, HIGHEST = -2, 2  # libev's priorities
_TIMER_GRAIN = 0.0012  # the loop's waits are rounded up to milliseconds


class LoopClock:
    """Brackets each wait of the event loop.

    A reply handled at time t may have lain in the socket since `heard`, but no longer: before that the loop was
    waiting for it. `stalled` adds up the pauses that were long enough to count as hiccups, and `idle` the waits.
    """

    def __init__(self, hiccup: float) -> None:
        self.now: Callable[[], float] = monotonic
        self.hiccup = hiccup
        self.stalled = self.idle = 0.0
        self.heard = self._woke = self._slept = self._wake_by = monotonic()
        self._hub: Any = gevent.get_hub()
        self.loop: Any = self._hub.loop
        self._before = self.loop.prepare(ref=False, priority=LOWEST)
        self._after = self.loop.check(ref=False, priority=HIGHEST)
        self._before.start(self._before_wait)
        self._after.start(self._after_wait)

    def _before_wait(self) -> None:
        self._slept = monotonic()

    def _after_wait(self) -> None:
        now, slept = monotonic(), self._slept
        should_wake = slept if slept > self._wake_by else self._wake_by  # quicker than max(), in each turn of the loop
        overslept = now - should_wake - _TIMER_GRAIN
        deaf = slept - self._woke
        if overslept > 0:
            deaf += overslept
        if deaf > self.hiccup:
            self.stalled += deaf
        self.idle += now - self._woke - deaf
        self.heard = now - deaf
        self._woke = now

    def sleep_until(self, moment: float) -> None:
        """Wakes after the sockets that are ready at the same time, so that a closed connection is not used."""
        self._wake_by = moment
        self.loop.update_now()
        with self.loop.timer(max(moment - monotonic(), 0), priority=LOWEST) as timer:
            self._hub.wait(timer)

    def await_event(self, until: float) -> None:
        self._wake_by = until
        self.loop.update_now()
        with self.loop.timer(max(until - monotonic(), 0)) as timer, self.loop.check(priority=LOWEST) as turn:
            timer.start(int)  # it only has to end the loop's wait
            self._hub.wait(turn)

    def close(self) -> None:
        for watcher in (self._before, self._after):
            watcher.stop()
            watcher.close()
