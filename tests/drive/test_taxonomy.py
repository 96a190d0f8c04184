"""Every reason and flag, provoked over a real socket. One split run serves them all, with a target for each."""

import contextlib
import gzip
import json
import socket
import threading
import time
import zlib

import brotli
import pytest

import recstress
from recstress.taxonomy import CODE_OF, FLAGS
from support.commands import scenario_file
from support.servers import GOOD, Mock, after, http, recs, reset, then_close

BODY = recs(GOOD)
REQUESTS_ONLY = {"recommendation_request": 1}


def drip(request):
    for byte in http():
        request.connection.sendall(bytes([byte]))
        time.sleep(0.03)


def close_when_idle(request):
    request.connection.settimeout(0.02)
    return http()


REPLIES = {
    "late": after(0.8),
    "no_reply": after(5),
    "no_reply/drip": drip,
    "reset": reset,
    "closed": lambda request: None,
    "truncated": then_close(http()[:-5]),
    "truncated/chunked": then_close(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n"),
    "http_status": lambda request: http(status=500),
    "http_status/redirect": lambda request: http(status=302, headers="Location: /elsewhere\r\n"),
    "bad_http": then_close(b"hello there\r\n\r\n"),
    "too_large": lambda request: http(b" " * 200_000),
    "empty_body": lambda request: http(b""),
    "empty_body/204": lambda request: b"HTTP/1.1 204 No Content\r\n\r\n",
    "not_json": lambda request: http(b"<html>"),
    "wrong_shape": lambda request: http(b'{"recs": []}'),
    "empty_list": lambda request: http(recs([])),
    "empty_list/zeros": lambda request: http(recs([0, 0])),
    "ok/http-1.0": then_close(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + BODY + b"\n"),
    "ok/chunked": lambda request: (
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)
    ),
    "ok/gzip": lambda request: http(gzip.compress(BODY), headers="Content-Encoding: gzip\r\n"),
    "ok/gzip-in-parts": lambda request: http(
        gzip.compress(BODY[:9]) + gzip.compress(BODY[9:]), headers="Content-Encoding: gzip\r\n"
    ),
    "ok/deflate": lambda request: http(zlib.compress(BODY), headers="Content-Encoding: deflate\r\n"),
    "ok/br": lambda request: http(brotli.compress(BODY), headers="content-encoding: br\r\n"),
    "ok/strings": lambda request: http(recs(list(map(str, GOOD)))),
    "ok/continue": lambda request: b"HTTP/1.1 100 Continue\r\n\r\n" + http(),
    "ok/says-close": then_close(http(headers="Connection: close\r\n")),
    "ok/closes-unannounced": then_close(http()),
    "ok/closes-when-idle": close_when_idle,
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taxonomy")
    with contextlib.ExitStack() as stack:
        servers = {name: stack.enter_context(Mock(reply)) for name, reply in REPLIES.items()}
        targets = [{"name": name, "url": server.url} for name, server in servers.items()]
        settings = {"deadline": "500ms", "give_up": "1500ms", "max_reply": "100KB", "error_notices": False}
        load = {"rate": 180, "duration": "3s"}
        file = scenario_file(
            folder, assignment="split", cold_start=True, mix=REQUESTS_ONLY, load=load, targets=targets, **settings
        )
        return recstress.run_scenario(file, out=folder / "run"), servers


@pytest.mark.parametrize("name", REPLIES)
def test_reply_is_classified_and_never_retried(outcomes, name):
    run, servers = outcomes
    reason, target = name.split("/")[0], run.summary["targets"][name]
    records = run.records[run.records["target"] == name]
    assert len(records) == target["planned"] > 5
    if name.startswith("ok/closes"):  # a close can cross a request on the wire, if the mock is held up
        crossed = records["reason"].isin(["closed", "reset"])
        assert crossed.sum() <= 2
        records = records[~crossed]
    asked_afterwards = records["status"].between(200, 299).any()
    assert len(records) <= len(servers[name].seen) <= len(records) + 4 * asked_afterwards
    assert set(records["reason"]) == {reason}
    assert set(records["code"]) == {CODE_OF[reason]}


def test_a_late_reply_is_awaited_and_one_given_up_on_counts_its_wait(outcomes):
    targets = outcomes[0].summary["targets"]
    assert 800 <= targets["late"]["latency_ms"]["min"] < 1500
    assert 1500 <= targets["no_reply"]["latency_ms"]["min"] < 3000


def test_a_few_samples_show_each_reason(outcomes):
    samples = json.loads((outcomes[0].path / "manifest.json").read_text())["samples"]
    replies = [sample["reply"] for sample in samples if sample["target"] == "not_json"]
    assert len(replies) == 3
    assert replies[0].endswith("<html>")


@pytest.mark.slow
def test_failures_to_connect(run, mock, authority):
    full = socket.create_server(("127.0.0.1", 0), backlog=8)  # nobody accepts, so its queue fills
    gone = mock(lambda request: threading.Thread(target=gone.__exit__).start())
    # After its first request it has a certificate for another name.
    fickle = mock(lambda request: setattr(fickle, "tls", authority.server("other.example")), authority.server())
    targets = [
        {"name": "connect_timeout", "url": f"http://127.0.0.1:{full.getsockname()[1]}"},
        {"name": "refused", "url": gone.url},
        {"name": "tls", "url": fickle.url, "ca": authority.file},
    ]
    with full:
        result = run(
            assignment="split",
            cold_start=True,
            deadline="500ms",
            give_up="800ms",
            mix=REQUESTS_ONLY,
            load={"rate": 100, "duration": "2s"},
            targets=targets,
        )
    found = {name: target["reasons"] for name, target in result.summary["targets"].items()}
    assert found["connect_timeout"]["connect_timeout"] > 10
    assert found["refused"]["refused"] > 10
    assert found["tls"]["tls"] > 10


@pytest.mark.slow
def test_a_target_that_holds_every_connection_is_to_blame(run, mock):
    server = mock(after(30))
    load = {"rate": 100, "duration": "2s"}
    result = run(
        cold_start=True, connections=2, give_up="1s", mix=REQUESTS_ONLY, load=load, targets=[{"url": server.url}]
    )
    assert result.summary["targets"]["target"]["reasons"]["not_sent"] > 10
    assert result.verdict == "fail"


@pytest.mark.slow
def test_https_with_a_client_certificate_and_ipv6(run, mock, authority):
    targets = [
        {
            "name": "tls",
            "url": mock(tls=authority.server(clients=True)).url,
            "ca": authority.file,
            "client_cert": authority.client,
        }
    ]
    with contextlib.suppress(OSError):  # a machine without IPv6
        targets.append({"name": "six", "url": mock(host="::1").url})
    result = run(assignment="split", deadline="2s", load={"rate": 200, "duration": "1s"}, targets=targets)
    assert all(target["ok"] == target["requests"] > 0 for target in result.summary["targets"].values())


def test_flags(run, mock):
    catalogue = {}

    def server(choose):
        def reply(request):
            message = request.message
            if request.kind == "item_update":
                catalogue[message["id"]] = message["domainid"], message["flag"]
            if request.kind != "recommendation_request":
                return http(b"")
            publisher, page = message["context"]["simple"]["27"], message["context"]["simple"]["25"]
            own = [item for item, facts in catalogue.items() if facts == (publisher, 0) and item != page]
            return http(recs(choose(own, publisher, page)))

        return mock(reply).url

    def having(wanted):
        return next(item for item, facts in catalogue.items() if wanted(*facts))

    lists = {
        "none": lambda own, publisher, page: own[:6],
        "short": lambda own, publisher, page: own[:2],
        "over_limit": lambda own, publisher, page: own[:8],
        "duplicate": lambda own, publisher, page: [own[0], *own[:5]],
        "current_item": lambda own, publisher, page: [page, *own[:5]],
        "unknown_item": lambda own, publisher, page: [7, *own[:5]],
        "wrong_publisher": lambda own, publisher, page: [having(lambda p, flag: p != publisher and not flag), *own[:5]],
        "unrecommendable": lambda own, publisher, page: [having(lambda p, flag: p == publisher and flag), *own[:5]],
    }
    # ORP has neither candidates nor pages; see tests/calls.
    assert set(lists) == {"none", *FLAGS} - {"not_a_candidate", "repeated"}
    targets = [{"name": name, "url": server(choose)} for name, choose in lists.items()]
    gates = {"flags": {"short": 0.1, "unrecommendable": 0.5}}
    result = run(
        assignment="split",
        deadline="2s",
        mix=REQUESTS_ONLY,
        world={"no_item": 0},
        load={"rate": 100, "duration": "2s"},
        targets=targets,
        gates=gates,
    )
    for name, target in result.summary["targets"].items():
        assert target["ok"] == target["requests"] > 5
        assert target["flags"].get(name, 0) == (0 if name == "none" else target["requests"])
        both = {"current_item", "unrecommendable"}  # the page may itself be withdrawn
        assert set(target["flags"]) - {"already_seen"} <= (both if name in both else {name})
        assert target["verdict"] == (
            "fail" if name in ("short", "duplicate", "wrong_publisher", "unrecommendable") else "pass"
        )
