"""What the benchmarks share: nginx as a target that costs nothing, and commands measured on one core."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.cases import scenario_file
from recstress.children import Child

BIN = Path(sys.executable).parent
GENERATOR_CORE, TARGET_CORE = sorted(os.sched_getaffinity(0))[:2]
GENERATOR, TARGET = (["taskset", "-c", str(core)] for core in (GENERATOR_CORE, TARGET_CORE))
# Six fresh articles of the largest publisher, so that the click model has real work.
REPLY = json.dumps({"recs": {"ints": {"3": [100_000_270 + 3 * place for place in range(6)]}}})
# For when nginx gives one list to everybody. The flags are worked out as ever, but fail no gate.
ANY_LIST = {"flags": dict.fromkeys(("wrong_publisher", "unrecommendable", "duplicate", "not_a_candidate"), "100%")}


class Measured(NamedTuple):
    output: str
    seconds: float
    memory_mb: float


def measure(command: Sequence[object]) -> Measured:
    start = time.monotonic()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        if process.returncode not in (0, 1, 3):
            raise SystemExit(f"{command} failed:\n{output.read()}")
        return Measured(output.read(), time.monotonic() - start, usage.ru_maxrss / 1024)


class _Reading(NamedTuple):
    at: float  # in seconds since 1970
    used_s: float


class CpuWatch:
    """The CPU time of this process's descendants, read 50 times a second."""

    def __init__(self) -> None:
        self.over = threading.Event()
        self._programs: dict[psutil.Process, str] = {}
        self._readings = defaultdict[psutil.Process, list[_Reading]](list)

    def watch(self) -> None:
        os.sched_setaffinity(0, {TARGET_CORE})  # of this thread, which must cost the generator nothing
        while not self.over.is_set():
            family = psutil.Process().children(recursive=True)  # which is too slow to do for each reading
            for each in family:
                with suppress(psutil.Error):
                    self._programs[each] = each.name().partition("-")[0]
            for _ in range(25):
                for each in family:
                    with suppress(psutil.Error):
                        used = each.cpu_times()
                        self._readings[each].append(_Reading(time.time(), used.user + used.system))
                self.over.wait(0.02)

    def seconds(self, program: str, start: float, end: float) -> float:
        """That the processes whose names start so used between these moments."""
        total = 0.0
        for process, readings in self._readings.items():
            if self._programs.get(process) == program:
                moments, used = np.transpose(readings)
                before, after = np.interp([start, end], moments, used)
                total += after - before
        return total


@contextmanager
def watching_cpu() -> Iterator[CpuWatch]:
    cpu = CpuWatch()
    thread = threading.Thread(target=cpu.watch)
    thread.start()
    try:
        yield cpu
    finally:
        cpu.over.set()
        thread.join()


@contextmanager
def serving(command: Sequence[object], port: int) -> Iterator[str]:
    server = Child([*TARGET, *map(str, command)], stdout=subprocess.DEVNULL)
    try:
        if not server.wait_for_port("127.0.0.1", port, 20):
            raise SystemExit(f"{command[0]} did not start")
        yield f"http://127.0.0.1:{port}/"
    finally:
        server.stop()


def nginx(folder: Path, port: int, more: str = "", variables: str = "") -> AbstractContextManager[str]:
    """It answers ORP at /. `more` goes into its server block, and `variables` before it.

    In both, `${dollar}` stands for a dollar sign.
    """
    text = f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr; pcre_jit on;
        events {{ worker_connections 8192; }}
        http {{
            access_log off; keepalive_requests 100000000; default_type application/json; open_file_cache max=8;
            geo $dollar {{ default "$"; }} {variables}
            server {{ listen 127.0.0.1:{port} backlog=4096; location = / {{ return 200 '{REPLY}'; }} {more} }}
        }}"""
    (folder / "nginx.conf").write_text(text, "latin-1")
    return serving(["nginx", "-p", folder, "-c", folder / "nginx.conf"], port)


def run_scenario(scenario: Path, out: Path) -> None:
    """With all of recstress on one core."""
    shutil.rmtree(out, ignore_errors=True)
    measure([*GENERATOR, BIN / "recstress", "run", scenario, "--out", out])


def run(out: Path, target: dict[str, Any], rate: float, seconds: float, **settings: Any) -> dict[str, Any]:
    """The figures of one target, with all of recstress on one core and its default settings."""
    usual = {"load": {"rate": rate, "duration": f"{seconds}s"}, "mix": {"recommendation_request": 1}}
    scenario = scenario_file(out.parent, targets=[target | {"name": "t"}], gates=ANY_LIST, **usual | settings)
    run_scenario(scenario, out)
    (worker,) = json.loads((out / "manifest.json").read_text())["workers"]
    return dict(json.loads((out / "summary.json").read_text())["targets"]["t"], worker=worker)


def machine() -> str:
    model = next(
        (line.split(":")[1].strip() for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line),
        platform.machine(),
    )
    return f"{model}, {os.cpu_count()} cores, Python {platform.python_version()}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
