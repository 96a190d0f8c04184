"""Watching a run, stopping it early, and finding its slow requests afterwards."""

import json
import time

import pytest
import requests

from recstress.children import free_port
from support.commands import cli, finish, scenario_file, serving, start, summary_of, wait_for
from support.servers import http, recs

REQUESTS = {"mix": {"recommendation_request": 1}, "error_notices": False, "clicks": {"base": 0}, "cold_start": True}


@pytest.mark.slow
def test_a_slow_users_requests_are_named_and_found_in_the_targets_log(run, mock):
    def reply(request):
        if int(request.path[1:]) % 20 == 3:
            request.connection.sendall((whole := http(b"[1, 2]"))[:-3])
            time.sleep(0.25)
            return whole[-3:]
        return http(b"[1, 2]")

    server = mock(reply)
    target = {"name": "t", "url": server.url, "protocol": "http", "recommend": {"path": "/{user}", "items": "@"}}
    result = run(targets=[target], deadline="200ms", calm=False, load={"rate": 500, "duration": "3s"})
    assert "came from users with id mod 20 = 3" in result.findings[0]
    log = {request.headers["traceparent"].split("-")[1]: request for request in server.seen}
    slowest, page = result.summary["targets"]["t"]["slowest"], (result.path / "report.html").read_text()
    assert [each["latency_ms"] for each in slowest] == list(result.records["latency_ms"].nlargest(10))
    for each in slowest:
        assert each["request_id"] in page and log[each["request_id"]].path == f"/{each['user']}"
        assert sum(each[f"{part}_ms"] for part in ("unsent", "connect", "wait", "read")) == pytest.approx(
            each["latency_ms"], abs=0.1
        )
    assert sum(each["read_ms"] > 200 for each in slowest) >= 5


def test_samples_cover_each_fault_and_phase(run, mock):
    steps = [{"name": name, "rate": 60, "duration": "1s"} for name in ("first", "second")]
    faults = [
        {"kind": "latency", "latency": "1ms", "until": "0.5s"},
        {"kind": "reset", "from": "0.5s", "until": "0.8s"},
    ]
    target = {"url": mock(lambda request: http(recs([]))).url}
    result = run(targets=[target], faults=faults, deadline="2s", load={"shape": "steps", "steps": steps}, **REQUESTS)
    samples = json.loads((result.path / "manifest.json").read_text())["samples"]
    shown = {(each["faults"], each["phase"]) for each in samples if each["label"] == "empty_list"}
    assert shown == {("latency", "first"), ("", "first"), ("", "second")}
    assert "in first, under reset" in (result.path / "report.html").read_text()


@pytest.mark.slow
def test_a_run_stops_once_a_gate_is_lost_and_only_then(tmp_path, mock):
    broken, fine = mock(lambda request: http(status=500)), mock()
    targets = [{"name": "broken", "url": broken.url}, {"name": "doomed", "url": fine.url}]
    faults = [{"kind": "down", "share": 0.5, "target": "doomed"}]
    settings = {"stop_early": True, "deadline": "2s", "load": {"rate": 100, "duration": "6s"}, "gates": {"p50": "1s"}}
    file = scenario_file(tmp_path, targets=targets, faults=faults, **settings, **REQUESTS)
    said = cli("run", file, "--out", "run", "--tag", "commit=3f2a", "--tag", "api_key=hunter2", status=1).stdout
    summary = summary_of(tmp_path / "run")
    stopped, whole = summary["targets"].values()
    assert (stopped["verdict"], whole["verdict"], summary["complete"]) == ("fail", "pass", False)
    assert stopped["recorded"] < 0.8 * stopped["planned"] and whole["recorded"] == whole["planned"]
    assert "broken was stopped early" in said and "had missed the gate error_rate" in said
    assert summary["tags"] == {"commit": "3f2a", "api_key": "***"}


def test_a_port_that_is_taken_is_refused(mock):
    assert "--metrics: cannot listen" in cli("run", "--metrics", mock().port, status=2).stderr


@pytest.mark.slow
def test_prometheus_ends_with_the_summarys_counts(tmp_path, mock):
    ours, theirs = free_port(), free_port()
    job = {"job_name": "recstress", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{ours}"]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    flags = [f"--web.listen-address=127.0.0.1:{theirs}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def query(text):
        reply = requests.get(f"http://127.0.0.1:{theirs}/api/v1/query", {"query": text}, timeout=5)
        found = reply.json()["data"]["result"] if reply.ok else []
        return {each["metric"].get("code", ""): float(each["value"][1]) for each in found}

    with serving(["prometheus", *flags], theirs):
        wait_for(lambda: query("up"))
        server = mock(lambda request: http(recs([])) if len(server.seen) % 7 == 0 else http())
        faults = [{"kind": "reset", "share": 0.3, "from": "2s", "until": "5s"}]
        settings = {"warm_up": "1s", "deadline": "1s", "load": {"rate": 200, "duration": "7s"}}
        file = scenario_file(
            tmp_path, targets=[{"name": 'a "b"', "url": server.url}], faults=faults, **settings, **REQUESTS
        )
        process = start("run", file, "--out", "run", "--metrics", ours)
        (listening,) = wait_for(
            lambda: [each for each in process.net_connections() if each.laddr.port == ours and each.status == "LISTEN"]
        )
        assert listening.laddr.ip == "127.0.0.1"
        assert finish(process).returncode == 1
        found = summary_of(tmp_path / "run")["targets"]['a "b"']
        counts = {"ok": found["ok"], **found["errors"]}
        assert counts["442"] and counts["455"]
        wait_for(lambda: query("last_over_time(recstress_requests_total[1m])") == counts, 5)
        assert query("last_over_time(recstress_request_duration_seconds_count[1m])") == {"": found["requests"]}
        seconds = query("last_over_time(recstress_request_duration_seconds_sum[1m])")[""]
        assert seconds * 1000 == pytest.approx(found["latency_ms"]["mean"] * found["requests"])
        assert [query(f"{end}_over_time(recstress_fault_active[1m])")[""] for end in ("max", "last")] == [1, 0]
        assert query("max_over_time(recstress_generator_lag_seconds[1m])")[""] > 0
