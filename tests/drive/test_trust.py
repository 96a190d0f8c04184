"""The rules that make a result trustworthy."""

import signal
import time
from collections import Counter

import pytest

import recstress
from support.commands import cli, descendant, finish, scenario_file, start, summary_of, wait_for_records
from support.servers import after, http

REQUESTS_ONLY = {"recommendation_request": 1}


@pytest.mark.slow
def test_a_freeze_shows_in_errors_and_in_the_tail(tmp_path, mock):
    def reply(request):
        if 4 < (elapsed := request.at - server.seen[0].at) < 6:
            time.sleep(6 - elapsed)
        return http()

    server = mock(reply)
    file = scenario_file(tmp_path, cold_start=True, mix=REQUESTS_ONLY, load={"rate": 200, "duration": "10s"})
    cli("run", file, "--target", f"t={server.url}", "--out", "run", status=1)
    target = summary_of(tmp_path / "run")["targets"]["t"]
    assert 0.15 < target["errors"]["408"] / target["requests"] < 0.26
    assert target["latency_ms"]["p99"] > 1500
    assert target["planned"] == target["recorded"]
    notices = [request.message["code"] for request in server.seen if request.kind == "error_notification"]
    assert Counter(notices) == {408: len(recstress.load_run("run").records.query("code == 408 and not disturbed"))}


def test_104_ms_fails_a_gate_of_100_ms(run, mock):
    settings = {"cold_start": True, "deadline": "1s", "mix": REQUESTS_ONLY, "load": {"rate": 50, "duration": "2s"}}
    result = run(targets=[{"url": mock(after(0.104)).url}], gates={"p50": "100ms"}, **settings)
    assert [(gate["name"], gate["verdict"]) for gate in result.summary["targets"]["target"]["gates"][:2]] == [
        ("error_rate", "pass"),
        ("p50", "fail"),
    ]


@pytest.mark.slow
def test_a_starved_generator_is_inconclusive(tmp_path):
    process = start("run", "--target", "recency", "--rate", 600, "--duration", "7s", "--out", "run")
    wait_for_records(tmp_path / "run")
    generator = descendant(process, "recstress.drive")
    for _ in range(12):
        generator.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
        generator.send_signal(signal.SIGCONT)
        time.sleep(0.05)
    result = finish(process)
    assert result.returncode == 3
    assert "generator" in result.stdout
    assert summary_of(tmp_path / "run")["targets"]["recency"]["errors"]["408"] > 10


@pytest.mark.slow
def test_a_rate_beyond_the_generator_is_inconclusive(run):
    result = run(give_up="1s", load={"rate": 300_000, "duration": "1s"}, targets=[{"algorithm": "recency"}])
    assert result.verdict == "inconclusive"
    assert result.summary["complete"]


def test_a_run_without_requests_does_not_pass(run):
    result = run(mix={"impression": 1}, load={"duration": "1s"}, targets=[{"algorithm": "recency"}])
    assert result.verdict == "inconclusive"
    assert "no recommendation request" in result.findings[0]


@pytest.mark.slow
def test_a_target_that_never_answers_leaves_sockets_bounded(tmp_path, mock):
    server = mock(after(60))
    load = {"rate": 2000, "duration": "4s"}
    file = scenario_file(
        tmp_path, cold_start=True, give_up="1s", connections=100, load=load, targets=[{"url": server.url}]
    )
    process = start("run", file, "--out", "run")
    wait_for_records(tmp_path / "run")
    generator = descendant(process, "recstress.drive")
    assert generator.num_fds() < 250  # as many for notifications as for requests
    assert generator.memory_info().rss < 250 * 2**20
    assert finish(process, 40).returncode == 1
    run = recstress.load_run(tmp_path / "run")
    assert run.summary["complete"]
    assert run.records["latency_ms"].max() < 3000


def test_messages_are_as_heavy_as_orp_and_clicks_go_back(run, mock):
    def reply(request):
        simple = request.message.get("context", {}).get("simple", {})
        return http(b'{"recs": {"ints": {"3": [%d]}}}' % (simple.get("25", 3) - 3))

    server = mock(reply)
    result = run(
        deadline="2s",
        clicks={"base": 0.5},
        world={"no_item": 0},
        load={"rate": 400, "duration": "2s"},
        targets=[{"url": server.url}],
    )
    requests = [request for request in server.seen if request.kind == "recommendation_request"]
    assert all(1500 < len(request.body) < 2200 for request in requests)
    assert requests[0].headers["content-type"] == "application/x-www-form-urlencoded"
    clicks = [request.message for request in server.seen if request.message.get("type") == "click"]
    assert len(clicks) == result.summary["targets"]["target"]["ctr"]["clicks"] > 5
    assert all(click["recs"]["ints"]["3"] == [click["context"]["simple"]["25"] - 3] for click in clicks)


@pytest.mark.slow
def test_the_real_log_is_replayed_whole(tmp_path, real_log):
    result = cli("run", "--replay", real_log, "--speed", 20, "--target", "recency", "--out", "run", status=None)
    target = summary_of(tmp_path / "run")["targets"]["recency"]
    assert (target["planned"], target["recorded"], target["requests"]) == (1000, 1000, 136)
    assert target["ctr"]["expected"] is None
    assert "p99" in result.stdout
    assert recstress.load_run("run").records["due_s"].max() == pytest.approx(153.6 / 20, abs=0.2)
