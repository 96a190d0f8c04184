"""The example shop, healthy and in three kinds of trouble, with the share of bad lists that its own log shows."""

import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import recstress
from benchmarks.bench import table
from recstress.api import Run
from recstress.children import Child, accepts, free_port
from recstress.report.text import with_interval

EXAMPLE = Path(__file__).parents[1] / "examples" / "als"
_USUAL_PORT = 8480
_PORTS = 7


class Case(NamedTuple):
    description: str
    options: list[str]  # of stack.py
    scenario: str = "scenario.toml"
    rate: float | None = None


CASES = {
    "healthy": Case("is healthy", []),
    "mix-up": Case("mixes up users who ask at one time", ["--build", "mix-up"]),
    "slow-redis": Case("has a slow Redis for 4 s of 15", ["--links", "redis"], "slow-redis.toml"),
    "overload": Case("gets 330 page views a second", [], rate=330),
}


def _free_ports() -> int:
    """The first of as many in a row as a shop takes."""
    while True:
        port = free_port() // 2  # below those that the system hands out
        if not any(accepts("127.0.0.1", port + step) for step in range(_PORTS)):
            return port


@contextmanager
def running_shop(folder: Path, *options: str) -> Iterator[int]:
    """Starts the shop in a copy of the example whose scenarios name its ports, and gives the port of nginx."""
    port = _free_ports()
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("*.csv", "*.log", "__pycache__"))
    for file in folder.iterdir():
        text = file.read_text()
        for step in range(_PORTS):
            text = re.sub(rf"\b{_USUAL_PORT + step}\b", str(port + step), text)
        file.write_text(text)
    stack = Child([sys.executable, str(folder / "stack.py"), *options], stdout=sys.stderr.fileno())
    try:
        if not stack.wait_for_port("127.0.0.1", port, 180):
            raise SystemExit("the example shop did not start")
        yield port
    finally:
        stack.stop(grace=10)


def run_case(case: Case, folder: Path) -> tuple[Run, float]:
    """The run against a new shop, and the share of its requests that the shop logged as a fallback or a mix-up."""
    with running_shop(folder, *case.options):
        run = recstress.run_scenario(folder / case.scenario, out=folder / "run", rate=case.rate)
    requests = run.records[run.records["usable"]].merge(pd.read_csv(folder / "truth.csv", dtype=str), on="request_id")
    return run, float((requests["outcome"] != "own").mean())


def section(folder: Path) -> str:
    rows = []
    for case in CASES.values():
        run, truth = run_case(case, folder / "shop")
        found = run.summary["targets"]["shop"]
        share, score = found["measures"]["degraded"], found["offline"]
        cost = with_interval(score["lost"]["degraded"], score["lost_intervals"]["degraded"], _whole_percent)
        reported = with_interval(share["value"], share["interval"], _whole_percent)
        rows.append(
            [case.description, run.verdict, _whole_percent(truth), reported, f"{score['all']['per_mille']:.1f}", cost]
        )
    header = ["the shop", "verdict", "bad lists, by its log", "degraded, by the report", "hits per mille", "hits lost"]
    return f"""## The example shop

{table(header, rows)}

Each row is one run against a new [example shop](../examples/als), by its URL. Brackets hold 95% intervals. Falling back
is right while Redis is slow, so that run passes."""


def _whole_percent(value: float | None) -> str:
    return "–" if value is None else f"{value:.0%}"
