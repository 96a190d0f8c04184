"""One worker's part in driving one group of targets."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from time import monotonic, process_time
from typing import IO

import gevent
import numpy as np
from locust.env import Environment
from numpy.typing import NDArray

from recstress.drive.cluster.orders import Answer, Answers, Ask, Done, Outside, Prepare, Ready, Report, Warming
from recstress.drive.cluster.packed_rows import PackedRows
from recstress.drive.recording.recorder import Recorder
from recstress.drive.sending.closed_loop import ClosedLoop
from recstress.drive.sending.credentials import Credentials
from recstress.drive.sending.hook import Hook, Hooked
from recstress.drive.sending.network import Network
from recstress.drive.sending.pacer import Pacer
from recstress.drive.sending.readiness import Readiness
from recstress.plan.plan import Plan
from recstress.plan.rows import NUMBERS, PACKED, Rows, blank, sendable
from recstress.scenario.model import Scenario
from recstress.taxonomy import CODE_OF, KINDS, REASONS, REQUEST, SKIPPED, status_name
from recstress.transport.loop_clock import LoopClock

_WARM_UP_AT_ONCE, _ASKED_AT_ONCE = 8, 200
_DRAIN_SECONDS = 60


class Job:
    def __init__(
        self,
        order: Prepare,
        log: IO[bytes] | None,
        stack: ExitStack,
        hook: Hook | None,
        statistics: Environment | None,
        tokens: Mapping[int, str],
    ) -> None:
        self._order, self._statistics = order, statistics
        self._scenario = scenario = Scenario.model_validate(order.settings)
        self._plan = Plan(scenario, order.inputs, log)
        self.secrets = scenario.secrets()
        clock = LoopClock(hiccup=max(0.01, scenario.deadline / 10))
        stack.callback(clock.close)
        self._network = network = Network(self._plan, order, clock, self.secrets, stack)
        self._outcomes, self._recorder = (
            network.outcomes,
            Recorder(self._plan, network.routes, self.secrets, order.check),
        )
        self.pacer = Pacer(self._plan, network.routes, clock, self._outcomes, self._recorder)
        self._routes = network.routes
        self._pages = self._outcomes.pages
        targets = {index: scenario.targets[index] for index in order.urls}
        if any(target.login or target.cookies for target in targets.values()):
            self._routes.hooks.append(Credentials(targets, tokens, self._pages.jars, self.secrets))
        if hook:
            self._routes.hooks.append(Hooked(hook, scenario, self.secrets))
        if order.check:
            self._outcomes.kept_bytes = scenario.max_reply
        self._in_turn = ClosedLoop(self._plan, self._routes, clock, self._outcomes, lambda: self.pacer.stopping)
        self._kept = [blank(0)]
        self._awaiting: str | None = None  # the target that does not serve yet
        self._warming: tuple[str, int] | None = None  # the target, and the messages finished before its warm-up

    def warming(self) -> Warming | None:
        if self._warming:
            return Warming(self._warming[0], self._outcomes.finished - self._warming[1])
        return Warming(self._awaiting, None) if self._awaiting else None

    def warm_up(self) -> Ready:
        """Done by the first worker alone."""
        ready = Ready(self._network.notes, addresses=self._network.addresses)
        for index in self._order.urls if self._order.worker == 0 else ():
            readiness = Readiness(self._plan, index, self._in_turn, lambda: self.pacer.stopping)
            self._awaiting = self._scenario.targets[index].name
            if not self._order.check:
                self._warm_up(index, readiness, ready)
            readiness.wait()
            self._awaiting = None
            ready.notes += readiness.notes()
        self._drop_connections(keep=1)
        ready.outside = self._outside()
        return ready

    def _warm_up(self, index: int, readiness: Readiness, ready: Ready) -> None:
        target = self._scenario.targets[index]
        name, fresh = target.name, target.algorithm or target.command
        if self._order.drain and not fresh and not self._drain(index):
            ready.notes.append(f"{name} was still slow {_DRAIN_SECONDS} s after the previous trial.")
        counts, answering, refused = ready.warm_up.setdefault(name, {}), True, Counter[str]()
        for rows in filter(len, self._plan.warm_up(index)):
            if not counts:
                readiness.wait(or_else=rows[:1])
                self._warming = name, self._outcomes.finished
            flights = self._in_turn.send(rows, _WARM_UP_AT_ONCE, self._scenario.give_up) if answering else []
            answering = len(flights) == len(rows)
            planned, delivered = counts.get(kind := KINDS[rows["kind"][0]], (0, 0))
            refused.update(
                status_name(each.status) if each.status >= 300 else each.reason
                for each in flights
                if each.reason != "ok"
            )
            counts[kind] = planned + len(rows), delivered + sum(flight.reason == "ok" for flight in flights)
        self._warming = None
        if not answering:
            ready.notes.append(f"{name} stopped answering during the warm-up, so it may not know the catalogue.")
        elif failures := sum(planned - delivered for planned, delivered in counts.values()):
            why = ", ".join(f"{reason} for {count:,}" for reason, count in refused.most_common())
            ready.notes.append(f"{name} did not accept {failures:,} messages of the warm-up: {why}.")

    def _drop_connections(self, keep: int = 0) -> None:
        """Each may hold one of the target's threads."""
        for lane in self._routes.all():
            lane.drop_connections(keep)

    def ask(self, order: Ask) -> Answers:
        """A page counts only if all its calls had an outcome."""
        rows = order.rows.unpack()
        numbered = rows.copy()
        numbered["seq"] = np.arange(len(rows))
        answers: list[list[Answer]] = [[] for _ in rows]
        for flight in self._in_turn.send(numbered, _ASKED_AT_ONCE, self._scenario.give_up, order.budget_s):
            numbers = np.frombuffer(flight.row[PACKED], NUMBERS)[0]
            latency_ms, items = (flight.ended - flight.due) * 1000, self._recorder.public_items(flight)
            answers[numbers["seq"]].append(
                Answer(int(numbers["call"]), flight.reason, flight.status, latency_ms, items)
            )
        for place, row in enumerate(sendable(rows)):
            if len(answers[place]) < len(self._pages.calls_in(row)):
                answers[place] = []
        return Answers(answers, PackedRows.of(rows), self._outside())

    def _outside(self) -> Outside:
        counts: Outside = {}
        for (target, kind), count in sorted(self._in_turn.sent.items()):
            counts.setdefault(self._scenario.targets[target].name, {})[KINDS[kind]] = count
        return counts

    def _drain(self, index: int) -> bool:
        """Waits until the target has worked off what an earlier run left it with."""
        rows, limit = self._plan.one_of_each(index), monotonic() + _DRAIN_SECONDS
        while monotonic() < limit and not self.pacer.stopping:
            start = monotonic()
            self._in_turn.send(rows[rows["kind"] == REQUEST], 1, self._scenario.give_up)
            if monotonic() - start < max(self._scenario.deadline, 0.5):
                return True
        return False

    def run(self, origin: float, report: Callable[[Report], None]) -> Done:
        cpu = process_time()
        if self._order.check:
            rows = np.concatenate([self._plan.one_of_each(index) for index in self._order.urls])
            for place in range(len(rows)):
                if flights := self._in_turn.send(rows[place : place + 1], 1, self._scenario.give_up):
                    report(self._recorder.record(flights)[0])
                gevent.sleep(0.1)
        else:
            self._recorder.listener = self._feed_locust if self._statistics else None
            chunks = self._plan.chunks(list(self._order.urls), self._order.worker, self._order.workers)
            self.pacer.run(self._keeping(chunks) if self._plan.inputs.witnesses else chunks, origin, report)
        self._drop_connections()
        kept = PackedRows.of(np.concatenate(self._kept))
        return Done(sorted(self._outcomes.problems), process_time() - cpu, held_up=self._network.held_up(), kept=kept)

    def _keeping(self, chunks: Iterator[Rows]) -> Iterator[Rows]:
        for rows in chunks:
            if len(kept := self._plan.loaded_witnesses(rows)):
                self._kept.append(kept)
            yield rows

    def _feed_locust(self, out: NDArray[np.void]) -> None:
        """For the web UI and the user's listeners. Locust rounds, so no verdict rests on its statistics."""
        assert self._statistics
        for target, kind, call, latency, reason in out[["target", "kind", "call", "latency_ms", "reason"]].tolist():
            if REASONS[reason] in SKIPPED:
                continue
            calls = list(self._scenario.targets[target].calls) if kind == REQUEST else None
            self._statistics.events.request.fire(  # type: ignore[no-untyped-call]
                request_type=self._scenario.targets[target].name,
                name=calls[call] if calls else KINDS[kind],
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
