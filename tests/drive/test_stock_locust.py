import pytest
import requests

from recstress.children import accepts, free_port
from support.commands import ROOT, cli, finish, scenario_file, start, summary_of, wait_for
from support.servers import http

LOCUSTFILE = ROOT / "scenarios" / "locustfile.py"


def locust(*words, file=LOCUSTFILE, **options):
    return cli("-f", file, "--headless", "--out", "run", *words, program="locust", **options)


@pytest.mark.slow
def test_headless_gives_the_same_folder_and_status(tmp_path, mock):
    server = mock(lambda request: http(b"[]"))
    result = locust("--scenario", "smoke", "-H", server.url, "-t", "2s", "-u", 5, status=1)
    (target,) = summary_of(tmp_path / "run")["targets"].values()
    assert 300 < target["planned"] == target["recorded"] < 500
    assert target["errors"]["442"] == target["requests"]
    assert "The rate comes from the scenario" in result.stderr
    assert (tmp_path / "run" / "report.html").exists()


def test_a_bad_scenario_exits_2():
    assert "no such file or built-in" in locust("--scenario", "smok", status=2).stderr


@pytest.mark.slow
def test_a_locustfile_can_hook_messages_and_add_tasks(tmp_path, mock):
    server = mock()
    (tmp_path / "mine.py").write_text("""
from locust import HttpUser, constant, task
from recstress import RecommenderUser

class Signed(RecommenderUser):
    def before_send(self, message):
        message.headers["Authorization"] = "Bearer hook-made-token"

class Admin(HttpUser):
    wait_time = constant(0.2)

    @task
    def status(self):
        self.client.get("/status")
""")
    file = scenario_file(tmp_path, deadline="2s", load={"duration": "2s"})
    locust("--scenario", file, "-H", server.url, "-u", 2, "-r", 2, file="mine.py")
    assert {request.headers.get("authorization") for request in server.seen if request.method == "POST"} == {
        "Bearer hook-made-token"
    }
    assert sum(request.path == "/status" for request in server.seen) > 3


@pytest.mark.slow
def test_the_web_ui_runs_a_scenario(tmp_path, mock):
    server, port = mock(), free_port()
    file = scenario_file(tmp_path, deadline="2s", load={"duration": "2s"})
    process = start("-f", LOCUSTFILE, "--scenario", file, "--out", "run", "--web-port", port, program="locust")
    try:
        wait_for(lambda: accepts("127.0.0.1", port))
        requests.post(
            f"http://127.0.0.1:{port}/swarm", {"user_count": 1, "spawn_rate": 1, "host": server.url}, timeout=10
        )
        wait_for((tmp_path / "run" / "report.html").exists)
        stats = wait_for(
            lambda: (
                (now := requests.get(f"http://127.0.0.1:{port}/stats/requests", timeout=10).json())["state"]
                == "stopped"
                and now
            )
        )
    finally:
        process.terminate()
    assert finish(process).returncode == 0
    (target,) = summary_of(tmp_path / "run")["targets"].values()
    assert {row["name"]: row["num_requests"] for row in stats["stats"]}["recommendation_request"] == target["requests"]


@pytest.mark.slow
def test_stock_master_and_workers(tmp_path, mock):
    server, port = mock(), free_port()
    file = scenario_file(tmp_path, deadline="2s", load={"duration": "2s"})
    workers = [start("-f", LOCUSTFILE, "--worker", "--master-port", port, program="locust") for _ in range(2)]
    try:
        locust("--scenario", file, "-H", server.url, "--master", "--master-bind-port", port, "--expect-workers", 2)
    finally:
        for worker in workers:
            finish(worker, 20)
    (target,) = summary_of(tmp_path / "run")["targets"].values()
    assert target["planned"] == target["recorded"] > 300


@pytest.mark.slow
def test_a_worker_that_is_slow_to_start_gets_its_first_order(tmp_path, mock):
    (tmp_path / "slow.py").write_text("""
import time
from locust import events
events.init.add_listener(lambda **_: time.sleep(6))
from recstress import RecommenderUser
""")
    port, file = free_port(), scenario_file(tmp_path, deadline="2s", load={"duration": "1s"})
    worker = start("-f", "slow.py", "--worker", "--master-port", port, program="locust")
    try:
        locust("--scenario", file, "-H", mock().url, "--master", "--master-bind-port", port, status=None)
    finally:
        finish(worker, 20)
    assert summary_of(tmp_path / "run")["complete"]


@pytest.mark.slow
def test_a_stock_master_off_loopback_needs_a_key(monkeypatch):
    monkeypatch.delenv("RECSTRESS_KEY", raising=False)
    assert "set RECSTRESS_KEY" in locust("--master", "--master-bind-host", "0.0.0.0", status=2, timeout=30).stderr
