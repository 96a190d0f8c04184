"""What grows with the size of a job: reading a log, scoring, the report, and a worker's memory.

It takes about 30 minutes and 25 GB of disk. Name some of JOBS to run only those.
"""

import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import BIN, machine, measure, nginx, run, serving, table
from benchmarks.big_logs import first_message, largest
from benchmarks.long_run import reporting
from recstress.children import free_port

RECSTRESS = BIN / "recstress"


def _write_log(folder: Path, lines: int) -> None:
    """An ORP log at 100 lines a second, up to 2 s out of order, and a prediction for every seventh line."""
    dice = random.Random(1)
    with (folder / "log").open("w") as log, (folder / "predictions").open("w") as predictions:
        for number in range(lines):
            time_ms = 1_404_165_600_000 + 10 * number + dice.randrange(2000)
            user, newest = number // 4 + dice.randrange(1, 3000), 1000 + number // 5000
            item, kind = newest - dice.randrange(50), "impression" if number % 7 else "recommendation"
            log.write(
                f'{kind}\t{number}\t{time_ms}\t{{"context":{{"simple":{{"27":1677,"25":{item},"57":{user}}}}}}}\n'
            )
            if not number % 7:
                reply = f'{{"recs":{{"ints":{{"3":{list(range(newest - 6, newest))}}}}}}}'
                predictions.write(f"prediction\t{number}\t{time_ms}\t5\t{item}\t{user}\t1677\t{reply}\n")


def scoring(folder: Path) -> Iterator[list[str]]:
    for lines in (1_000_000, 10_000_000):
        _write_log(folder, lines)
        used = measure([RECSTRESS, "score", folder / "predictions", "--log", folder / "log"])
        yield [
            f"`score` on {lines:,} log lines",
            f"{used.seconds:.0f} s, {used.memory_mb:.0f} MiB",
            "under 1 GiB, in linear time",
        ]


def worker_memory(folder: Path) -> Iterator[list[str]]:
    with nginx(folder, free_port()) as url:
        short, long = (run(folder / "run", {"url": url}, 15_000, seconds) for seconds in (34, 340))
    for seconds, found in ((34, short), (340, long)):
        yield [
            f"a worker, {seconds} s at 15,000 a second",
            f"{found['worker']['memory_mb']:.0f} MiB",
            "under 250 MiB, within 10%",
        ]


def reference(folder: Path) -> Iterator[list[str]]:
    with serving([RECSTRESS, "serve", "recency", "--port", port := free_port()], port) as url:
        found = run(folder / "run", {"url": url}, 5000, 20, mix={"preset": "orp-2014"})
    yield [
        "Recency on one core, 5,000 messages a second",
        f"{found['verdict']}, p99 {found['latency_ms']['p99']:.1f} ms",
        "pass",
    ]


def self_comparison(folder: Path) -> Iterator[list[str]]:
    for number in range(21):
        measure([RECSTRESS, "run", "--target", "recency", "--out", folder / f"same-{number}"])
    pairs = ([folder / f"same-{number}", folder / f"same-{number + 1}"] for number in range(20))
    passed = sum(
        "\nPASS" in measure([RECSTRESS, "compare", *pair, "--out", pair[0] / "compared"]).output for pair in pairs
    )
    yield ["`compare` of `smoke` on Recency with the run before", f"{passed} of 20 pass", "at least 19"]


JOBS = {
    job.__name__: job for job in (first_message, largest, scoring, worker_memory, reporting, reference, self_comparison)
}


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for name in names or JOBS for row in JOBS[name](Path(scratch))]
    print(f"""# Scale

Measured by `make benchmark-scale` on {machine()}.

{table(["job", "measured", "goal"], rows)}

Memory is the peak resident size; of two sizes, the first is the worker's and the second the supervisor's.
A time to the first message counts from the start of the command, and the whole log
is read and sorted in it. Those logs are CSV with four columns unless the row says otherwise, and up to 3,000,000 rows
they are timed as the median of five rounds.
The scored log has short ORP lines, and a prediction for every seventh. A report's records are those of
five seconds against nginx, repeated.
The smallest of them is just short enough to be analysed without a sample.""")


if __name__ == "__main__":
    main(sys.argv[1:])
