"""HTTP/2 against servers that we did not write."""

import pytest

import recstress
from support.commands import cli, scenario_file
from support.http2_servers import DESCRIBED, PATIENT, check_every_fault, logged, nghttpd, nginx

LOAD = {"rate": 500, "duration": "1s"}


@pytest.mark.slow
@pytest.mark.parametrize("secure", [False, True])
def test_each_kind_of_fault_hits_just_its_own_requests(run, tmp_path, authority, secure):
    with nginx(tmp_path, authority=authority if secure else None) as url:
        check_every_fault(run, DESCRIBED | {"url": url} | ({"ca": authority.file} if secure else {}))
    assert {protocol for _, protocol, *_ in logged(tmp_path)} == {"HTTP/2.0"}


@pytest.mark.parametrize(
    "settings", ["keepalive_requests 20;", "http2_max_concurrent_streams 2; keepalive_requests 7;"]
)
def test_a_server_that_retires_its_connections_shows_no_error_and_sees_nothing_twice(run, tmp_path, settings):
    with nginx(tmp_path, settings) as url:
        records = run(targets=[DESCRIBED | {"url": url}], load=LOAD, **PATIENT).records
    assert set(records["reason"]) == {"ok"}
    traces = [trace.split("-")[1] for _, _, trace, _ in logged(tmp_path)]
    assert len(traces) == len(set(traces))
    assert set(records["request_id"]) <= set(traces)
    assert len({connection for connection, *_ in logged(tmp_path)}) >= len(records) / 20


def test_requests_share_a_connection_also_through_a_steady_delay(run, tmp_path):
    with nginx(tmp_path) as url:
        faults = [{"kind": "latency", "latency": "100ms"}]
        records = run(targets=[DESCRIBED | {"url": url}], load=LOAD, faults=faults, **PATIENT).records
    assert set(records["reason"]) == {"ok"}
    assert records["latency_ms"].min() >= 99
    assert len({connection for connection, *_ in logged(tmp_path)}) < 15


def test_tls_sessions_are_resumed(run, tmp_path, authority):
    with nginx(tmp_path, "keepalive_requests 5;", authority) as url:
        target = DESCRIBED | {"url": url, "ca": authority.file, "http2": False}
        records = run(targets=[target], load={"rate": 100, "duration": "1s"}, **PATIENT).records
    assert set(records["reason"]) == {"ok"}
    assert [resumed for *_, resumed in logged(tmp_path)].count("r") > len(records) / 2


def test_small_windows_few_streams_padding_and_trailers(run, tmp_path):
    flags = ["--window-bits=10", "--max-concurrent-streams=3", "--padding=50", "--trailer=x-done: yes", "-c0"]
    recommend = {"path": "/recs", "json": {"user": "{user}", "text": "x" * 40_000}, "items": "data"}
    with nghttpd(tmp_path, *flags) as url:
        target = DESCRIBED | {"url": url, "recommend": recommend, "ready": "/recs"}
        records = run(targets=[target], load={"rate": 100, "duration": "1s"}, **PATIENT).records
    assert set(records["reason"]) == {"ok"}


def test_a_server_without_http2_is_told_apart(run, mock, authority, tmp_path):
    with pytest.raises(recstress.Refusal, match="does not offer HTTP/2"):
        run(targets=[DESCRIBED | {"url": mock(tls=authority.server()).url, "ca": authority.file}])
    said = cli("check", scenario_file(tmp_path, targets=[DESCRIBED | {"url": mock().url}]), status=1).stdout
    assert "bad_http (our class 455)" in said
