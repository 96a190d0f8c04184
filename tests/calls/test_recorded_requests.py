"""Recorded requests over sockets, held against what the server itself saw."""

import json
import shutil
import socket
import time
from collections import Counter, deque
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from benchmarks.example import running_shop

from recstress.children import free_port
from support.commands import cli, scenario_file, serving
from support.learner import Learner, listing, write_views
from support.recorded import Sent, target_with, write_requests

VIEWS = {"match": 'POST /views {"user": "{user}", "item": "{item}"}'}


@pytest.mark.slow
def test_each_call_gets_its_own_requests_from_two_workers_and_no_credential_is_sent_or_stored(run, mock, tmp_path):
    server = mock(lambda request: listing(["a", "b"]))
    calls = {
        "home": {"match": "GET /recs?user={user}", "items": "items"},
        "similar": {"match": 'POST /similar {"item": "{item}"}', "items": "items"},
    }
    recorded, expected = [], []
    for n in range(40):
        view = Sent("POST", "/views", f'{{"user": "u{n}", "item":  {n}}}')
        expected += [view, Sent("GET", f"/recs?user=u{n}&x=%7e")]
        recorded += [view, Sent("GET", f"/recs?user=u{n}&token=theirs-token&x=%7e"), Sent("POST", "/checkout", "{}")]
        if n % 4 == 0:
            expected.append(Sent("POST", "/similar", f'{{"item": {n}}}'))
            recorded.append(Sent("POST", "/similar", f'{{"item": {n}, "apiKey": "theirs-key"}}'))
    settings = {
        "load": {"requests": write_requests(recorded, "har", gap=0.005), "shape": "replay"},
        "targets": [target_with(server.url, calls=calls, impression=VIEWS)],
        "deadline": "2s",
        "calm": False,
    }
    records = run(workers=2, **settings).records
    seen = [Sent(each.method, each.path, each.body.decode()) for each in server.seen]
    assert Counter(seen[: len(expected)]) == Counter(expected) and set(seen) == set(expected)
    assert records["call"].value_counts()[["home", "similar"]].tolist() == [40, 10]
    assert not any("theirs-" in str(each.headers) for each in server.seen)
    assert not [file for file in tmp_path.glob("run-0/**/*.*") if b"theirs-" in file.read_bytes()]
    assert "because no call matches them: 40." in (tmp_path / "run-0" / "summary.json").read_text()

    server.seen.clear()
    cli("check", scenario_file(tmp_path, **settings))
    assert [each.path for each in server.seen] == ["/views", "/recs?user=u0&x=%7e", "/similar"]


class FallsBackWhenBusy(Learner):
    def __init__(self):
        super().__init__()
        self.latest = deque(maxlen=60)
        self.asked = 0

    def items(self, user):
        self.latest.append(time.monotonic())
        self.asked += 1
        busy = len(self.latest) == 60 and self.latest[-1] - self.latest[0] < 0.45
        return [f"sku-{n}" for n in range(6)] if busy and self.asked % 2 else super().items(user)


@pytest.mark.slow
def test_a_silent_fallback_is_caught_and_priced_from_recorded_requests_alone(run, mock):
    requests = []
    for _, user, item in pd.read_csv(write_views(users=1500)).itertuples(index=False):
        requests += [("POST", "/views", json.dumps({"user": user, "item": item})), ("GET", f"/recs?user={user}")]
    call = {"match": "GET /recs?user={user}", "items": "items"}
    target = target_with(mock(FallsBackWhenBusy()).url, recommend=call, impression=VIEWS)
    load = {"requests": write_requests(requests, gap=0.2), "rate": 500, "duration": "4s"}
    result = run(load=load, targets=[target], deadline="2s", calm_rate=70, calm_budget="8s")
    found = result.summary["targets"]["t"]
    assert (result.verdict, next(iter(found["witnesses"]["kinds"]))) == ("fail", "popular_fallback")
    assert found["lists"]["degraded"] == pytest.approx(0.5, abs=0.15)
    assert found["offline"]["all"]["hits"] > 100 and found["offline"]["lost"]["degraded"] > 0.1


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    log_format bodies escape=json '{"time": "$time_iso8601", "method": "$request_method", "url": "$request_uri", '
        '"body": "$request_body", "cookie": "$http_cookie", "host": "$http_host"}';
    access_log access.log; access_log requests.jsonl bodies;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        location = / { default_type text/html; add_header Set-Cookie sid=theirs-cookie; return 200 "<p>Shop"; }
        location / { proxy_pass http://127.0.0.1:%d; }
    }
}
"""
VISITS = """async () => {
    for (let n = 0; n < 15; n++) {
        const post = (url, body) => fetch(url, {method: "POST", headers: {"Content-Type": "application/json"}, body});
        await post("/views", `{"user": "c${n}",  "item": "sku-${n}-1", "note": "café \\\\"${n}\\\\""}`);
        await fetch(`/users/c${n}/recommendations?n=${3 + n % 4}&q=red lamp&from=%2Fp%2F${n}&tag=é`);
        await (n % 3 ? fetch("/logout") : post("/checkout", `{"user": "c${n}"}`));
    }
}"""


def _logged(folder):
    """Takes the lines out of nginx's log of bodies."""
    time.sleep(0.1)  # it writes a line once the reply is out
    lines = list(map(json.loads, (folder / "requests.jsonl").read_text().splitlines()))
    (folder / "requests.jsonl").write_text("")
    return lines


@pytest.mark.slow
@pytest.mark.skipif(
    not (find_spec("implicit") and all(map(shutil.which, ("redis-server", "nginx", "chromium")))),
    reason="needs the extra `example`, redis-server, nginx and Chromium",
)
def test_the_shop_gets_again_what_nginx_logged_and_chromium_saved(run, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    (folder := tmp_path / "nginx").mkdir()
    port = free_port()
    with running_shop(tmp_path / "shop") as shop_port:
        (folder / "nginx.conf").write_text(NGINX % (port, shop_port))
        with serving(["nginx", "-p", folder, "-c", folder / "nginx.conf"], port):
            with playwright.sync_playwright() as driver:
                browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
                context = browser.new_context(record_har_path="visit.har")
                page = context.new_page()
                page.goto(f"http://localhost:{port}/")
                page.evaluate(VISITS)
                context.close()
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall(b"GET /users/..%2Fcheckout%3F/recommendations HTTP/1.0\r\n\r\n")
                connection.recv(1000)
            shutil.copy(folder / "access.log", ".")
            shutil.copy(folder / "requests.jsonl", ".")
            recorded = [Sent(line["method"], line["url"], line["body"]) for line in _logged(folder)]
            asked = [each for each in recorded if each.url.startswith("/users/c")]
            told = [each for each in recorded if each.url == "/views"]
            assert (len(asked), len(told)) == (15, 15) and "theirs-cookie" in Path("requests.jsonl").read_text()

            call = {"match": "GET /users/{user}/recommendations?n={limit}", "items": "data[].id"}
            target = target_with(f"http://127.0.0.1:{port}", recommend=call, impression=VIEWS)
            for file, expected in (
                ("access.log", asked),
                ("requests.jsonl", asked + told),
                ("visit.har", asked + told),
            ):
                load = {"requests": file, "shape": "replay"}
                records = run(load=load, targets=[target], deadline="2s", calm=False).records
                lines = _logged(folder)
                seen = [Sent(line["method"], line["url"], line["body"]) for line in lines]
                # After the load, one request is repeated to see that the target still serves.
                assert Counter(seen[:-1]) == Counter(expected) and seen[-1] in asked
                assert {(line["cookie"], line["host"]) for line in lines} == {("", f"127.0.0.1:{port}")}
                assert set(records["reason"]) == {"ok"} and not records[["short", "over_limit"]].any(axis=None)


def test_no_hits_are_claimed_where_no_match_finds_an_item(run, mock):
    load = {"requests": write_requests([("GET", "/recs?user=ann")] * 5, "envoy", gap=0.01), "shape": "replay"}
    call = {"match": "GET /recs?user={user}", "items": "items"}
    target = target_with(mock(lambda request: listing(["a", "b"])).url, recommend=call)
    result = run(load=load, targets=[target], deadline="2s", calm=False)
    assert set(result.records["reason"]) == {"ok"} and not result.summary["targets"]["t"].get("offline")
