"""Each command, and the Python API, on a small and a large run against the shop of big_shop.py."""

import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import measure
from benchmarks.big_shop import shop
from benchmarks.timing import RECSTRESS, Row, timed
from recstress.records.folder import RunFolder

_IN_PYTHON = "import sys, recstress; run = recstress.load_run(sys.argv[1]); "


def _with_load(folder: Path, rate: int, seconds: int) -> Iterator[Row]:
    """It leaves its run folder, `run`, in the folder."""
    with shop(folder, rate, seconds) as scenario:
        check = timed("`check`", [RECSTRESS, "check", scenario])
        measure([RECSTRESS, "run", scenario, "--out", folder / "run"])
        ended = time.time()
    run = RunFolder.open(folder / "run")
    records, _ = run.size
    yield Row(f"**a run of {records:,} records**", "")
    yield check
    yield Row("from the end of the load to the verdict", f"{ended - run.manifest.began['shop'] - seconds:.1f} s")


def _on_its_folder(folder: Path, runs_in_trend: int) -> Iterator[Row]:
    run = folder / "run"
    copies = [shutil.copytree(run, folder / f"copy-{number}") for number in range(1, runs_in_trend)]
    jobs: dict[str, list[object]] = {
        "`report`": ["report", run],
        "`compare` with a copy": ["compare", run, copies[0], "--out", folder / "compare"],
        f"`trend` of {runs_in_trend} copies": ["trend", run, *copies, "--out", folder / "trend"],
        "`export --csv`": ["export", run, "--csv", folder / "records.csv"],
        "`export --predictions` of one call": [
            "export",
            run,
            "--target",
            "shop/feed",
            "--predictions",
            folder / "feed",
        ],
    }
    for job, words in jobs.items():
        yield timed(job, [RECSTRESS, *words])
    for code in ("run.records", 'run.by("user.country", "shop/feed")'):
        yield timed(f"`{code}`", [sys.executable, "-c", _IN_PYTHON + code, run])


def small_run(folder: Path, _shrink: int) -> Iterator[Row]:
    yield from _with_load(folder, rate=200, seconds=3)
    yield from _on_its_folder(folder, runs_in_trend=5)


def large_run(folder: Path, shrink: int) -> Iterator[Row]:
    yield from _with_load(folder, rate=2000, seconds=max(15 // shrink, 1))
    yield from _on_its_folder(folder, runs_in_trend=2)
