"""One run of the bench, on sockets or on the virtual clock, held against the server's own count."""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import recstress
from benchmarks.cases import scenario_file
from benchmarks.moving.kinds import server_of, settings
from benchmarks.moving.shop import write_log
from benchmarks.moving.virtual import virtual_run
from recstress.api import Run
from recstress.children import Child, free_port

_LOGS = 3  # different ones, which the seeds take in turn


class Outcome(NamedTuple):
    kind: str
    defect: str
    verdict: str
    truth: float  # the share of the run's lists that the server harmed
    share: float | None
    interval: list[float] | None
    at_least: bool
    admits: bool  # the verdict's line says that something was not judged, or could not have been seen
    named: list[str]  # the kinds of harm in the report

    @classmethod
    def of(cls, kind: str, defect: str, run: Run, truth: float) -> "Outcome":
        found = run.summary["targets"]["t"]
        share, witnesses = found["measures"]["degraded"], found["witnesses"]
        admits = bool(found["not_judged"]) or "could not check for" in run.document.headline
        at_least, named = share.get("at_least", False), list(witnesses["kinds"]) if witnesses else []
        return cls(kind, defect, run.verdict, truth, share["value"], share["interval"], at_least, admits, named)

    @property
    def holds_the_truth(self) -> bool:
        """A share that is given as "at least" needs only its lower end to be right."""
        if not self.interval:
            return False
        low, high = self.interval
        return low <= self.truth and (self.truth <= high or self.at_least)


def _log(folder: Path, seed: int) -> Path:
    log = folder / f"views-{seed % _LOGS}.csv"
    if not log.exists():
        write_log(log, seed % _LOGS)
    shutil.rmtree(folder / "run", ignore_errors=True)
    return log


def virtually(kind: str, defect: str, seed: int, folder: Path) -> Outcome:
    scenario = settings(_log(folder, seed), "http://127.0.0.1:1", seed)
    run, truth, _ = virtual_run(scenario, server_of(kind, defect, seed), folder / "run")
    return Outcome.of(kind, defect, run, truth)


def on_sockets(kind: str, defect: str, seed: int, folder: Path, **changes: object) -> Outcome:
    """The server runs before the run begins, which knows it only by its URL."""
    port, harmed = free_port(), folder / "harmed.txt"
    file = scenario_file(folder, **settings(_log(folder, seed), f"http://127.0.0.1:{port}", seed) | changes)
    harmed.write_text("")
    command = [sys.executable, "-m", "benchmarks.moving.server", kind, defect, str(seed), str(port), str(harmed)]
    server = Child(command, cwd=Path(__file__).parents[2], env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    try:
        server.wait_for_port("127.0.0.1", port, 60)
        run = recstress.run_scenario(file, out=folder / "run")
    finally:
        server.stop()
    listed = run.records[run.records["usable"]]
    return Outcome.of(kind, defect, run, float(listed["request_id"].isin(harmed.read_text().split()).mean()))
