"""One worker's part in driving one group of targets."""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic, process_time
from typing import IO

import gevent
import numpy as np
from locust.env import Environment
from numpy.typing import NDArray

from recstress.drive.hook import Hook, Hooked
from recstress.drive.loop_clock import LoopClock
from recstress.drive.network import Network
from recstress.drive.orders import Done, Prepare, Report
from recstress.drive.pacer import Pacer
from recstress.drive.recorder import Recorder
from recstress.plan.plan import Plan
from recstress.scenario.model import Scenario
from recstress.taxonomy import CODE_OF, KINDS, REASONS, REQUEST

_WARM_UP_AT_ONCE = 8
_WARM_UP_PATIENCE = 2.0
_DRAIN_SECONDS = 60


class Job:
    def __init__(
        self, order: Prepare, log: IO[bytes] | None, stack: ExitStack, hook: Hook | None, statistics: Environment | None
    ) -> None:
        self._order, self._statistics = order, statistics
        self._scenario = scenario = Scenario.model_validate(order.settings)
        self._plan = Plan(scenario, order.inputs, log)
        self.secrets = scenario.secrets()
        clock = LoopClock(hiccup=max(0.01, scenario.deadline / 10))
        stack.callback(clock.close)
        network = Network(self._plan, order, clock, self.secrets, stack)
        self._outcomes, self._recorder = network.outcomes, Recorder(self._plan, self.secrets, order.check)
        self.pacer = Pacer(self._plan, network.routes, clock, self._outcomes, self._recorder)
        self.pacer.hook = Hooked(hook, scenario, self.secrets) if hook else None

    def warm_up(self) -> list[str]:
        """Done by the first worker alone. Returns notes."""
        notes = []
        for index in self._order.urls if self._order.worker == 0 and not self._order.check else ():
            target = self._scenario.targets[index]
            name, fresh = target.name, target.algorithm or target.command
            if self._order.drain and not fresh and not self._drain(index):
                notes.append(f"{name} was still slow {_DRAIN_SECONDS} s after the previous trial.")
            patience, failures = min(max(_WARM_UP_PATIENCE, self._scenario.deadline), self._scenario.give_up), 0
            for rows in self._plan.warm_up(index):
                sent = self.pacer.send_in_turn(rows, _WARM_UP_AT_ONCE, patience)
                failures += sum(flight.reason != "ok" for flight in self._outcomes.take())
                if sent < len(rows):
                    notes.append(f"{name} stopped answering during the warm-up, so it may not know the catalogue.")
                    break
            else:
                notes += [f"{name} did not accept {failures:,} messages of the warm-up."] if failures else []
        return notes

    def _drain(self, index: int) -> bool:
        """Waits until the target has worked off what an earlier run left it with."""
        rows, limit = self._plan.one_of_each(index), monotonic() + _DRAIN_SECONDS
        while monotonic() < limit and not self.pacer.stopping:
            start = monotonic()
            self.pacer.send_in_turn(rows[rows["kind"] == REQUEST], 1, self._scenario.give_up)
            self._outcomes.take()
            if monotonic() - start < max(self._scenario.deadline, 0.5):
                return True
        return False

    def run(self, origin: float, report: Callable[[Report], None]) -> Done:
        cpu = process_time()
        if self._order.check:
            rows = np.concatenate([self._plan.one_of_each(index) for index in self._order.urls])
            for place in range(len(rows)):
                self.pacer.send_in_turn(rows[place : place + 1], 1, self._scenario.give_up)
                if self._outcomes.waiting:
                    report(self._recorder.record(self._outcomes.take())[0])
                gevent.sleep(0.1)
        else:
            self._recorder.listener = self._feed_locust if self._statistics else None
            chunks = self._plan.chunks(list(self._order.urls), self._order.worker, self._order.workers)
            self.pacer.run(chunks, origin, report)
        return Done(sorted(self._outcomes.problems), process_time() - cpu)

    def _feed_locust(self, out: NDArray[np.void]) -> None:
        """For the web UI and the user's listeners. Locust rounds, so no verdict rests on its statistics."""
        assert self._statistics
        for target, kind, latency, reason in out[["target", "kind", "latency_ms", "reason"]].tolist():
            self._statistics.events.request.fire(  # type: ignore[no-untyped-call]
                request_type=self._scenario.targets[target].name,
                name=KINDS[kind],
                response_time=latency,
                response_length=0,
                exception=f"{CODE_OF[REASONS[reason]]} {REASONS[reason]}" if reason else None,
                context={},
            )


def quiet_collector() -> None:
    """A full collection over all that was imported would pause the loop for tens of milliseconds."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
