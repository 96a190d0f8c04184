"""One run: driving each group, and storing what comes back in the run folder."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from time import monotonic, time

import numpy as np

from recstress.drive.cluster.orders import Done, Refused, Start, Stop
from recstress.errors import Refusal
from recstress.plan.rows import Rows, blank
from recstress.records.calm import CalmAnswer, write_calm
from recstress.records.catalogue import write_catalogue
from recstress.records.folder import CATALOGUE, HISTORY, VIEWS, RunFolder, lists_of
from recstress.records.history import write_history
from recstress.records.manifest import INTERRUPTED, Crash, Manifest, WitnessDraw, WorkerUse, fault_bits
from recstress.records.record import OUTCOME, Batch, Quota
from recstress.records.views import write_views
from recstress.records.writer import RecordWriter
from recstress.report.renderers.progress_line import status
from recstress.secret import conceal
from recstress.supervise.probing.last_check import TRIES, why_dead
from recstress.supervise.probing.witnesses import CalmRequests
from recstress.supervise.servers.group import Servers
from recstress.supervise.supervisor import Supervisor
from recstress.supervise.watching.machine import MachineWatch
from recstress.supervise.watching.progress import Progress
from recstress.taxonomy import REQUEST

_PART_SECONDS, _PART_ROWS = 2.0, 100_000
_HANDSHAKE_SECONDS = 1.0  # before the load, in which the workers open connections


class Recording:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._scenario, self._plan = supervisor, supervisor.scenario, supervisor.plan
        names = [target.name for target in self._scenario.targets]
        self._manifest = Manifest(
            scenario=self._scenario.public_settings(),
            seed=self._scenario.seed,
            command=supervisor.secrets.mask(supervisor.options.command),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            tags={
                key: supervisor.secrets.mask(conceal(str(value), key)) for key, value in supervisor.options.tags.items()
            },
            planned=dict(zip(names, self._plan.counts(), strict=True)),
            fault_bits=fault_bits(self._plan.routing),
            log_start_ms=self._plan.inputs.start_ms,
            log_span_ms=self._plan.inputs.span_ms,
            fingerprints=self._plan.inputs.fingerprints,
            notes=supervisor.notes,
            warm_up=supervisor.warm_up,
            addresses=supervisor.addresses,
            outside=supervisor.outside,
            witnesses=WitnessDraw.of(self._plan.inputs.witnesses),
            problems=list(self._plan.inputs.problems),
        )
        self._folder = RunFolder.create(supervisor.options.out, self._manifest)
        self._writer = RecordWriter(self._folder.path / "records", self._plan)
        self._disk_failed = False
        self._origin = 0.0  # of the present group's load, on the monotonic clock
        self._quota, self._metrics, self._gates = Quota(), supervisor.options.metrics, None
        if self._scenario.stop_early:
            from recstress.supervise.watching.early_stop import LostGates

            self._gates = LostGates(self._folder, self._plan)
        self._answers: list[CalmAnswer] = []
        self._served: dict[int, list[int]] = {index: [] for index in range(len(names))}  # the first few, by seq
        self._kept: list[Rows] = []  # the requests of the present group's loaded witnesses, from each worker
        writers = {CATALOGUE: write_catalogue, HISTORY: write_history, VIEWS: write_views}
        try:
            with ThreadPoolExecutor() as threads:
                list(threads.map(lambda name: writers[name](self._folder.path / name, self._plan), writers))
        except OSError as error:
            self._folder.abandon()
            raise Refusal(f"cannot write to {self._folder.path}: {error}; choose another --out") from None

    def run(self) -> RunFolder:
        supervisor = self._supervisor
        for group in self._scenario.groups:
            try:
                self._run_group(group)
            except Refusal as refusal:
                if not self._manifest.workers:  # no load has been sent
                    self._folder.abandon()
                    if supervisor.interrupted:
                        raise KeyboardInterrupt from None
                    raise
                self._problem(str(refusal))
            if supervisor.interrupted or supervisor.workers.lost or self._disk_failed:
                break
        if supervisor.interrupted:
            self._problem(INTERRUPTED)
        for worker in sorted(supervisor.workers.lost):
            self._problem(f"worker {worker + 1} of {supervisor.workers.size} was lost")
        for name, count in self._manifest.held_up.items():
            self._manifest.notes.append(
                f"{count:,} messages for {name} waited for a connection while it was answering in time, which does not "
                "count against it. Raise `connections` or the limit on open files (ulimit -n), or add workers."
            )
        self._manifest.files = sorted(file.name for file in self._folder.path.glob("*.parquet"))
        self._manifest.finished = True
        self._save(last=True)
        return self._folder

    def _run_group(self, group: list[int]) -> None:
        supervisor = self._supervisor
        with ExitStack() as stack:
            servers = supervisor.prepare(group, self._folder.path / "logs", stack)
            tell = stack.enter_context(status(supervisor.options.quiet))
            asked = [index for index in group if self._scenario.asks_calmly(self._scenario.targets[index])]
            calm = {
                index: CalmRequests(self._plan, index, supervisor.ask, tell)
                for index in asked
                if self._plan.inputs.witnesses
            }
            for each in calm.values():
                each.before_the_load()
            self._drive(group, servers)
            stopped = self._scenario.targets[group[0]].name in self._manifest.stopped_early
            if self._manifest.problems or supervisor.interrupted or supervisor.workers.lost or stopped:
                return
            self._check_alive(group, servers)
            if calm:
                self._ask_again(calm)
                self._check_alive(group, servers)

    def _ask_again(self, calm: dict[int, CalmRequests]) -> None:
        loaded = np.concatenate([blank(0), *self._kept])
        for index, each in calm.items():
            name, its = self._scenario.targets[index].name, loaded[loaded["target"] == index]
            if name not in self._manifest.crashes and name not in self._manifest.dead:
                each.after_the_load(its, lists_of(self._folder, name, its["seq"].tolist()))
                self._answers += each.answers
        try:
            write_calm(self._folder.path, self._answers)
        except OSError as error:
            raise Refusal(f"the run folder could not be written: {error.strerror or error}") from None

    def _problem(self, problem: str) -> None:
        if problem not in self._manifest.problems:
            self._manifest.problems.append(problem)

    def _save(self, last: bool = False) -> None:
        try:
            if not self._disk_failed:
                self._writer.flush()
                if last:
                    self._writer.wait()
            self._folder.save()
        except OSError as error:
            self._disk_failed = True
            self._problem(f"the run folder could not be written: {error.strerror or error}")

    def _drive(self, group: list[int], servers: Servers) -> None:
        supervisor, workers = self._supervisor, self._supervisor.workers
        self._manifest.workers = self._manifest.workers or [WorkerUse() for _ in range(workers.size)]
        names = {index: self._scenario.targets[index].name for index in group}
        label = ", ".join(names.values())
        # Under the user's own Locust, the generator is this process's parent.
        generator = os.getppid() if supervisor.options.workers.channel else os.getpid()
        machine = MachineWatch([generator, *servers.pids()], servers.local_ports())
        self._kept = []
        self._save()
        secure = any(url.lower().startswith(("https", "grpcs", "$")) for url in servers.urls.values())
        supervisor.tell(start := Start(_HANDSHAKE_SECONDS) if secure else Start())
        origin = saved = watched = monotonic() + start.delay_s
        self._manifest.began |= dict.fromkeys(names.values(), round(time() + start.delay_s, 3))
        servers.faults.begin(origin)
        if self._metrics:
            self._metrics.load_begins(group, origin, self._plan.timeline.length)
        awaited, stopping = set(range(workers.size)), False
        with closing(Progress(label, self._plan.timeline.length, supervisor.options.quiet)) as progress:
            while awaited:
                match workers.listen(awaited, 0.1):
                    case (worker, Batch() as batch):
                        self._keep(worker, batch)
                        progress.add(batch)
                    case (worker, Done() as done):
                        awaited.discard(worker)
                        self._note_done(worker, done)
                    case (worker, Refused(message)):
                        awaited.discard(worker)
                        self._problem(f"worker {worker + 1} failed: {message}")
                now = monotonic()
                if now - saved > _PART_SECONDS or self._writer.rows > _PART_ROWS:
                    saved = now
                    self._save()
                    lost = self._gates.lost() if self._gates and now < origin + self._plan.timeline.length else {}
                    if lost.keys() >= set(names.values()) and not stopping:
                        self._manifest.stopped_early |= {name: lost[name] for name in names.values()}
                        stopping = True
                        supervisor.tell(Stop())
                if now - watched > 0.1 or not awaited:
                    watched = now
                    self._watch(servers, now - origin)
                    progress.show(now - origin)
                if (supervisor.interrupted or self._disk_failed) and not stopping:
                    stopping = True
                    supervisor.tell(Stop())
        if self._metrics:
            self._metrics.load_ends()
        self._manifest.busy |= dict.fromkeys(names.values(), machine.so_far())
        servers.faults.end()
        for problem in servers.faults.problems():
            self._problem(problem)
        for index, tokens in supervisor.tokens.items():
            login = self._scenario.targets[index].login
            if (trouble := tokens.trouble()) and login and login.path:  # the target itself failed to give one
                self._manifest.notes.append(f"{trouble[0].upper()}{trouble[1:]}.")
            elif trouble:
                self._problem(trouble)
        self._origin = origin
        self._save(last=True)

    def _check_alive(self, group: list[int], servers: Servers) -> None:
        manifest = self._manifest
        for index in group:
            name = self._scenario.targets[index].name
            ended = name in manifest.crashes or name in manifest.dead
            if not ended and self._served[index] and (reason := why_dead(self._supervisor, index, self._served[index])):
                manifest.dead[name] = reason
        self._watch(servers, monotonic() - self._origin, measure=False)
        self._save(last=True)

    def _keep(self, worker: int, batch: Batch) -> None:
        if not self._disk_failed:
            self._writer.add(worker, batch)
        for index, served in self._served.items():
            if len(served) < TRIES:
                out = np.frombuffer(batch.outcomes, OUTCOME)
                good = (out["target"] == index) & (out["kind"] == REQUEST) & (out["status"] // 100 == 2)
                good &= out["seq"] < self._plan.first_witness
                served += out["seq"][good][:TRIES].tolist()
        for watcher in (self._metrics, self._gates):
            if watcher:
                watcher.add(batch)
        self._manifest.samples += [
            each for each in batch.samples if self._quota.takes(each.shows, each.faults, each.phase)
        ]

    def _note_done(self, worker: int, done: Done) -> None:
        self._kept.append(done.kept.unpack())
        use = self._manifest.workers[worker]
        use.memory_mb, use.cpu_s = round(max(use.memory_mb, done.memory_mb), 1), round(use.cpu_s + done.cpu_s, 3)
        for name, count in done.held_up.items():
            self._manifest.held_up[name] = self._manifest.held_up.get(name, 0) + count
        for problem in done.problems:
            self._problem(problem)

    def _watch(self, servers: Servers, at_s: float, measure: bool = True) -> None:
        for name, process in servers.targets.items():
            self._manifest.usage[name] = process.usage
            if process.status is not None:
                self._manifest.crashes.setdefault(name, Crash(round(max(at_s, 0), 2), process.status))
                self._manifest.dead.pop(name, None)
            elif measure:
                process.measure(at_s)
        for name, process in servers.services.items():
            if process.status is not None:
                self._problem(f"the service {name} ended during the run, with status {process.status}")
