"""`report` on millions of records. They are those of a short run, repeated at later times for other users."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.bench import run
from benchmarks.timing import RECSTRESS, Row, timed
from benchmarks.workloads import workloads
from recstress.records.folder import RunFolder

_RATE, _SECONDS = 20_000, 5


def repeated(short: Path, out: Path, times: int) -> int:
    """Returns the number of records."""
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(short, out, ignore=shutil.ignore_patterns("part-*"))
    table, manifest = RunFolder.open(short).table().combine_chunks(), json.loads((short / "manifest.json").read_text())
    planned, users = manifest["planned"]["t"], table["user"].cast(pa.int64())
    for turn in range(times):
        shifted = {
            "seq": pc.add(table["seq"], turn * planned),
            "due_s": pc.add(table["due_s"], turn * _SECONDS),
            "user": pc.add(users, turn * 10**10).cast(pa.string()),
            "latency_ms": pc.add(table["latency_ms"], turn * 1e-6),
        }
        columns = [shifted.get(name, table[name]) for name in table.column_names]
        pq.write_table(pa.table(columns, table.schema), out / "records" / f"part-{turn:06}.parquet", compression="zstd")
    manifest["planned"]["t"], manifest["scenario"]["load"]["duration"] = planned * times, f"{_SECONDS * times}s"
    (out / "manifest.json").write_text(json.dumps(manifest))
    return len(table) * times


def reporting(folder: Path, shrink: int) -> Iterator[Row]:
    with workloads(folder) as known:
        run(folder / "short", known["json"].target, _RATE / shrink, _SECONDS, **known["json"].settings)
    for times in (14, 30, 90):
        records = repeated(folder / "short", folder / "long", times)
        job = f"`report`, {records:,} records with 20 items each"
        yield timed(job, [RECSTRESS, "report", folder / "long"], "under 1.5 GiB, in linear time")
