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
from recstress.records.item_views import write_views
from recstress.records.manifest import INTERRUPTED, Crash, Manifest, WitnessDraw, WorkerUse, fault_bits
from recstress.records.own_columns import write_own_columns
from recstress.records.record import OUTCOME, Batch, Quota
from recstress.records.writer import RecordWriter
from recstress.report.renderers.progress_line import status
from recstress.secret import conceal
from recstress.supervise.probing.serving import LAST_TRIES, why_dead
from recstress.supervise.probing.witnesses import CalmRequests, asked_together
from recstress.supervise.servers.group import Servers
from recstress.supervise.supervisor import Supervisor
from recstress.supervise.watching.machine import MachineWatch
from recstress.supervise.watching.progress import Progress
from recstress.taxonomy import REQUEST

_SEGMENT_SECONDS = 2.0  # a file of records is written so often, or once it has so many rows
_SEGMENT_ROWS = 100_000
_WATCH_SECONDS = 0.1
_HANDSHAKE_SECONDS = 1.0  # before the load, in which the workers open connections


def _first_manifest(supervisor: Supervisor) -> Manifest:
    """It shares the supervisor's notes and counts, which grow as each group is prepared."""
    scenario = supervisor.scenario
    plan = supervisor.plan
    mask = supervisor.secrets.mask
    names = [target.name for target in scenario.targets]
    return Manifest(
        scenario=scenario.public_settings(),
        seed=scenario.seed,
        command=mask(supervisor.options.command),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        tags={key: mask(conceal(str(value), key)) for key, value in supervisor.options.tags.items()},
        planned=dict(zip(names, plan.counts(), strict=True)),
        fault_bits=fault_bits(plan.routing),
        log_start_ms=plan.inputs.start_ms,
        log_span_ms=plan.inputs.span_ms,
        fingerprints=plan.inputs.fingerprints,
        notes=supervisor.notes,
        warm_up=supervisor.primed,
        addresses=supervisor.addresses,
        outside=supervisor.probe.sent,
        witnesses=WitnessDraw.of(plan.inputs.witnesses),
        problems=list(plan.inputs.problems),
    )


class Recording:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._scenario = supervisor.scenario
        self._plan = supervisor.plan
        self._manifest = _first_manifest(supervisor)
        self._folder = RunFolder.create(supervisor.options.out, self._manifest)
        self._writer = RecordWriter(self._folder.path / "records", self._plan)
        self._disk_failed = False
        self._origin = 0.0  # of the present group's load, on the monotonic clock
        self._quota = Quota()
        self._metrics = supervisor.options.metrics
        self._gates = None
        if self._scenario.stop_early:
            from recstress.supervise.watching.early_stop import EarlyStop

            self._gates = EarlyStop(self._folder, self._plan)
        self._answers: list[CalmAnswer] = []
        # By target, the seq of the first few requests that it served.
        self._served: dict[int, list[int]] = {index: [] for index in range(len(self._scenario.targets))}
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
        try:
            write_own_columns(self._folder, self._plan)
        except OSError as error:
            self._problem(f"the run folder could not be written: {error.strerror or error}")
        self._manifest.files = sorted(file.name for file in self._folder.path.glob("*.parquet"))
        self._manifest.finished = True
        self._save(last=True)
        return self._folder

    def _run_group(self, group: list[int]) -> None:
        supervisor = self._supervisor
        with ExitStack() as stack:
            servers = supervisor.prepare(group, self._folder.path / "logs", stack)
            tell = stack.enter_context(status(supervisor.options.quiet))
            together = asked_together(self._scenario, group) if self._plan.inputs.witnesses else []
            calm = [CalmRequests(self._plan, targets, supervisor.probe.ask, tell) for targets in together]
            for each in calm:
                each.before_the_load()
            self._drive(group, servers)
            stopped = self._scenario.targets[group[0]].name in self._manifest.stopped_early
            if self._manifest.problems or supervisor.interrupted or supervisor.workers.lost or stopped:
                return
            self._check_alive(group, servers)
            if calm:
                self._ask_again(group, calm)
                self._check_alive(group, servers)

    def _has_ended(self, name: str) -> bool:
        return name in self._manifest.crashes or name in self._manifest.dead

    def _ask_again(self, group: list[int], calm: list[CalmRequests]) -> None:
        loaded = np.concatenate([blank(0), *self._kept])
        their_lists = {}
        for index in group:
            name = self._scenario.targets[index].name
            if not self._has_ended(name):
                their_lists[index] = lists_of(self._folder, name, loaded["seq"][loaded["target"] == index].tolist())
        for each in calm:
            each.after_the_load(loaded, their_lists)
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
        supervisor = self._supervisor
        if not self._manifest.workers:
            self._manifest.workers = [WorkerUse() for _ in range(supervisor.workers.size)]
        names = [self._scenario.targets[index].name for index in group]
        length = self._plan.timeline.length
        # Under the user's own Locust, the generator is this process's parent.
        generator = os.getppid() if supervisor.options.workers.channel else os.getpid()
        machine = MachineWatch([generator, *servers.pids()], servers.local_ports())
        self._kept = []
        self._save()

        secure = any(url.lower().startswith(("https", "grpcs", "$")) for url in servers.urls.values())
        start = Start(_HANDSHAKE_SECONDS) if secure else Start()
        supervisor.workers.tell_all(start)
        self._origin = monotonic() + start.delay_s
        self._manifest.began |= dict.fromkeys(names, round(time() + start.delay_s, 3))
        self._manifest.fault_windows |= dict.fromkeys(names, servers.windows.by_fault)
        if servers.services:
            usages = {name: process.meter.usage for name, process in servers.services.items()}
            self._manifest.service_usage |= dict.fromkeys(names, usages)
        servers.windows.origin = self._origin
        servers.faults.begin(self._origin)
        if self._metrics:
            self._metrics.load_begins(group, servers.windows.is_on)
        with closing(Progress(", ".join(names), length, supervisor.options.quiet)) as progress:
            self._follow_the_load(names, servers, progress)

        if self._metrics:
            self._metrics.load_ends()
        self._manifest.busy |= dict.fromkeys(names, machine.so_far())
        with status(supervisor.options.quiet) as tell:
            servers.faults.end(tell)
        self._manifest.notes += [note for note in servers.notes if note not in self._manifest.notes]
        for problem in servers.faults.problems():
            self._problem(problem)
        self._note_lapsed_tokens()
        self._save(last=True)

    def _follow_the_load(self, names: list[str], servers: Servers, progress: Progress) -> None:
        """Until every worker is done, or lost."""
        workers = self._supervisor.workers
        awaited = set(range(workers.size))
        saved = watched = self._origin
        stopping = False
        while awaited:
            match workers.listen(awaited, 0.1):
                case (worker, Batch() as batch):
                    self._keep(worker, servers.windows.marked(batch))
                    progress.add(batch)
                case (worker, Done() as done):
                    awaited.discard(worker)
                    self._note_done(worker, done)
                case (worker, Refused(message)):
                    awaited.discard(worker)
                    self._problem(f"worker {worker + 1} failed: {message}")
            now = monotonic()
            if now - saved > _SEGMENT_SECONDS or self._writer.rows > _SEGMENT_ROWS:
                saved = now
                self._save()
                failures = self._certain_failures(now - self._origin)
                if not stopping and all(name in failures for name in names):
                    self._manifest.stopped_early |= {name: failures[name] for name in names}
                    stopping = True
                    workers.tell_all(Stop())
            if now - watched > _WATCH_SECONDS or not awaited:
                watched = now
                self._watch(servers, now - self._origin)
                progress.show(now - self._origin)
            if not stopping and (self._supervisor.interrupted or self._disk_failed or workers.failed):
                stopping = True
                workers.tell_all(Stop())

    def _certain_failures(self, at_s: float) -> dict[str, str]:
        """By target, why it can no longer pass. Only for a run that is to stop early, and still can."""
        if self._gates and at_s < self._plan.timeline.length:
            return self._gates.lost()
        return {}

    def _note_lapsed_tokens(self) -> None:
        for index, tokens in self._supervisor.tokens.items():
            trouble = tokens.trouble()
            if not trouble:
                continue
            login = self._scenario.targets[index].login
            if login and login.path:  # the target itself failed to give one
                self._manifest.notes.append(f"{trouble[0].upper()}{trouble[1:]}.")
            else:
                self._problem(trouble)

    def _check_alive(self, group: list[int], servers: Servers) -> None:
        for index in group:
            name = self._scenario.targets[index].name
            if self._has_ended(name) or not self._served[index]:
                continue
            if reason := why_dead(self._supervisor.probe, self._plan, index, self._served[index]):
                self._manifest.dead[name] = reason
        self._watch(servers, monotonic() - self._origin, measure=False)
        self._save(last=True)

    def _keep(self, worker: int, batch: Batch) -> None:
        if not self._disk_failed:
            self._writer.add(worker, batch)
        for index, served in self._served.items():
            if len(served) < LAST_TRIES:
                out = np.frombuffer(batch.outcomes, OUTCOME)
                good = (out["target"] == index) & (out["kind"] == REQUEST) & (out["status"] // 100 == 2)
                good &= out["seq"] < self._plan.first_witness
                served += out["seq"][good][:LAST_TRIES].tolist()
        for watcher in (self._metrics, self._gates):
            if watcher:
                watcher.add(batch)
        self._manifest.samples += [
            each for each in batch.samples if self._quota.takes(each.shows, each.faults, each.phase)
        ]

    def _note_done(self, worker: int, done: Done) -> None:
        self._kept.append(done.kept.unpack())
        use = self._manifest.workers[worker]
        use.memory_mb = round(max(use.memory_mb, done.memory_mb), 1)
        use.cpu_s = round(use.cpu_s + done.cpu_s, 3)
        for name, count in done.held_up.items():
            self._manifest.held_up[name] = self._manifest.held_up.get(name, 0) + count
        for problem in done.problems:
            self._problem(problem)

    def _watch(self, servers: Servers, at_s: float, measure: bool = True) -> None:
        for name, process in servers.targets.items():
            self._manifest.usage[name] = process.meter.usage
            if process.status is not None:
                self._manifest.crashes.setdefault(name, Crash(round(max(at_s, 0), 2), process.status))
                self._manifest.dead.pop(name, None)
            elif measure:
                process.meter.measure(at_s)
        for name, process in servers.services.items():
            if process.status is not None:
                self._problem(f"the service {name} ended during the run, with status {process.status}")
            elif measure:
                process.meter.measure(at_s)
