"""Large logs: the wait for the first message, the memory that they take, and `inspect` and `score` on them."""

import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.bench import REPLY
from benchmarks.big_shop import recorded_requests, views, write
from benchmarks.timing import RECSTRESS, Row, timed
from recstress.children import Child

_PATIENCE = 120  # seconds, for the first message
_ROUNDS = 3
_SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "with ids such as `sku-17`": ("csv", {"ids": "'sku-' || {}"}),
    "with UUIDs": ("csv", {"ids": "md5({}::varchar)::uuid"}),
    "with a line break in one cell of 10,000": ("csv", {"event": "if(n % 10000 = 0, 'a' || chr(10) || 'b', 'view')"}),
    "as JSON Lines": ("json", {}),
    "as Parquet": ("parquet", {}),
}


class Start(NamedTuple):
    seconds: float  # from the command to its first message
    worker_mb: float
    supervisor_mb: float


def write_log(path: Path, rows: int, items: int, users: int, ids: str = "{}", event: str = "'view'") -> None:
    """A shop's log at 36 rows a second, up to 2 s out of order. A third of the rows go to a thousand items.

    `ids` is SQL that makes an id of a number, and `event` SQL for the kind of row `n`.
    """
    moment = "timestamp '2024-03-01' + to_milliseconds(28 * n + (hash(n) % 2000)::bigint)"
    item = f"if(n % 3 = 0, hash(n) % 1000, (n - n // 3) * 7919 % {items})::bigint"
    query = f"""
        select strftime({moment}, '%Y-%m-%d %H:%M:%S') as timestamp, {ids.format(f"(n * 7919 % {users})")} as user_id,
            {ids.format(item)} as item_id, {event} as event
        from range({rows}) as numbers(n)"""
    write(query, path)


@contextmanager
def _target(asked: threading.Event) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_POST(self) -> None:
            if self.rfile.read(int(self.headers["Content-Length"])):
                asked.set()
            self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(REPLY)}\r\n\r\n{REPLY}".encode())

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

        def handle_error(self, *_: object) -> None:
            """The run is ended in the middle of its load."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def _peak_mb(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def start(folder: Path, words: Sequence[object], load_s: float = 0) -> Start:
    """Runs until `load_s` after the first message."""
    asked, out = threading.Event(), folder / f"run-{time.monotonic_ns()}"
    with _target(asked) as url:
        began = time.monotonic()
        command = [RECSTRESS, "run", *words, "--target", url, "--out", out]
        run = Child(list(map(str, command)), stdout=subprocess.DEVNULL)
        try:
            while not asked.wait(0.2):
                if run.process.poll() is not None or time.monotonic() - began > _PATIENCE:
                    raise SystemExit(f"{command} sent nothing")
            seconds = time.monotonic() - began
            time.sleep(load_s)
            supervisor = psutil.Process(run.process.pid)
            (worker,) = (each for each in supervisor.children() if "recstress.drive" in each.cmdline())
            return Start(seconds, _peak_mb(worker), _peak_mb(supervisor))
        finally:
            run.stop(grace=0)
            shutil.rmtree(out, ignore_errors=True)


def _replay(log: Path) -> list[object]:
    return ["--replay", log, "--speed", 50]


def first_message(folder: Path, shrink: int) -> Iterator[Row]:
    rows = 3_000_000 // shrink
    write_full = partial(write_log, rows=rows, items=rows * 2 // 3, users=rows // 3)
    write_log(tiny := folder / "tiny.csv", 3000, 2000, 1000)
    write_full(log := folder / "log.csv")
    least, first = (
        statistics.median(start(folder, _replay(each)).seconds for _ in range(_ROUNDS)) for each in (tiny, log)
    )
    yield Row("first message, 3,000 rows", f"{least:.1f} s")
    yield Row(f"first message, {rows:,} rows", f"{first:.1f} s")
    for shape, (suffix, options) in _SHAPES.items():
        write_full(other := folder / f"other.{suffix}", **options)
        yield Row(f"the same {shape}", f"{start(folder, _replay(other)).seconds:.1f} s")
    write_log(log, 5 * rows, rows * 2 // 3, 5 * rows // 3)
    large = start(folder, _replay(log), load_s=3)
    yield Row(f"first message, {5 * rows:,} rows", f"{large.seconds:.1f} s", "linear time")
    memory = f"{large.worker_mb:.0f} MiB; {large.supervisor_mb:,.0f} MiB"
    yield Row("its worker; its supervisor", memory, "a worker under 250 MiB")


def inspecting(folder: Path, shrink: int) -> Iterator[Row]:
    for count in (3000, 3_000_000 // shrink):
        log = write(views(count), folder / "views.csv")
        yield timed(f"`inspect`, {count:,} events with UUIDs", [RECSTRESS, "inspect", log])
    for count in (3000, 1_000_000 // shrink):
        log = write(recorded_requests(count), folder / "requests.json")
        yield timed(f"`inspect`, {count:,} recorded requests", [RECSTRESS, "inspect", log])


def _write_orp_files(folder: Path, lines: int) -> None:
    """A log at 100 lines a second, up to 2 s out of order, and a prediction for every seventh line."""
    events = f"""
        (select n, 1404165600000 + 10 * n + (hash(n) % 2000)::int as time_ms, 1000 + n // 5000 as newest,
            n // 4 + 1 + (hash(n + 1) % 3000)::int as reader, newest - (hash(n + 2) % 50)::int as item
        from range({lines}) as numbers(n))"""
    log = f"""
        select if(n % 7 = 0, 'recommendation', 'impression'), n, time_ms,
            json_object('context', json_object('simple', json_object('27', 1677, '25', item, '57', reader)))
        from {events}"""
    predictions = f"""
        select 'prediction', n, time_ms, 5, item, reader, 1677,
            json_object('recs', json_object('ints', json_object('3', range(newest - 6, newest))))
        from {events} where n % 7 = 0"""
    for name, query in (("log", log), ("predictions", predictions)):
        write(query, folder / name, "(format csv, delimiter '\\t', header false, quote '')")


def scoring(folder: Path, shrink: int) -> Iterator[Row]:
    for lines in (200_000 // shrink, 800_000 // shrink):
        _write_orp_files(folder, lines)
        command = [RECSTRESS, "score", folder / "predictions", "--log", folder / "log"]
        yield timed(f"`score`, {lines:,} log lines", command, "under 1 GiB, in linear time")
