"""What users and targets do to a run, with real processes."""

import contextlib
import gzip
import json
import os
import resource
import signal
import subprocess

import psutil
import pytest

import recstress
from recstress.report.renderers import files
from support.commands import (
    all_gone,
    cli,
    descendant,
    finish,
    scenario_file,
    start,
    summary_of,
    wait_for,
    wait_for_records,
)
from support.servers import http, recs

REQUESTS_ONLY = {"recommendation_request": 1}


def long_run(tmp_path, *words, **options):
    faults = [{"kind": "reset", "share": 0.05}]
    file = scenario_file(
        tmp_path, load={"rate": 300, "duration": "60s"}, targets=[{"algorithm": "recency"}], faults=faults
    )
    process = start("run", file, "--out", "run", *words, **options)
    wait_for_records(tmp_path / "run", 2)
    return process, process.children(recursive=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_an_interruption_gives_a_report_marked_incomplete(tmp_path, number):
    process, children = long_run(tmp_path, start_new_session=True)
    os.killpg(process.pid, number)  # as a terminal does
    result = finish(process, 30)
    summary = summary_of(tmp_path / "run")
    assert (result.returncode, summary["complete"], summary["verdict"]) == (3, False, "inconclusive")
    assert 400 < summary["targets"]["recency"]["recorded"] < summary["targets"]["recency"]["planned"]
    assert "incomplete" in (tmp_path / "run" / "report.md").read_text()
    assert all_gone(children)


@pytest.mark.slow
def test_after_sigkill_no_child_lives_and_the_records_open(tmp_path):
    process, children = long_run(tmp_path, "--workers", 2)
    assert len(children) >= 6
    process.kill()
    finish(process, 30)
    assert all_gone(children)
    assert "did not finish" in cli("report", "run", status=3).stdout
    assert summary_of(tmp_path / "run")["targets"]["recency"]["recorded"] > 400  # one write holds about 300


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_keeps_what_was_written(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300k", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        result = cli(
            "run",
            "--target",
            "recency",
            "--rate",
            1000,
            "--duration",
            "120s",
            "--out",
            disk / "run",
            status=3,
            timeout=60,
        )
        assert "No space left" in result.stderr
        subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
        cli("report", disk / "run", status=3)
        assert summary_of(disk / "run")["targets"]["recency"]["recorded"] > 1500
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.slow
def test_two_runs_at_once_do_not_collide(tmp_path):
    file = scenario_file(
        tmp_path,
        deadline="5s",
        load={"rate": 50, "duration": "3s"},
        targets=[{"algorithm": "recency"}],
        faults=[{"kind": "reset", "share": 0.2}],
    )
    results = list(map(finish, [start("run", file), start("run", file)]))
    assert [result.returncode for result in results] == [0, 0]
    first, second = (summary_of(folder)["targets"]["recency"] for folder in (tmp_path / "results" / "runs").iterdir())
    assert first["errors"] == second["errors"] == first["injected"]


def test_a_finished_run_is_never_overwritten(tmp_path):
    cli("run", "--target", "recency", "--duration", "1s", "--out", "run", status=None)
    before = (tmp_path / "run" / "summary.json").read_bytes()
    assert "never overwritten" in cli("run", "--out", "run", status=2).stderr
    assert (tmp_path / "run" / "summary.json").read_bytes() == before


@pytest.mark.slow
def test_hostile_replies_under_a_memory_cap(tmp_path, mock):
    def endless(request):
        request.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            request.connection.sendall(b"1" * 65536)

    bomb = gzip.compress(bytes(500 * 2**20))
    replies = {
        "endless": (endless, "too_large"),
        "bomb": (lambda request: http(bomb, headers="Content-Encoding: gzip\r\n"), "too_large"),
        "nested": (lambda request: http(b"[" * 400_000 + b"]" * 400_000), "not_json"),
        "long": (lambda request: http(recs([1] * 100_000)), "too_large"),
    }
    targets = [{"name": name, "url": mock(reply).url} for name, (reply, _) in replies.items()]
    settings = {
        "assignment": "split",
        "cold_start": True,
        "error_notices": False,
        "deadline": "5s",
        "mix": REQUESTS_ONLY,
    }
    process = start(
        "run", scenario_file(tmp_path, load={"rate": 15, "duration": "3s"}, targets=targets, **settings), "--out", "run"
    )
    wait_for(lambda: process.children())
    descendant(process, "recstress.drive").rlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
    assert finish(process).returncode == 1
    found = summary_of(tmp_path / "run")["targets"]
    assert {name: list(target["reasons"]) for name, target in found.items()} == {
        name: [reason] for name, (_, reason) in replies.items()
    }


SERVER = """
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    served = 0
    def do_GET(self):
        Handler.served += 1
        print("token", os.environ.get("TOKEN"), flush=True)
        if Handler.served > int(sys.argv[2]):
            os._exit(7)
        self.send_response(200); self.end_headers(); self.wfile.write(b"[1, 2]")
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def by_command(tmp_path, requests):
    (tmp_path / "server.py").write_text(SERVER)
    return {
        "command": f"{{python}} server.py {{port}} {requests}",
        "protocol": "http",
        "recommend": {"path": "/", "items": "@"},
    }


@pytest.mark.slow
def test_a_crash_under_load_is_reported_as_that(run, tmp_path):
    result = run(
        mix=REQUESTS_ONLY,
        load={"rate": 50, "duration": "3s"},
        targets=[by_command(tmp_path, 80)],
        calm=False,
        gates={"error_rate": "100%"},
    )
    assert result.verdict == "fail"
    assert "crashed under load" in result.findings[0]
    assert "status 7" in result.findings[0]
    assert (result.path / "logs" / "1-target.log").read_text().count("token") == 81
    assert json.loads((result.path / "manifest.json").read_text())["usage"]["target"]["memory_mb"][0] > 1


def test_a_command_that_fails_to_start_shows_its_output(run, tmp_path):
    with pytest.raises(recstress.Refusal, match=r"(?s)ended with status 1.*no model"):
        run(targets=[{"command": ["{python}", "-c", "raise SystemExit('no model')", "{port}"]}])
    assert not (tmp_path / "run-0").exists()


@pytest.mark.slow
def test_a_token_reaches_the_target_and_nothing_else(tmp_path, mock, monkeypatch):
    token = "s3cr3t/Zk9+qT4xW7=="
    monkeypatch.setenv("TOKEN", token)
    call = {"path": "/recs", "query": {"key": "${TOKEN}"}, "items": "@"}
    echoes = [
        lambda request: http(json.dumps([request.path, request.headers]).encode(), 401, f"X-Seen: {token}\r\n"),
        lambda request: http(json.dumps([token, "b"]).encode()),
    ]
    servers = list(map(mock, echoes))
    described = {"protocol": "http", "headers": {"Authorization": "Bearer ${TOKEN}"}, "recommend": call}
    targets = [{"name": f"echo{n}", "url": server.url, **described} for n, server in enumerate(servers)]
    targets.append(by_command(tmp_path, 1000) | {"env": {"TOKEN": "${TOKEN}"}})
    file = scenario_file(
        tmp_path, assignment="split", mix=REQUESTS_ONLY, load={"rate": 60, "duration": "1s"}, targets=targets
    )
    results = [
        cli("run", file, "--out", "run", status=1),
        cli("check", file, status=1),
        cli("export", "run", "--csv", "run/records.csv"),
    ]
    assert {request.headers["authorization"] for request in servers[0].seen} == {f"Bearer {token}"}
    texts = [result.stdout + result.stderr for result in results]
    texts += [path.read_text(errors="replace") for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert "***" in texts[1]
    assert not [text[:200] for text in texts if "s3cr3t" in text or "qT4xW7" in text]


def test_a_password_typed_in_a_url_is_not_kept(tmp_path, mock):
    server = mock()
    result = cli(
        "run", "--target", server.url.replace("//", "//me:hunter2pw@"), "--duration", "1s", "--out", "run", status=None
    )
    assert server.seen[0].headers["authorization"] == "Basic bWU6aHVudGVyMnB3"
    texts = [result.stdout, *(path.read_text(errors="replace") for path in (tmp_path / "run").glob("*.*"))]
    assert len(texts) == 7
    assert not any("hunter2" in text for text in texts)


DAEMON = """
import os, sys
if os.fork():
    sys.exit()
os.setsid()
open("pid", "w").write(str(os.getpid()))
environment = {} if sys.argv[2] == "bare" else os.environ
os.execve(sys.executable, [sys.executable, "server.py", sys.argv[1], "1000"], environment)
"""


@pytest.mark.slow
@pytest.mark.parametrize("environment", ["kept", "bare"])
def test_a_command_that_puts_itself_in_the_background_is_watched_and_stopped(run, tmp_path, environment):
    (tmp_path / "daemon.py").write_text(DAEMON)
    target = by_command(tmp_path, 1000) | {"command": f"{{python}} daemon.py {{port}} {environment}"}
    result = run(deadline="2s", mix=REQUESTS_ONLY, load={"rate": 30, "duration": "1s"}, targets=[target])
    manifest = json.loads((result.path / "manifest.json").read_text())
    assert (manifest["crashes"], manifest["dead"], set(result.records["reason"])) == ({}, {}, {"ok"})
    assert manifest["usage"]["target"]["memory_mb"][0] > 1
    with contextlib.suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE


def test_a_signal_while_the_reports_are_written_does_not_lose_them(tmp_path, monkeypatch):
    markdown = files.markdown
    monkeypatch.setattr(files, "markdown", lambda shown: os.kill(os.getpid(), signal.SIGTERM) or markdown(shown))
    file = scenario_file(tmp_path, deadline="2s", load={"duration": "500ms"}, targets=[{"algorithm": "recency"}])
    assert "PASS" in cli("run", file, "--out", "run").stdout
    assert (tmp_path / "run" / "report.html").exists()
