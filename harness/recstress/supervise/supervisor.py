"""Taking the workers through a scenario, one group of targets after another."""

import math
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import IO

from msgspec.structs import replace

from recstress.drive.cluster.orders import (
    End,
    LogPiece,
    Order,
    Prepare,
    Prime,
    Primed,
    Priming,
    Ready,
    SpoolFile,
    StandBy,
    Token,
)
from recstress.errors import Refusal
from recstress.interruptions import noted_interruptions
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.plan.traces import new_key
from recstress.plan.unsent import unsent_calls
from recstress.records.folder import file_name
from recstress.records.manifest import PrimingCounts
from recstress.report.renderers.progress_line import status
from recstress.report.renderers.terminal import say
from recstress.scenario.model import Scenario
from recstress.supervise.options import Options
from recstress.supervise.preflight import TargetFiles, check_path, check_plan
from recstress.supervise.probing.admission import Admission, needs_admission
from recstress.supervise.probing.login import Tokens
from recstress.supervise.probing.probe import Probe
from recstress.supervise.probing.serving import DRAIN_SECONDS, Readiness, drains
from recstress.supervise.servers.commands import run_command
from recstress.supervise.servers.group import Servers
from recstress.supervise.watching.progress import LINE_EVERY
from recstress.supervise.workers import FIRST, Workers

_WAITING = "waiting until it is ready"


class _WaitingLines:
    """Says now and then what a long wait before the load is for."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._said = monotonic()

    def offer(self, target: str, text: str) -> None:
        if not self._quiet and monotonic() - self._said > LINE_EVERY:
            self._said = monotonic()
            say(f"{target}  {text}", stderr=True)


class Supervisor:
    """Makes the plan and has it checked, and gets each group ready."""

    def __init__(
        self, scenario: Scenario, options: Options, workers: Workers, stack: ExitStack, outer: ExitStack
    ) -> None:
        """`stack` is closed before the workers end, and `outer` after that. Until then, signals are only noted."""
        self.options = options
        self.workers = workers
        check_path(Path(options.out or ".").absolute())
        check_path(scenario.folder)
        spool = stack.enter_context(tempfile.NamedTemporaryFile(prefix="recstress-", delete=False))  # noqa: SIM115
        self._spool_path = Path(spool.name)
        stack.callback(self._spool_path.unlink, missing_ok=True)
        with status(options.quiet) as tell:
            self.scenario, inputs, self.notes = gather(scenario, spool, tell, new_key())
        self.plan = Plan(self.scenario, inputs, spool)
        self.secrets = scenario.secrets()
        self._files = TargetFiles(scenario)
        check_plan(self.plan, options.workers, self.secrets, self._files)
        for note in unsent_calls(self.scenario, inputs):
            self.notes.append(note)
            if not options.quiet:
                say(note, stderr=True)
        self.tokens: dict[int, Tokens] = {}  # of the present group, by target
        self._servers: Servers | None = None
        self.addresses: dict[str, list[str]] = {}
        self.primed: dict[str, dict[str, PrimingCounts]] = {}  # by target and kind
        self.interruptions = outer.enter_context(noted_interruptions())
        self.probe = Probe(workers, self.interruptions)

    @property
    def interrupted(self) -> bool:
        return self.interruptions.count > 0

    def prepare(self, group: list[int], logs: Path | None, stack: ExitStack, check: bool = False) -> Servers:
        """When this returns, every worker waits for the order to start."""
        self._servers = servers = Servers(self.plan, group, self.secrets, logs, stack, lambda: self.interrupted)
        stack.callback(self.workers.tell_all, End())
        self._note(servers.notes)
        for index in group:
            if self.scenario.targets[index].reset and not check:  # before the login, whose session it may end
                self._reset(index, servers, logs)
        while not self.workers.greet(0.1):
            self._refuse_if_cut_short()
        self.tokens = {}
        for index in group:
            if needs_admission(self.scenario.targets[index]):
                self._admit(index, servers, stack)
        if self.plan.spool and self._spool_path.exists():
            self._share(self.plan.spool)
        self._spool_path.unlink(missing_ok=True)  # now it goes with the processes, however they end
        lines = _WaitingLines(self.options.quiet)
        self._prepare_workers(servers, check)
        for index in group:
            self._get_ready(index, lines, check)
        self._order_all(lambda _: StandBy())
        return servers

    def _reset(self, index: int, servers: Servers, logs: Path | None) -> None:
        target = self.scenario.targets[index]
        lines = _WaitingLines(self.options.quiet)

        def watch() -> None:
            self._refuse_if_cut_short()
            lines.offer(target.name, "waiting for its reset to end")

        words = [servers.fill(word).replace("{url}", servers.urls[index]) for word in target.reset]
        log = logs / f"{index + 1}-reset-{file_name(target.name)}.log" if logs else None
        try:
            run_command(words, self.scenario.folder, self.secrets, log, target.reset_within, watch)
        except Refusal as refusal:
            raise Refusal(f"target {target.name}: its reset failed, so it was sent no load: {refusal}") from None

    def _admit(self, index: int, servers: Servers, stack: ExitStack) -> None:
        target = self.scenario.targets[index]
        authority = self._files.authorities.get(index)
        admission = Admission(target, servers.urls[index], authority, servers, self.scenario.folder, self.secrets)
        lines = _WaitingLines(self.options.quiet)
        probe = self.probe.watched_by(self._refuse_if_cut_short)
        admission.wait(probe, lambda reason: lines.offer(target.name, f"{_WAITING}: {reason}"))
        if process := servers.targets.get(target.name):
            process.why_not_ready = admission.why_not_ready
        if admission.descriptors:
            self._files.descriptors[index] = admission.descriptors
        if tokens := admission.tokens:
            self.tokens[index] = tokens
            stack.callback(tokens.stop)
            tokens.keep_fresh(lambda token: self.workers.tell_all(Token(index, token)))
            if tokens.expires_at == math.inf:
                self.notes.append(
                    f"The token for {target.name} did not say when it expires, so it was never renewed. "
                    "If it does expire, set lifetime."
                )

    def _share(self, spool: IO[bytes]) -> None:
        if not (self.options.workers.remote or self.options.workers.channel):
            self._order_all(lambda _: SpoolFile(os.fsencode(self._spool_path)))
            return
        self._order_all(lambda _: LogPiece(b""))
        spool.seek(0)
        while piece := spool.read(2**20):
            self._order_all(lambda _: LogPiece(piece))

    def _prepare_workers(self, servers: Servers, check: bool) -> None:
        order = Prepare(
            settings=self.scenario.settings(),
            inputs=self.plan.inputs,
            urls=servers.urls,
            authorities=self._files.authorities,
            worker=FIRST,
            workers=self.workers.size,
            check=check,
            descriptors=self._files.descriptors,
        )
        for ready in self._order_all(lambda worker: replace(order, worker=worker)):
            self._note(ready.notes)
            for target, used in ready.addresses.items():
                self.addresses[target] = sorted({*self.addresses.get(target, ()), *used})

    def _get_ready(self, index: int, lines: _WaitingLines, check: bool) -> None:
        """Lets a target drain, primes it, and waits until it serves. A check only waits."""
        target = self.scenario.targets[index]

        def watch() -> None:
            self._refuse_if_cut_short()
            lines.offer(target.name, _WAITING)

        probe = self.probe.watched_by(watch)
        readiness = Readiness(probe, self.plan, index)
        if not check:
            started_afresh = target.algorithm or target.command
            if self.options.drain and not started_afresh and not drains(probe, self.plan, index):
                self._note([f"{target.name} was still slow {DRAIN_SECONDS} s after the previous trial."])
            readiness.wait_before_priming()
            self._prime(index, lines)
        readiness.wait()
        self._note(readiness.notes())

    def _prime(self, index: int, lines: _WaitingLines) -> None:
        name = self.scenario.targets[index].name
        self.workers.send(FIRST, Prime(index))
        for heard in self.workers.turns({FIRST}):
            self._refuse_if_cut_short()
            match heard:
                case (_, Priming(messages)):
                    lines.offer(name, f"warm-up: {messages:,} messages")
                case (_, Primed() as primed):
                    self.primed[name] = {
                        kind: PrimingCounts(each.planned, each.delivered) for kind, each in primed.kinds.items()
                    }
                    self.probe.sent.update(primed.outside)
                    self._note(primed.notes)
                    return

    def _order_all(self, order_for: Callable[[int], Order]) -> list[Ready]:
        awaited = set(range(self.workers.size))
        for worker in awaited:
            self.workers.send(worker, order_for(worker))
        found = []
        for heard in self.workers.turns(awaited):
            self._refuse_if_cut_short()
            if heard and isinstance(heard.report, Ready):
                awaited.discard(heard.worker)
                found.append(heard.report)
        return found

    def _note(self, notes: list[str]) -> None:
        self.notes += [note for note in notes if note not in self.notes]

    def _refuse_if_cut_short(self) -> None:
        if self.interrupted:
            raise Refusal("interrupted before the load began")
        if self.workers.lost:
            raise Refusal("a worker was lost before the load began")
        if self._servers:
            self._servers.refuse_if_ended()
