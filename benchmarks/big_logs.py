"""Large logs, catalogues and lists of users: the wait for the first message, and the memory that they take."""

import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import psutil

from benchmarks.bench import BIN, REPLY, measure
from recstress.children import Child
from recstress.logs.files.database import literal

_PATIENCE = 900  # seconds, for the first message
_ROUNDS = 5
_OLDER_PANDAS = "3.0.6"  # 3.1 reads CSV several times as fast
_PANDAS = """
import sys, time
sys.path[:0] = sys.argv[2:]
import pandas
began = time.monotonic()
pandas.read_csv(sys.argv[1])
print(time.monotonic() - began)"""
_SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "with ids such as `sku-17`": ("csv", {"ids": "'sku-' || {}"}),
    "with ids such as `Größe 17`": ("csv", {"ids": "'Größe ' || {}"}),
    "with 64-bit hashes as ids": ("csv", {"ids": "hash({})"}),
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
    duckdb.connect().execute(f"copy ({query}) to {literal(str(path))}")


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
        command = [BIN / "recstress", "run", *words, "--target", url, "--out", out]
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


def first_message(folder: Path) -> Iterator[list[str]]:
    write_full = partial(write_log, rows=3_000_000, items=2_000_000, users=1_000_000)
    write_full(log := folder / "log.csv")
    write_log(tiny := folder / "tiny.csv", 3000, 2000, 1000)
    older = folder / "older"
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", older, f"pandas=={_OLDER_PANDAS}"]
    subprocess.run([sys.executable, *map(str, install)], check=True)
    rounds = []
    for _ in range(_ROUNDS):
        ours, before = (measure([sys.executable, "-c", _PANDAS, log, *path]) for path in ([], [older]))
        starts = (start(folder, _replay(each)).seconds for each in (log, tiny))
        rounds.append((*starts, float(before.output), ours.seconds, float(ours.output)))
    first, least, older_call, program, call = map(statistics.median, zip(*rounds, strict=True))
    yield ["first message, 3,000,000 rows with 2,000,000 items", f"{first:.1f} s", ""]
    for name, seconds, goal in (
        (f"`read_csv` of pandas {version('pandas')}", call, "at most 5 times"),
        ("a program that calls it", program, ""),
        (f"`read_csv` of pandas {_OLDER_PANDAS}", older_call, ""),
    ):
        yield [f"against {name} ({seconds:.2f} s)", f"{first / seconds:.1f} times", goal]
    yield ["first message, 3,000 rows", f"{least:.1f} s", ""]
    for shape, (suffix, options) in _SHAPES.items():
        write_full(other := folder / f"other.{suffix}", **options)
        seconds = statistics.median(start(folder, _replay(other)).seconds for _ in range(_ROUNDS))
        yield [f"3,000,000 rows {shape}", f"{seconds:.1f} s, {seconds / first:.1f} times as long", ""]
    write_log(log, 30_000_000, 2_000_000, 10_000_000)
    large = start(folder, _replay(log), 15)
    yield [
        "first message, 30,000,000 rows",
        f"{large.seconds:.0f} s, {large.seconds / first:.1f} times as long",
        "linear",
    ]
    yield ["its worker; its supervisor", _memory(large), "a worker under 250 MiB"]


def _memory(used: Start) -> str:
    return f"{used.worker_mb:.0f} MiB; {used.supervisor_mb:,.0f} MiB"


def largest(folder: Path) -> Iterator[list[str]]:
    write_log(log := folder / "log.csv", 100_000_000, 10_000_000, 50_000_000)
    (scenario := folder / "own.toml").write_text(
        '[load]\nrate = 1800\nduration = "60s"\n[world]\ncatalogue = "log.csv"\nusers = "log.csv"\n'
    )
    jobs: dict[str, list[object]] = {
        "a replay of": _replay(log),
        "simulated traffic on the items and users of": [scenario],
    }
    for job, words in jobs.items():
        used = start(folder, words, 20)
        sizes = "100,000,000 rows, 10,000,000 items and 50,000,000 users"
        yield [f"{job} {sizes}", f"{used.seconds:.0f} s; {_memory(used)}", "bounded memory"]
    log.unlink()
