"""Taking the workers through a scenario, one group of targets after another."""

import math
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import IO

from msgspec.structs import replace

from recstress.children import accepts
from recstress.drive.cluster.orders import (
    Answer,
    Answers,
    Ask,
    End,
    LogPiece,
    Order,
    Outside,
    Prepare,
    Ready,
    Refused,
    SpoolFile,
    Stop,
    Token,
    Warming,
)
from recstress.drive.cluster.packed_rows import PackedRows
from recstress.errors import Refusal
from recstress.interruptions import noted_interruptions
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.plan.rows import Rows
from recstress.plan.traces import new_key
from recstress.plan.unsent import unsent_calls
from recstress.protocols import codec_for
from recstress.protocols.codec import Peer
from recstress.records.manifest import WarmUp
from recstress.report.renderers.progress_line import status
from recstress.report.renderers.terminal import say
from recstress.scenario.model import Scenario
from recstress.scenario.small_files import small_file
from recstress.scenario.targets import Target
from recstress.supervise.options import Options
from recstress.supervise.probing.admission import Admission, needs_admission
from recstress.supervise.probing.login import Tokens
from recstress.supervise.servers.group import Servers
from recstress.supervise.watching.progress import LINE_EVERY
from recstress.supervise.workers import Workers
from recstress.toxiproxy.install import find_server
from recstress.transport.address import Address
from recstress.transport.tls import tls_context, tls_mistake

_WAITING = "waiting until it is ready"


class Supervisor:
    """Checks all that can be checked before any load, and gets each group ready."""

    def __init__(
        self, scenario: Scenario, options: Options, workers: Workers, stack: ExitStack, outer: ExitStack
    ) -> None:
        """`stack` is closed before the workers end, and `outer` after that. Until then, signals are only noted."""
        self.options, self.workers = options, workers
        for path in (Path(options.out or ".").absolute(), scenario.folder):
            if re.search("[\ud800-\udfff]", str(path)):
                raise Refusal(f"the path {str(path)!a} is not UTF-8; use another folder")
        spool = stack.enter_context(tempfile.NamedTemporaryFile(prefix="recstress-", delete=False))  # noqa: SIM115
        self._spool_path = Path(spool.name)
        stack.callback(self._spool_path.unlink, missing_ok=True)
        with status(options.quiet) as tell:
            self.scenario, inputs, self.notes = gather(scenario, spool, tell, new_key())
        self.plan = Plan(self.scenario, inputs, spool)
        self.secrets = scenario.secrets()
        self._authorities = {index: _read_ca(target.ca) for index, target in enumerate(scenario.targets) if target.ca}
        self._descriptors = {
            index: _read_proto(target) for index, target in enumerate(scenario.targets) if target.protocol == "grpc"
        }
        self._check()
        for note in unsent_calls(self.scenario, inputs):
            self.notes.append(note)
            if not options.quiet:
                say(note, stderr=True)
        self.tokens: dict[int, Tokens] = {}  # of the present group, by target
        self._servers: Servers | None = None
        self.addresses: dict[str, list[str]] = {}
        self.outside: Outside = {}
        self.warm_up: dict[str, dict[str, WarmUp]] = {}
        self.interruptions = outer.enter_context(noted_interruptions())

    def _check(self) -> None:
        scenario, remote = self.scenario, self.options.workers.remote
        for phase in scenario.gates.phases.keys() - set(self.plan.timeline.phases):
            raise Refusal(
                f"{scenario.name}: gates.phases: no phase {phase!r}; there are {', '.join(self.plan.timeline.phases)}"
            )
        masks = [mask for target in scenario.targets for mask in self.plan.routing.routes(target.name)]
        connections = ([bit.fault.connections for bit in self.plan.routing.of(mask)] for mask in masks)
        proxied = any(not any(each.refused or each.swallowed for each in route) for route in connections)
        if proxied and not scenario.toxiproxy.url and self.options.workers.local:
            find_server(scenario.toxiproxy.server)
        for part in (*scenario.targets, *scenario.services):
            for text in (*part.command, *part.env.values()):
                self.secrets.expand(text)
        for index, target in enumerate(scenario.targets):
            if remote and not target.url:
                raise Refusal(f"target {target.name}: workers on other hosts need a url that they can reach")
            if target.url and not remote:  # other hosts have their own network and their own environment
                address = Address.parse(target.url.replace("{port}", "1"), self.secrets)
                if (descriptors := self._descriptors.get(index)) != b"":  # or else they come by reflection
                    text_ids = self.plan.inputs.text_ids
                    codec_for(Peer(target, address, self.secrets, text_ids, scenario.deadline, descriptors or b""))
                if not target.command and not target.ready and not accepts(address.host, address.port, 5):
                    place = self.secrets.mask(f"{address.host}:{address.port}")
                    raise Refusal(f"target {target.name}: nothing accepts connections at {place}; start it first")
                if address.tls:
                    context = tls_context(target, self._authorities.get(index), target.speaks_http2)
                    if not target.command and (
                        mistake := tls_mistake(context, address.host, (address.host, address.port), target.speaks_http2)
                    ):
                        raise Refusal(self.secrets.mask(f"target {target.name}: {mistake}"))

    @property
    def interrupted(self) -> bool:
        return self.interruptions.count > 0

    def prepare(self, group: list[int], logs: Path | None, stack: ExitStack, check: bool = False) -> Servers:
        """When this returns, every worker waits for the order to start."""
        self._servers = servers = Servers(self.plan, group, self.secrets, logs, stack, lambda: self.interrupted)
        stack.callback(self.tell, End())
        while not self.workers.greet(0.1):
            self._go_on()
        self.tokens = {}
        for index in group:
            self._admit(index, servers, stack)
        if self.plan.spool and self._spool_path.exists():
            self._share(self.plan.spool)
        self._spool_path.unlink(missing_ok=True)  # now it goes with the processes, however they end
        settings, size, inputs = self.scenario.settings(), self.workers.size, self.plan.inputs
        order = Prepare(
            settings,
            inputs,
            servers.urls,
            self._authorities,
            0,
            size,
            self.options.drain,
            check,
            self._descriptors,
        )
        for ready in self._order_all(lambda worker: replace(order, worker=worker)):
            self._note(ready)
        return servers

    def _admit(self, index: int, servers: Servers, stack: ExitStack) -> None:
        if not needs_admission(target := self.scenario.targets[index]):
            return
        authority, folder = self._authorities.get(index), self.scenario.folder
        admission = Admission(target, servers.urls[index], authority, servers, folder, self.secrets)
        said = monotonic()
        for reason in admission.attempts():
            self._go_on()
            if not self.options.quiet and monotonic() - said > LINE_EVERY:
                said = monotonic()
                say(f"{target.name}  {_WAITING}: {reason}", stderr=True)
        if admission.descriptors:
            self._descriptors[index] = admission.descriptors
        if tokens := admission.tokens:
            self.tokens[index] = tokens
            stack.callback(tokens.stop)
            tokens.keep_fresh(lambda token: self.tell(Token(index, token)))
            if tokens.expires_at == math.inf:
                self.notes.append(
                    f"The token for {target.name} did not say when it expires, so it was never renewed. "
                    "If it does expire, set lifetime."
                )

    def ask(self, rows: Rows, budget_s: float) -> tuple[list[list[Answer]], Rows]:
        """Has the first worker send these outside the run, each at its due time from now, with no fault or record.

        Gives the answers to each row's calls, and the rows with the cookies that they had. A row has no answer if the
        budget ran out or the run was interrupted. For a prepared group, before its start or once every worker is done.
        """
        if not self.interrupted and not self.workers.lost and 0 not in self.workers.failed:
            self.workers.send(0, Ask(PackedRows.of(rows), budget_s))
            awaited, stopping = {0}, False
            while awaited:
                match self.workers.listen(awaited, 0.1):
                    case (_, Answers() as found):
                        self.outside |= found.outside
                        return found.answers, found.rows.unpack()
                    case (_, Refused(message)):
                        raise Refusal(message)
                if self.interrupted and not stopping:
                    stopping = True
                    self.workers.send(0, Stop())
        return [[] for _ in rows], rows

    def _share(self, spool: IO[bytes]) -> None:
        if not (self.options.workers.remote or self.options.workers.channel):
            self._order_all(lambda _: SpoolFile(os.fsencode(self._spool_path)))
            return
        self._order_all(lambda _: LogPiece(b""))
        spool.seek(0)
        while piece := spool.read(2**20):
            self._order_all(lambda _: LogPiece(piece))

    def tell(self, order: Order) -> None:
        for worker in range(self.workers.size):
            self.workers.send(worker, order)

    def _order_all(self, order_for: Callable[[int], Order]) -> list[Ready]:
        awaited, found, said = set(range(self.workers.size)), [], monotonic()
        for worker in awaited:
            self.workers.send(worker, order_for(worker))
        while awaited:
            match self.workers.listen(awaited, 0.1):
                case (worker, Ready() as ready):
                    awaited.discard(worker)
                    found.append(ready)
                case (_, Warming(target, messages)) if not self.options.quiet and monotonic() - said > LINE_EVERY:
                    said = monotonic()
                    say(f"{target}  {_WAITING if messages is None else f'warm-up: {messages:,} messages'}", stderr=True)
                case (_, Refused(message)):
                    raise Refusal(message)
            self._go_on()
        return found

    def _note(self, ready: Ready) -> None:
        self.outside |= ready.outside
        self.notes += [note for note in ready.notes if note not in self.notes]
        for target, used in ready.addresses.items():
            self.addresses[target] = sorted({*self.addresses.get(target, ()), *used})
        for target, kinds in ready.warm_up.items():
            self.warm_up[target] = {kind: WarmUp(*counts) for kind, counts in kinds.items()}

    def _go_on(self) -> None:
        if self.interrupted:
            raise Refusal("interrupted before the load began")
        if self.workers.lost:
            raise Refusal("a worker was lost before the load began")
        if self._servers:
            self._servers.refuse_if_ended()


def _read_ca(path: str) -> str:
    try:
        return small_file("ca", path).read_text(encoding="ascii", errors="ignore")
    except OSError as error:
        raise Refusal(f"ca: {path}: {error.strerror}") from None


def _read_proto(target: Target) -> bytes:
    """Nothing, for a target that is to be asked."""
    if not find_spec("grpc_tools") or not find_spec("grpc_reflection"):
        raise Refusal(f'target {target.name}: gRPC needs the extra of that name; in a clone, run pip install ".[grpc]"')
    from recstress.protocols.grpc.descriptors import from_file

    try:
        return from_file(target.proto) if target.proto else b""
    except Refusal as refusal:
        raise Refusal(f"target {target.name}: {refusal}") from None
