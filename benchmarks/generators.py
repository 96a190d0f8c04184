"""recstress against Locust's FastHttpUser, k6, Vegeta and ghz: requests a second from one core.

It takes about 20 minutes. Name some workloads to run only those.
"""

import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.bench import BIN, GENERATOR, cpu_by_program, machine, measure, run, table
from benchmarks.peers import PEERS, SECONDS
from benchmarks.workloads import Workload, workloads
from recstress.plan.routing import Routing
from recstress.scenario.model import Scenario
from recstress.toxiproxy.server import Server

ROUNDS, STEP = 3, 1.08
OURS = "recstress"


def top_rate(folder: Path, work: Workload, rate: float) -> float:
    """Steps up from a rate that passes, or down from one that does not."""

    def passes(rate: float) -> bool:
        return bool(run(folder / "run", work.target, rate, SECONDS, **work.settings)["verdict"] == "pass")

    if passes(rate):
        while passes(higher := round(rate * STEP, -1)):
            rate = higher
        return rate
    while not passes(rate := round(rate / STEP, -1)) and rate > work.first_try / 10:
        pass
    return rate if rate > work.first_try / 10 else 0


@contextmanager
def with_its_fault(work: Workload) -> Iterator[Workload]:
    """For the other tools: behind a Toxiproxy on their own core, as recstress has it."""
    if not work.latency_ms:
        yield work
        return
    scenario, cores = Scenario.model_validate({"targets": [work.target], **work.settings}), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {int(GENERATOR[-1])})
    with closing(Server(scenario.toxiproxy)) as server:
        os.sched_setaffinity(0, cores)
        proxy = server.proxy(place := urlsplit(work.url).netloc)
        server.add(proxy, Routing(scenario).bits[0])
        yield work._replace(url=work.url.replace(place, f"127.0.0.1:{proxy.port}"))


def _row(work: Workload, rates: dict[str, list[float]]) -> list[str]:
    ours = statistics.median(rates[OURS])
    peers = (statistics.median(rates[name]) if name in rates else None for name in PEERS)
    return [
        work.title,
        f"{ours:,.0f} ({min(rates[OURS]):,.0f} to {max(rates[OURS]):,.0f})",
        *(f"{rate:,.0f} ({ours / rate:.1f} ×)" if rate else "" for rate in peers),
    ]


def _profile(folder: Path, work: Workload, rate: float) -> str:
    with cpu_by_program() as seconds:
        found = run(folder / "run", work.target, rate, SECONDS, **work.settings)
    proxy, worker = (each / found["recorded"] * 1e6 for each in (seconds["toxiproxy"], found["worker"]["cpu_s"]))
    return (
        f"With the latency fault, at {rate:,.0f} a second, Toxiproxy takes {proxy:.0f} µs of the core a request, "
        f"and the worker {worker:.0f} µs. By itself, Toxiproxy would fill the core at {1e6 / proxy:,.0f} a second."
    )


def main(names: list[str]) -> None:
    if missing := [name for name in ("nginx", "k6", "vegeta", "ghz", "taskset") if not shutil.which(name)]:
        raise SystemExit(f"not on PATH: {', '.join(missing)}; docs/architecture.md says where to get them")
    with tempfile.TemporaryDirectory() as scratch, workloads(folder := Path(scratch)) as known:
        chosen = {name: known[name] for name in names or known}
        rates = {name: defaultdict[str, list[float]](list) for name in chosen}
        for name, work in [*chosen.items()] * ROUNDS:
            found = rates[name]
            found[OURS].append(top_rate(folder, work, max(found[OURS], default=work.first_try)))
            with with_its_fault(work) as theirs:
                for tool, peer in PEERS.items():
                    if (rate := peer(folder, theirs)) is not None:
                        found[tool].append(rate)
            print(name, {tool: round(each[-1]) for tool, each in found.items()}, file=sys.stderr)
        slowed = (name for name, work in chosen.items() if work.latency_ms)
        profiles = [_profile(folder, chosen[name], min(rates[name][OURS])) for name in slowed]
    versions = [measure(command).output.split()[1] for command in ([BIN / "locust", "--version"], ["k6", "version"])]
    print(f"""# Requests a second from one core

Measured by `make benchmark` on {machine()}, with Locust {versions[0]} and k6 {versions[1]}.
Each figure is the median of {ROUNDS} rounds. In brackets are the range for recstress, and how many times as fast it is.

{table(["workload", OURS, *PEERS], [_row(chosen[name], rates[name]) for name in chosen])}

{" ".join(profiles)}

## Method

The tools take turns on one core, for {SECONDS} s each, against nginx on the other. The machine is noisy, so trust the
ratios and not the rates.

- **recstress** runs its whole default path on that core, supervisor included. It makes each request, paces it in an
  open loop, reads and flags the list, simulates clicks and writes Parquet. Its figure is the highest rate with the
  verdict `pass`, in steps of {STEP - 1:.0%}.
- **The others** send one fixed request in a closed loop, as fast as they can. FastHttpUser, k6 and ghz parse the reply.
  Vegeta only reads it.
- **The latency fault** comes from a Toxiproxy on the generator's core, for every tool.""")


if __name__ == "__main__":
    main(sys.argv[1:])
