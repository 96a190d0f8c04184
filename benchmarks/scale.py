"""What grows with the size of a job: reading a log, each command, the report, and a worker's memory.

It takes about 6 minutes on a quiet machine.
"""

import argparse
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import machine, nginx, run, serving, table
from benchmarks.big_logs import first_message, inspecting, scoring
from benchmarks.commands import large_run, small_run
from benchmarks.long_run import reporting
from benchmarks.timing import RECSTRESS, Row
from recstress.children import free_port


def worker_memory(folder: Path, shrink: int) -> Iterator[Row]:
    with nginx(folder, free_port()) as url:
        for seconds in (8 / shrink, 24 / shrink):
            memory_mb = run(folder / "run", {"url": url}, 15_000, seconds)["worker"]["memory_mb"]
            yield Row(f"a worker, {seconds:g} s at 15,000 a second", f"{memory_mb:.0f} MiB", "under 250 MiB")


def reference(folder: Path, shrink: int) -> Iterator[Row]:
    port = free_port()
    with serving([RECSTRESS, "serve", "recency", "--port", port], port) as url:
        found = run(folder / "run", {"url": url}, 5000, 8 / shrink, mix={"preset": "orp-2014"})
    measured = f"{found['verdict']}, p99 {found['latency_ms']['p99']:.1f} ms"
    yield Row("Recency on one core, 5,000 messages a second", measured, "pass")


class Part(NamedTuple):
    title: str
    inputs: str
    jobs: list[Callable[[Path, int], Iterator[Row]]]


_PARTS = [
    Part(
        "Logs",
        "A time to the first message includes reading and sorting the whole log. Those logs are CSV with four columns "
        "unless the row says otherwise, and the first two times are medians of three. The scored log has short ORP "
        "lines, and a prediction for every seventh.",
        [first_message, inspecting, scoring],
    ),
    Part(
        "Commands",
        "The runs replay a log with UUIDs against nginx. Each view is an impression and a page of two calls, whose "
        "replies have 20 items, a label and `Server-Timing`. There is a fault, and the users and the 200,000 items "
        "have columns. The wait for the verdict includes asking the witnesses again, with a `calm_rate` of 3,000.",
        [small_run, large_run],
    ),
    Part(
        "Long runs",
        "A report's records are those of five seconds against nginx, with simulated users and numeric ids, repeated. "
        "The smallest of them is just short enough to be analysed without a sample.",
        [reporting, worker_memory, reference],
    ),
]


def main() -> None:
    names = [job.__name__ for part in _PARTS for job in part.jobs]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=names, default=names, help="run only these")
    parser.add_argument("--shrink", type=int, default=1, help="make the large inputs so many times smaller")
    given = parser.parse_args()
    print(f"""# Scale

Measured by `make benchmark-scale` on {machine()}.
A time counts from the start of the program, with its imports. Memory is the peak resident size.""")
    for title, inputs, jobs in _PARTS:
        rows: list[Row] = []
        for job in jobs:
            if job.__name__ in given.jobs:
                began = time.monotonic()
                with tempfile.TemporaryDirectory() as scratch:
                    rows += job(Path(scratch), given.shrink)
                print(f"{job.__name__} took {time.monotonic() - began:.0f} s", file=sys.stderr)
        if rows:
            print(f"\n## {title}\n\n{textwrap.fill(inputs, 120)}\n\n{table(Row._fields, rows)}", flush=True)


if __name__ == "__main__":
    main()
