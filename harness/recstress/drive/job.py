"""What one worker does for one group of targets."""

import gc
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from time import process_time
from typing import IO

import numpy as np
from locust.env import Environment
from numpy.typing import NDArray

from recstress.drive.cluster.orders import Answer, Answers, Ask, Done, Outside, Prepare, Primed, Priming, Ready, Report
from recstress.drive.cluster.packed_rows import PackedRows
from recstress.drive.recording.list_checks import ListChecks
from recstress.drive.recording.recorder import Recorder
from recstress.drive.sending.closed_loop import ClosedLoop
from recstress.drive.sending.credentials import Credentials
from recstress.drive.sending.hook import Hook, Hooked
from recstress.drive.sending.lane_setup import Network
from recstress.drive.sending.pacer import Pacer
from recstress.drive.sending.priming import prime
from recstress.drive.user_code import UserFunction, load_hook_file
from recstress.plan.plan import Plan
from recstress.plan.rows import NUMBERS, PACKED, Rows, blank, sendable
from recstress.scenario.model import Scenario
from recstress.scenario.targets import Target
from recstress.taxonomy import CODE_OF, KINDS, REASONS, REQUEST, SKIPPED
from recstress.transport.flight import Flight
from recstress.transport.loop_clock import LoopClock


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
        self._order = order
        self._statistics = statistics
        self._scenario = scenario = Scenario.model_validate(order.settings)
        self._plan = Plan(scenario, order.inputs, log)
        self.secrets = scenario.secrets()
        clock = LoopClock(hiccup=max(0.01, scenario.deadline / 10))
        stack.callback(clock.close)
        self._network = Network(self._plan, order, clock, self.secrets, stack)
        self._outcomes = self._network.outcomes
        self._routes = self._network.routes
        self._recorder = Recorder(self._plan, self._routes, self.secrets, order.check)
        self.pacer = Pacer(self._plan, self._routes, clock, self._outcomes, self._recorder)
        targets = {index: scenario.targets[index] for index in order.urls}
        if any(target.login or target.cookies for target in targets.values()):
            self._routes.hooks.append(Credentials(targets, tokens, self._outcomes.pages.jars, self.secrets))
        self._add_hooks(targets, hook)
        if order.check:
            self._outcomes.kept_bytes = scenario.max_reply
        self._closed_loop = ClosedLoop(self._plan, self._routes, clock, self._outcomes, lambda: self.pacer.stopping)
        self._kept = [blank(0)]
        self._finished_before_priming: int | None = None  # only while a target is being primed

    def _add_hooks(self, targets: Mapping[int, Target], of_locustfile: Hook | None) -> None:
        hooks = self._routes.hooks
        if of_locustfile:
            function = UserFunction(of_locustfile, "before_send", inspect.getfile(of_locustfile), self.secrets)
            hooks.append(Hooked(function, targets, self._scenario, self.secrets))
        checks = {}
        for index, target in targets.items():
            if not target.hook:
                continue
            file = load_hook_file(target.hook, self.secrets)
            if file.before_send:
                hooks.append(Hooked(file.before_send, [index], self._scenario, self.secrets))
            if file.check:
                checks[index] = file.check
        if checks:
            self._outcomes.check = ListChecks(checks, self._scenario, self._routes.codecs)

    def prepared(self) -> Ready:
        return Ready(self._network.notes, self._network.addresses)

    def prime(self, target: int) -> Primed:
        self._finished_before_priming = self._outcomes.finished
        kinds, notes = prime(self._plan, target, self._closed_loop)
        self._finished_before_priming = None
        return Primed(kinds, notes, self._outside())

    def priming(self) -> Priming | None:
        if self._finished_before_priming is None:
            return None
        return Priming(self._outcomes.finished - self._finished_before_priming)

    def ask(self, order: Ask) -> Answers:
        rows = order.rows.unpack()
        numbered = rows.copy()
        numbered["seq"] = np.arange(len(rows))  # so that each outcome tells which row it is of
        flights = self._closed_loop.send(numbered, order.at_once, self._scenario.give_up, order.budget_s)
        found = Answers(self._answers(rows, flights), PackedRows.of(rows), self._outside())
        if self._order.check and flights:
            batch, _ = self._recorder.record(flights)
            found.samples = batch.samples
        return found

    def _answers(self, rows: Rows, flights: list[Flight]) -> list[list[Answer]]:
        """For each row. A page counts only if all its calls had an outcome."""
        answers: list[list[Answer]] = [[] for _ in rows]
        for flight in flights:
            (numbers,) = np.frombuffer(flight.row[PACKED], NUMBERS)
            latency_ms = (flight.ended - flight.due) * 1000
            items = self._recorder.public_items(flight)
            answer = Answer(int(numbers["call"]), flight.reason, flight.status, latency_ms, items, flight.hook_flag)
            answers[numbers["seq"]].append(answer)
        for place, row in enumerate(sendable(rows)):
            if len(answers[place]) < len(self._outcomes.pages.calls_in(row)):
                answers[place] = []
        return answers

    def _outside(self) -> Outside:
        counts: Outside = {}
        for (target, kind), count in sorted(self._closed_loop.sent.items()):
            counts.setdefault(self._scenario.targets[target].name, {})[KINDS[kind]] = count
        return counts

    def stand_by(self) -> Ready:
        self._drop_connections(keep=1)
        _quiet_the_collector()
        return Ready()

    def _drop_connections(self, keep: int = 0) -> None:
        """Each may hold one of the target's threads."""
        for lane in self._routes.all():
            lane.drop_connections(keep)

    def run(self, origin: float, report: Callable[[Report], None]) -> Done:
        cpu = process_time()
        if self._statistics:
            self._recorder.listener = self._feed_locust
        chunks = self._plan.chunks(list(self._order.urls), self._order.worker, self._order.workers)
        if self._plan.inputs.witnesses:
            chunks = self._keeping_witnesses(chunks)
        self.pacer.run(chunks, origin, report)
        self._drop_connections()
        kept = PackedRows.of(np.concatenate(self._kept))
        return Done(sorted(self._outcomes.problems), process_time() - cpu, held_up=self._network.held_up(), kept=kept)

    def _keeping_witnesses(self, chunks: Iterator[Rows]) -> Iterator[Rows]:
        for rows in chunks:
            kept = self._plan.loaded_witnesses(rows)
            if len(kept):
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


def _quiet_the_collector() -> None:
    """A full collection over all that was imported would pause the loop for tens of milliseconds."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
