"""recstress against Locust's FastHttpUser, k6, Vegeta and ghz: requests a second from one core.

It takes about 25 minutes. Name some workloads to run only those. `benchmarks.tune` runs one at a fixed rate.
"""

import math
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.bench import BIN, GENERATOR_CORE, measure
from benchmarks.generators_page import ROUNDS, STEP, Result, page
from benchmarks.peers import PEERS, pace
from benchmarks.trial import SECONDS, Trial, trial
from benchmarks.workloads import Workload, chosen, workloads
from recstress.plan.routing import Routing
from recstress.scenario.model import Scenario
from recstress.toxiproxy.server import Server

HEADLINES = ("default", "https", "get")
_STARTED = time.monotonic()


def _say(text: str) -> None:
    minutes, seconds = divmod(round(time.monotonic() - _STARTED), 60)
    print(f"{minutes:2}:{seconds:02} {text}", file=sys.stderr, flush=True)


def top_rate(attempt: Callable[[float], Trial], rate: float) -> Trial:
    """The fastest run that passed, once a run that was at most one step faster did not."""
    best: Trial | None = None
    too_fast = math.inf
    lowest = rate / 10
    while not best or too_fast > best.rate * STEP:
        found = attempt(math.floor(rate))
        if found.passed:
            best = found
        else:
            too_fast = found.rate
        if not best:
            rate = min(found.full_core, too_fast / STEP + 1)
        elif too_fast == math.inf:
            rate = max(found.full_core / STEP, best.rate * STEP)
        else:
            rate = math.sqrt(best.rate * too_fast)
        if rate < lowest:
            raise SystemExit(f"no rate passes: {' '.join(found.problems)}")
    return best


@contextmanager
def with_its_fault(work: Workload) -> Iterator[Workload]:
    """For the other tools: behind a Toxiproxy on their own core, as recstress has it."""
    if not work.latency_ms:
        yield work
        return
    scenario = Scenario.model_validate({"targets": [work.target], **work.settings})
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {GENERATOR_CORE})
    with closing(Server(scenario.toxiproxy)) as server:
        os.sched_setaffinity(0, cores)
        proxy = server.proxy(urlsplit(work.target["url"]).netloc)
        server.add(proxy, Routing(scenario).bits[0])
        yield replace(work, target=work.target | {"url": f"http://127.0.0.1:{proxy.port}"})


def time_peers(folder: Path, name: str, result: Result) -> None:
    with with_its_fault(result.work) as work:
        requests = work.requests()
        for tool, peer in PEERS.items():
            if load := peer(folder, work, requests):
                found = pace(work, load)
                result.peers[tool].append(found)
                _say(f"{name}: {tool} {found.rate:,.0f} a second, with nginx {found.nginx_busy:.0%} busy")


def _one_round(folder: Path, name: str, result: Result) -> None:
    def attempt(rate: float) -> Trial:
        found = trial(folder, result.work, rate)
        _say(f"{name}: recstress at {found}")
        return found

    start = result.rate if result.best else result.work.first_try
    best = top_rate(attempt, start)
    if best.requests < 0.97 * best.rate * SECONDS or not math.isclose(best.sent, best.received, rel_tol=0.01):
        raise SystemExit(f"{name}: the counts do not bear out the rate: {best!r}")
    result.best.append(best)
    time_peers(folder, name, result)


def main(names: list[str]) -> None:
    if missing := [name for name in ("nginx", "k6", "vegeta", "ghz", "taskset") if not shutil.which(name)]:
        raise SystemExit(f"not on PATH: {', '.join(missing)}; docs/architecture.md says where to get them")
    with tempfile.TemporaryDirectory() as scratch, workloads(folder := Path(scratch)) as known:
        results = {name: Result(work) for name, work in chosen(known, names).items()}
        headlines = [name for name in results if name in HEADLINES]
        for name in [*results, *headlines * (ROUNDS - 1)]:
            _one_round(folder, name, results[name])
    _, locust, *_ = measure([BIN / "locust", "--version"]).output.split()
    _, k6, *_ = measure(["k6", "version"]).output.split()
    print(page(list(results.values()), f"Locust {locust} and k6 {k6}"))


if __name__ == "__main__":
    main(sys.argv[1:])
