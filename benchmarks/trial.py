"""One run of recstress on one core: whether it passed, what nginx counted, and where the CPU went."""

import json
from pathlib import Path
from typing import NamedTuple

import pyarrow.dataset as ds

from benchmarks.bench import run_scenario, watching_cpu
from benchmarks.workloads import Workload

SECONDS = 3  # as for the other tools


class Trial(NamedTuple):
    rate: float
    verdict: str
    problems: list[str]
    requests: int  # of the load
    sent: int  # by recstress's own count, with those outside the load
    received: int  # by nginx's
    # The microseconds of CPU for each request, during the load.
    worker_us: float
    supervisor_us: float
    proxy_us: float
    nginx_us: float

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def full_core(self) -> float:
        """The rate that would fill the core, if each request cost what it did here."""
        return 1e6 / (self.worker_us + self.supervisor_us + self.proxy_us)

    def __str__(self) -> str:
        proxy = f", Toxiproxy {self.proxy_us:.1f}" if self.proxy_us else ""
        return (
            f"{self.rate:,.0f} a second: {self.verdict}. µs a request: worker {self.worker_us:.1f}, "
            f"supervisor {self.supervisor_us:.1f}{proxy}, nginx {self.nginx_us:.1f}. "
            f"That fills the core at {self.full_core:,.0f}."
        )


def trial(folder: Path, work: Workload, rate: float, seconds: float = SECONDS) -> Trial:
    """It leaves its run folder, `run`, in the folder."""
    scenario = work.scenario(folder, rate, seconds)
    out = folder / "run"
    before = work.server.requests()
    with watching_cpu() as cpu:
        run_scenario(scenario, out)
    manifest = json.loads((out / "manifest.json").read_text())
    summary = json.loads((out / "summary.json").read_text())
    targets = summary["targets"].values()
    requests = sum(target["requests"] for target in targets)
    outside = sum(sum(kinds.values()) for kinds in manifest["outside"].values())
    failed = [f"{gate['name']} failed." for target in targets for gate in target["gates"] if gate["verdict"] == "fail"]
    began = manifest["began"]["t"]

    def microseconds(program: str) -> float:
        return cpu.seconds(program, began, began + seconds) / requests * 1e6

    (worker,) = manifest["workers"]
    return Trial(
        rate=rate,
        verdict=summary["verdict"],
        problems=summary["problems"] + failed,
        requests=requests,
        sent=ds.dataset(out / "records").count_rows() + outside,
        received=work.server.requests() - before,
        worker_us=worker["cpu_s"] / requests * 1e6,
        supervisor_us=microseconds("recstress"),
        proxy_us=microseconds("toxiproxy"),
        nginx_us=microseconds("nginx"),
    )
