"""The command: in this process, which saves seconds of imports, or installed, as a user runs it."""

import contextlib
import io
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from benchmarks import cases
from recstress.children import Child
from recstress.cli.main import main

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def scenario_file(folder, **settings):
    """The mocks need no calm, so their witnesses are asked fast unless the test sets `calm_rate` to None."""
    settings = {"calm_rate": 1000} | settings
    return cases.scenario_file(folder, **{key: value for key, value in settings.items() if value is not None})


def start(*words, program="recstress", prefix=(), **options):
    command = [*map(str, prefix), str(BIN / program), *map(str, words)]
    return psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


@contextlib.contextmanager
def serving(command, port):
    """Another's server. The test is skipped where it is not installed."""
    if not shutil.which(command[0]):
        pytest.skip(f"it needs {command[0]}")
    child = Child(list(map(str, command)), stdout=subprocess.DEVNULL)
    try:
        assert child.wait_for_port("127.0.0.1", port, 30)
        yield
    finally:
        child.stop()


def finish(process, timeout=180):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def _in_process(words):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main(list(map(str, words)))
    except SystemExit as exit:
        status = exit.code
    finally:
        signal.signal(signal.SIGTERM, handler)
    return subprocess.CompletedProcess(words, status, *(stream.buffer.getvalue().decode() for stream in (out, err)))


def cli(*words, status=0, timeout=180, **options):
    """With any option of `start`, such as `program` or `env`, it is a process of its own."""
    result = finish(start(*words, **options), timeout) if options else _in_process(words)
    assert "Traceback" not in result.stderr, result.stderr
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def wait_for(condition, timeout=60):
    limit = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < limit, "it did not happen in time"
        time.sleep(0.05)
    return found


def wait_for_records(folder, writes=1):
    seen = set()
    wait_for(
        lambda: seen.update(part.stat().st_mtime_ns for part in folder.glob("records/part-*")) or len(seen) >= writes
    )


def descendant(process, *words):
    return next(
        each for each in process.children(recursive=True) if all(word in " ".join(each.cmdline()) for word in words)
    )


def all_gone(processes):
    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return wait_for(lambda: not any(map(alive, processes)), 15)


def within_chance(found, expected, share=0):
    """Five standard deviations of a binomial count with that share, or of a Poisson count."""
    return abs(found - expected) <= 5 * (expected * (1 - share)) ** 0.5 + 1


def failed_gates(run, target="t"):
    gates = run.summary["targets"][target]["gates"]
    return [" of ".join(filter(None, (gate["name"], gate["part"]))) for gate in gates if gate["verdict"] == "fail"]
