"""Faults through the real Toxiproxy."""

import contextlib
import json
import signal
import subprocess
import time

import pytest
import requests

import recstress
from recstress.children import Child, free_port
from recstress.toxiproxy.install import find_server
from support.commands import descendant, finish, scenario_file, start, summary_of, wait_for_records, within_chance
from support.servers import Mock, after, http, recs, then_close

REQUESTS_ONLY = {"recommendation_request": 1}
RECENCY = [{"algorithm": "recency"}]
# The fault, the reasons that it may give over HTTP and over HTTPS, and whether it dooms a request.
KINDS = {
    "latency": ({"latency": "700ms"}, {"late"}, {"late"}, True),
    "bandwidth": ({"rate": "3KB/s"}, {"late"}, {"late"}, False),
    "slicer": ({"size": "200B", "delay": "50ms"}, {"late"}, {"late"}, False),
    "reset": ({}, {"reset"}, {"reset"}, True),
    "blackhole": ({}, {"no_reply"}, {"connect_timeout"}, True),
    "truncate": ({}, {"truncated"}, {"tls"}, True),
    "down": ({}, {"refused"}, {"refused"}, True),
}


@pytest.fixture(scope="module")
def each_kind(tmp_path_factory, authority):
    folder, reply = tmp_path_factory.mktemp("kinds"), lambda request: http(recs([1]) + b" " * 3000)
    with Mock(reply) as plain, Mock(reply, authority.server()) as secure:
        targets, faults = [], []
        for kind, (settings, *_) in KINDS.items():
            targets += (
                {"name": f"{kind}-http", "url": plain.url},
                {"name": f"{kind}-https", "url": secure.url, "ca": authority.file},
            )
            faults += ({"kind": kind, "target": f"{kind}-{scheme}", **settings} for scheme in ("http", "https"))
        settings = {"deadline": "500ms", "give_up": "4s", "cold_start": True, "load": {"rate": 80, "duration": "2s"}}
        file = scenario_file(folder, assignment="split", mix=REQUESTS_ONLY, targets=targets, faults=faults, **settings)
        return recstress.run_scenario(file, out=folder / "run").summary["targets"]


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_its_reason(each_kind, kind, scheme):
    target, (_, over_http, over_https, dooms) = each_kind[f"{kind}-{scheme}"], KINDS[kind]
    assert target["ok"] == 0 < target["requests"]
    assert set(target["reasons"]) == (over_http if scheme == "http" else over_https)
    assert sum(target["injected"].values()) == target["requests"] * dooms


@pytest.mark.slow
def test_a_share_of_resets_is_exact_repeatable_and_priced(run):
    settings = {"deadline": "2s", "mix": REQUESTS_ONLY, "load": {"rate": 500, "duration": "4s"}, "targets": RECENCY}
    tenth, again, fifth, none = (
        run(faults=[{"kind": "reset", "share": share}], **settings) for share in (0.1, 0.1, 0.2, 0)
    )
    failed = [set(result.records.query("planned and code == 455")["seq"]) for result in (tenth, again)]
    assert failed[0] == failed[1]
    assert within_chance(len(failed[0]), 0.1 * tenth.summary["targets"]["recency"]["requests"], 0.1)
    assert tenth.verdict == "pass"
    hit, clean = (result.summary["targets"]["recency"]["ctr"] for result in (fifth, none))
    assert 1 - hit["expected"] / clean["expected"] == pytest.approx(0.2, abs=0.03)
    assert hit["relative"]["455"] == pytest.approx(hit["relative_loss"], abs=0.003)
    assert hit["potential"] - sum(hit["loss"].values()) == pytest.approx(hit["expected"], abs=1e-15)


@pytest.mark.slow
def test_latency_hits_its_window_and_nothing_else(run):
    faults = [{"kind": "latency", "latency": "150ms", "from": "2s", "until": "6s"}]
    result = run(mix=REQUESTS_ONLY, load={"rate": 100, "duration": "8s"}, targets=RECENCY, faults=faults)
    records = result.records.query("planned")
    inside = records["due_s"].between(2, 6)
    assert set(records[inside]["code"]) == {408}
    outside = records[~inside & ~records["disturbed"] & (records["lag_ms"] < 20)]
    assert set(outside["code"]) == {0}
    assert len(outside) > 250


@pytest.mark.slow
def test_faults_overlap_and_repeat_and_keep_the_host_header(run, mock):
    server = mock()
    faults = [
        {"name": "slow", "kind": "latency", "latency": "200ms", "from": "0s", "until": "500ms", "every": "1s"},
        {"name": "slower", "kind": "latency", "latency": "300ms", "share": 0.5, "direction": "upstream"},
    ]
    result = run(
        deadline="2s",
        mix=REQUESTS_ONLY,
        load={"rate": 100, "duration": "3s"},
        targets=[{"url": server.url}],
        faults=faults,
    )
    records = result.records.query("planned")
    least = records.groupby("faults", observed=True)["latency_ms"].min()
    assert least[""] < 200 <= least["slow"] < 300 <= least["slower"] < 500 <= least["slow + slower"]
    assert ((records["due_s"] % 1 < 0.5) == records["faults"].isin(["slow", "slow + slower"])).all()
    assert {request.headers["host"] for request in server.seen} == {f"127.0.0.1:{server.port}"}


@pytest.mark.slow
def test_a_target_that_stays_slow_after_an_outage_fails(run, mock):
    def fragile(request):
        if any(later.at - earlier.at > 0.9 for earlier, later in zip(sick.seen, sick.seen[1:], strict=False)):
            time.sleep(0.7)
        return http()

    sick, well = mock(fragile), mock()
    settings = {"deadline": "500ms", "cold_start": True, "mix": REQUESTS_ONLY, "load": {"rate": 120, "duration": "4s"}}
    faults = [{"kind": "down", "from": "1s", "until": "2s"}]
    targets = [{"name": "well", "url": well.url}, {"name": "sick", "url": sick.url}]
    found = run(assignment="split", targets=targets, faults=faults, gates={"recovery": "1s"}, **settings).summary[
        "targets"
    ]
    assert (found["well"]["verdict"], found["sick"]["verdict"]) == ("pass", "fail")
    assert (found["well"]["recoveries"][0]["seconds"], found["sick"]["recoveries"][0]["seconds"]) == (0, None)
    assert found["well"]["errors"] == found["well"]["injected"]
    before, after = (
        {request.connection for request in well.seen if (request.at - well.seen[0].at > 1.5) == side}
        for side in (False, True)
    )
    assert after and not before & after


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow
def test_a_broken_toxiproxy_does_not_blame_the_target(tmp_path, blow):
    faults = [{"kind": "latency", "latency": "5ms"}]
    file = scenario_file(tmp_path, give_up="1s", load={"duration": "5s"}, targets=RECENCY, faults=faults)
    process = start("run", file, "--out", "run")
    wait_for_records(tmp_path / "run")
    descendant(process, "-host", "-port").send_signal(blow)
    assert finish(process).returncode == 3
    assert "Toxiproxy" in " ".join(summary_of(tmp_path / "run")["problems"])


def test_a_running_toxiproxy_keeps_its_other_proxies(run):
    port = free_port()
    with contextlib.ExitStack() as stack:
        server = Child([str(find_server()), "-host", "127.0.0.1", "-port", str(port)], stdout=subprocess.DEVNULL)
        stack.callback(server.stop)
        assert server.wait_for_port("127.0.0.1", port, 20)
        url = f"http://127.0.0.1:{port}"
        requests.post(
            f"{url}/proxies",
            json={"name": "theirs", "listen": "127.0.0.1:0", "upstream": f"127.0.0.1:{port}"},
            timeout=5,
        )
        result = run(
            toxiproxy={"url": url}, load={"duration": "1s"}, targets=RECENCY, faults=[{"kind": "reset", "share": 0.5}]
        )
        assert result.summary["targets"]["recency"]["reasons"]["reset"] > 3
        assert list(requests.get(f"{url}/proxies", timeout=5).json()) == ["theirs"]


@pytest.mark.parametrize("kind", ["down", "reset", "blackhole"])
@pytest.mark.slow
def test_a_fault_on_a_link_is_judged_and_ends(run, mock, kind):
    store, listen = mock(), f"127.0.0.1:{free_port()}"

    def reply(request):
        try:
            return http(requests.get(f"http://{listen}", timeout=0.3).content)
        except requests.RequestException:
            return http(status=500)

    services = [{"name": "store", "address": f"127.0.0.1:{store.port}", "listen": listen}]
    settings = {
        "deadline": "1s",
        "cold_start": True,
        "error_notices": False,
        "mix": REQUESTS_ONLY,
        "load": {"rate": 40, "duration": "4s"},
    }
    faults = [{"kind": kind, "link": "store", "from": "1s", "until": "2500ms"}]
    result = run(services=services, faults=faults, targets=[{"url": mock(reply).url}], **settings)
    assert result.verdict == "fail"
    assert set(result.records.query("1.4 < due_s < 2.1")["code"]) == {455}
    assert set(result.records.query("due_s < 0.6 or due_s > 3.1")["code"]) == {0}


@pytest.mark.slow
def test_a_latency_adds_to_other_faults_in_any_order(run, mock):
    server = mock(lambda request: http(recs([1]) + b" " * 950))
    slow, others = (
        {"kind": "latency", "latency": "200ms"},
        [{"kind": "bandwidth", "rate": "5KB/s"}, {"kind": "slicer", "size": "250B", "delay": "50ms"}],
    )
    orders = {"a": [slow, others[0]], "b": [others[0], slow], "c": [others[1], slow]}
    result = run(
        assignment="split",
        cold_start=True,
        deadline="3s",
        mix=REQUESTS_ONLY,
        load={"rate": 40, "duration": "500ms"},
        targets=[{"name": name, "url": server.url} for name in orders],
        faults=[fault | {"target": name} for name, faults in orders.items() for fault in faults],
    )
    least = result.records.query("planned").groupby("target", observed=True)["latency_ms"].min()
    assert least.min() > 380
    assert len(least) == 3
    assert "5 KB/s per connection" in (result.path / "report.html").read_text()


@pytest.mark.slow
def test_what_is_swallowed_on_the_way_in_never_reaches_the_target(run, mock):
    server = mock(lambda request: request.connection.sendall(http(headers="Connection: close\r\n")))
    settings = {"deadline": "500ms", "give_up": "500ms", "cold_start": True, "load": {"rate": 100, "duration": "1s"}}
    result = run(faults=[{"kind": "blackhole", "share": 0.5}], targets=[{"url": server.url}], **settings)
    assert set(result.records.query("faults == 'blackhole'")["reason"]) == {"no_reply"}
    assert 20 < len(server.seen) <= server.accepted <= len(server.seen) + 3  # a few only see whether it listens


@pytest.mark.slow
def test_a_fault_excuses_only_what_it_did(run, mock):
    replies = {
        "late": (after(0.7), {"kind": "truncate", "size": "64KB"}),
        "cuts-itself": (then_close(http()[:-5]), {"kind": "truncate", "size": "64KB"}),
        "hangs": (after(5), {"kind": "reset", "direction": "downstream"}),
        "closes": (lambda request: None, {"kind": "blackhole", "direction": "downstream"}),
        "cut-without-length": (then_close(b"HTTP/1.0 200 OK\r\n\r\n" + recs([1])), {"kind": "truncate"}),
    }
    result = run(
        assignment="split",
        cold_start=True,
        error_notices=False,
        deadline="500ms",
        give_up="1s",
        mix=REQUESTS_ONLY,
        load={"rate": 100, "duration": "500ms"},
        targets=[{"name": name, "url": mock(reply).url} for name, (reply, _) in replies.items()],
        faults=[fault | {"target": name} for name, (_, fault) in replies.items()],
    )
    assert (result.records["code"] > 0).all()
    excused = result.records.groupby("target", observed=True)["injected"].mean().to_dict()
    assert excused == {name: name == "cut-without-length" for name in replies}


@pytest.mark.slow
def test_a_reset_on_a_link_is_not_felt_outside_its_window(run, mock):
    store, listen = mock(then_close(b"HTTP/1.0 200 OK\r\n\r\n" + recs([1]))), f"127.0.0.1:{free_port()}"

    def reply(request):
        try:
            return http(requests.get(f"http://{listen}", timeout=1).content)
        except requests.RequestException:
            return http(status=500)

    result = run(
        cold_start=True,
        error_notices=False,
        deadline="2s",
        mix=REQUESTS_ONLY,
        load={"rate": 40, "duration": "5s"},
        services=[{"name": "store", "address": f"127.0.0.1:{store.port}", "listen": listen}],
        faults=[{"kind": "reset", "link": "store", "from": "1s", "until": "2s", "every": "3s"}],
        targets=[{"url": mock(reply).url}],
    )
    records = result.records.query("planned")
    assert set(records.query("1.3 < due_s < 1.7 or 4.3 < due_s")["code"]) == {455}
    assert set(records.query("due_s < 0.7 or 2.5 < due_s < 3.7")["code"]) == {0}
    assert not json.loads((result.path / "manifest.json").read_text())["dead"]
