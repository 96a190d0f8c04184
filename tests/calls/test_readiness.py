"""Servers that listen before they can serve."""

import shutil
import signal
import subprocess
import sys
import tomllib

import pytest

from support.commands import ROOT, cli, finish, scenario_file, start, summary_of
from support.http2_servers import check_every_fault

pytestmark = pytest.mark.slow
SERVER = """
import os, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        Handler.first = getattr(Handler, "first", time.monotonic())
        loaded = time.monotonic() > Handler.first + float(sys.argv[2])
        if loaded and len(sys.argv) > 3:
            os._exit(7)
        self.send_response(200 if loaded else 404)
        self.end_headers()
        self.wfile.write(b"[1, 2, 3]")

ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
SETTINGS = {"deadline": "2s", "calm": False, "load": {"rate": 50, "duration": "1s"}}


def loading(*words, **more):
    command = [sys.executable, "-c", SERVER, "{port}", *words]
    return [{"command": command, "protocol": "http", "recommend": {"path": "/{user}", "items": "@"}, **more}]


@pytest.mark.parametrize("ready", [{}, {"ready": "/health"}])
def test_the_load_waits_until_a_started_target_serves(run, ready):
    assert set(run(targets=loading("1.5", **ready), **SETTINGS).records["status"]) == {200}


def test_a_cold_start_is_not_awaited_and_a_warm_up_period_is_not_judged(run):
    result = run(
        targets=loading("0.5"), cold_start=True, warm_up="1.5s", **SETTINGS | {"load": {"rate": 50, "duration": "2.5s"}}
    )
    found = result.summary["targets"]["target"]
    assert (result.verdict, found["statuses"].keys()) == ("pass", {"200"})
    assert found["phases"]["warm-up"]["statuses"]["404"] == (result.records["status"] == 404).sum() > 5


def test_a_target_that_never_gets_ready(run, tmp_path):
    def refusal(targets):
        return cli("run", scenario_file(tmp_path, targets=targets, **SETTINGS), status=2).stderr

    assert "not ready within 2 s: /health answered HTTP 404" in refusal(
        loading("99", ready="/health", ready_within="2s")
    )
    assert "ended with status 7 before it was ready" in refusal(loading("0.3", "dies"))
    result = run(targets=loading("99", ready_within="2s"), **SETTINGS)
    assert (
        result.verdict == "fail"
        and "served no request within 2 s of its start (HTTP 404 Not Found)" in result.summary["notes"][0]
    )


def test_a_long_wait_is_shown_and_can_be_interrupted(tmp_path):
    process = start("run", scenario_file(tmp_path, targets=loading("99"), **SETTINGS), "--out", "run")
    assert any("target  waiting until it is ready" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in finish(process, 10).stderr
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    if sys.version_info >= (3, 13):
        pytest.skip("MLServer needs Python 3.12 or older")
    folder = tmp_path_factory.mktemp("mlserver") / "example"
    shutil.copytree(ROOT / "examples" / "mlserver", folder, ignore=shutil.ignore_patterns(".venv"))
    subprocess.run(["env", f"PYTHON={sys.executable}", folder / "prepare.sh"], check=True)
    return folder


def test_mlserver_over_grpc_with_each_kind_of_fault(run, example):
    settings = tomllib.loads((example / "grpc.toml").read_text())
    (target,), world = settings["targets"], dict.fromkeys(settings["world"], example / "views.csv")
    target |= {"command": [example / ".venv/bin/mlserver", "start", example], "proto": example / target["proto"]}
    result = check_every_fault(run, target, world=world)
    found = result.summary["targets"]["current"]["unfaulted"]
    assert found["statuses"] == {"OK": found["requests"]}
    assert found["lists"]["personalisation"] > 0.8


def test_mlserver_is_started_awaited_loaded_and_compared(tmp_path, example):
    cli("run", example / "scenario.toml", "--out", "run", "--rate", "50", status=None)
    targets = summary_of(tmp_path / "run")["targets"]
    for version, found in enumerate(targets.values(), 1):
        assert found["statuses"] == {"200": found["requests"]} and found["warm_up"]["statuses"].keys() == {"200"}
        assert found["labels"]["version"][str(version)]["requests"] == found["requests"] > 200
    assert (
        targets["current"]["lists"]["personalisation"] > 0.8 > 0.01 > targets["candidate"]["lists"]["personalisation"]
    )
    shown = cli("compare", "run", "--baseline", "current", status=None).stdout
    assert [
        line.split()[-1] for line in shown.splitlines() if line.split()[:2] == ["candidate", "personalisation"]
    ] == ["fail"]
