"""Pages, logins and cookies, on real sockets."""

import json
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

from support.commands import cli, scenario_file, within_chance
from support.shop import CLIENT, Shop, items_for, reply

pytestmark = pytest.mark.slow
ITEMS = {"items": "items[].id"}
HOME = {
    "name": "shop",
    "protocol": "http",
    "calls": {
        "feed": {"path": "/feed/{user}", "keep": {"cursor": "next"}, **ITEMS},
        "more": {"path": "/feed/{user}", "query": {"cursor": "{feed.cursor}"}, **ITEMS},
        "similar": {"path": "/similar/{item}", **ITEMS},
    },
    "pages": {"home": {"calls": ["more", "similar", "feed"]}},
}
QUICK = {"deadline": "2s", "calm": False, "load": {"rate": 80, "duration": "2s"}}


def oauth(server, **more):
    return {"url": f"{server.url}/oauth/token", "client_id": CLIENT[0], "client_secret": CLIENT[1], **more}


def all_text(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file()).decode(errors="replace")


@pytest.mark.parametrize("workers", [1, 2])
def test_a_page_with_a_cursor_outlives_two_tokens(run, mock, workers):
    server = mock(shop := Shop(lifetime=2))
    target = HOME | {"url": server.url, "login": oauth(server)}
    result = run(workers, targets=[target], deadline="2s", load={"rate": 40, "duration": "5s"})
    records, found = result.records, result.summary["targets"]["shop"]
    assert (result.verdict, set(records["reason"]), shop.refused) == ("pass", {"ok"}, 0)
    assert len(records) == found["planned"] == 3 * found["pages"]["home"]["requests"]
    assert set(records.groupby("seq")["call"].agg(frozenset)) == {frozenset(HOME["calls"])}
    assert set(records["worker"]) == set(range(workers))
    asked = Counter(request.path for request in server.seen)
    assert not Counter(f"/similar/{item}" for item in records["item"][records["call"] == "similar"]) - asked
    calls = [request for request in server.seen if "oauth" not in request.path]
    used = {request.headers["authorization"].removeprefix("Bearer ") for request in calls}
    assert sum(calls[0].at < shop.expiries[token] < calls[-1].at for token in used) >= 2
    assert not any(secret in all_text(result.path) for secret in (*shop.expiries, CLIENT[1]))
    feed, more = (records[records["call"] == call].set_index("seq").sort_index() for call in ("feed", "more"))
    assert (more["due_s"] - feed["due_s"] - feed["latency_ms"] / 1000).abs().max() < 1e-6
    assert all(call["lists"]["degraded"] == 0 for call in found["calls"].values())
    assert found["lists"] == dict.fromkeys(found["lists"])


def test_a_follower_is_accounted_for_when_its_parent_fails_or_ends_the_feed(run, mock):
    shop = Shop()

    def answer(request):
        number = int(request.path.split("/")[2].partition("?")[0]) // 7 % 5 if "cursor" not in request.path else None
        if request.path.startswith("/feed") and number in (0, 1, 2):
            return reply({"items": items_for(1), "next": None}, (500, 429, 200)[number])
        return shop(request)

    server = mock(answer)
    result = run(targets=[HOME | {"url": server.url}], **QUICK)
    records, found = result.records, result.summary["targets"]["shop"]
    feed, more = (records[records["call"] == call].set_index("seq").sort_index() for call in ("feed", "more"))
    assert ((feed["code"] != 0) == (more["reason"] == "parent_failed")).all()
    assert found["calls"]["more"]["skipped"] == Counter(more["reason"][more["reason"] != "ok"])
    assert min(found["calls"]["more"]["skipped"][reason] for reason in ("parent_failed", "no_value")) > 5
    assert 0 <= sum("cursor" in request.path for request in server.seen) - found["calls"]["more"]["requests"] <= 1
    assert found["pages"]["home"]["errors"]["455"] == (feed["code"] != 0).sum()
    failed = {(gate["part"], gate["name"]) for gate in found["gates"] if gate["verdict"] == "fail"}
    assert (result.verdict, failed) == ("fail", {("feed", "error_rate"), ("home", "error_rate")})
    statuses = Counter(map(str, feed["status"]))
    assert found["calls"]["feed"]["statuses"] == statuses
    samples = json.loads((result.path / "manifest.json").read_text())["samples"]
    assert Counter(each["status"] for each in samples if each["label"] == "http_status") == {500: 3, 429: 3}
    failure = ElementTree.parse(result.path / "junit.xml").find(".//*[@name='error_rate of feed']/failure").text
    for text in (cli("report", result.path, status=1).stdout, (result.path / "report.md").read_text(), failure):
        assert f"{statuses['429']} got HTTP 429 Too Many Requests" in text
        assert f"{statuses['500']} got HTTP 500 Internal Server Error" in text


def test_each_call_meets_the_faults_by_itself_and_has_its_own_deadline(run, mock):
    calls = HOME["calls"] | {"similar": HOME["calls"]["similar"] | {"deadline": "200ms"}}
    fault = {"kind": "latency", "latency": "300ms", "share": 0.5}
    result = run(targets=[HOME | {"url": mock(Shop()).url, "calls": calls}], faults=[fault], **QUICK)
    hit = result.records.pivot(index="seq", columns="call", values="effects") != 0
    slow = result.records.pivot(index="seq", columns="call", values="latency_ms") >= 300
    assert slow[hit].all().all() and within_chance((hit["feed"] != hit["more"]).sum(), len(hit) / 2, 0.5)
    found = result.summary["targets"]["shop"]
    assert (
        found["calls"]["similar"]["injected"]["408"]
        == hit["similar"].sum()
        == found["pages"]["home"]["injected"]["408"]
    )
    assert found["calls"]["feed"]["errors"]["408"] == found["calls"]["more"]["errors"]["408"] == 0
    assert found["pages"]["home"]["latency_ms"]["max"] >= 600


def test_a_ranker_must_stay_among_the_items_of_the_call_before_it(run, mock):
    def answer(request):
        if request.path.startswith("/retrieve"):
            return reply({"items": [str(number) for number in range(1, 31)]})
        body = json.loads(request.body)
        return reply({"items": [*body["from"][:5], "25" if body["user"] % 2 else body["from"][5]]})

    calls = {
        "retrieve": {"path": "/retrieve", "items": "items", "limit": 30},
        "rank": {
            "path": "/rank",
            "json": {"user": "{user}", "from": "{candidates:10}"},
            "candidates": "retrieve",
            "items": "items",
        },
    }
    target = {"url": mock(answer).url, "protocol": "http", "calls": calls, "pages": {"both": {"calls": list(calls)}}}
    result = run(targets=[target], **QUICK)
    records = result.records
    assert (records["not_a_candidate"] == ((records["call"] == "rank") & (records["user"].astype(int) % 2 == 1))).all()
    assert not records["over_limit"].any()
    gates = result.summary["targets"]["target"]["gates"]
    assert [(gate["name"], gate["part"]) for gate in gates if gate["verdict"] == "fail"] == [
        ("flags.not_a_candidate", "rank")
    ]


def test_cookies_stay_in_their_session_and_calm_requests_carry_those_of_the_run(run, mock):
    def answer(request):
        session, cookie = request.path[1:], request.headers.get("cookie")
        set_cookie = f"Set-Cookie: sid=of-{session}; Path=/; HttpOnly\r\nSet-Cookie: gone=1; Max-Age=0\r\n"
        return reply(
            {"items": items_for(cookie or f"new-{session}")},
            200 if cookie in (None, f"sid=of-{session}") else 400,
            set_cookie,
        )

    target = {
        "url": mock(answer).url,
        "protocol": "http",
        "cookies": True,
        "recommend": {"path": "/{session}", **ITEMS},
    }
    result = run(2, targets=[target], deadline="2s", load={"rate": 400, "duration": "3s"})
    records = result.records.sort_values("due_s")
    first = records["items"].str[0]
    session, known = first.str.extract("([0-9a-f]{13})")[0], first.str.contains("sid=")
    assert set(records["reason"]) == {"ok"} and set(records["worker"]) == {0, 1}
    assert not known[~session.duplicated()].any() and known[session.duplicated()].mean() > 0.8
    assert result.summary["targets"]["target"]["lists"]["degraded"] == 0


def test_a_provider_that_stops_giving_tokens_is_not_the_targets_fault(run, mock):
    shop = Shop(lifetime=1)
    provider = mock(lambda request: reply({}, 503) if shop.served else shop(request))
    result = run(targets=[HOME | {"url": mock(shop).url, "login": oauth(provider)}], **QUICK)
    assert shop.refused and result.verdict == "inconclusive"
    assert "expired before a new one could be had (the login failed: it got HTTP 503)" in result.summary["problems"][0]
    assert not any(token in all_text(result.path) for token in shop.expiries)  # the 401s echo it


def test_check_shows_every_call_with_its_verdict_and_suggests_items(tmp_path, mock):
    server = mock(Shop(lifetime=30))
    calls = HOME["calls"] | {"similar": {"path": "/similar/{item}", "items": "items[].sku"}}
    target = HOME | {"url": server.url, "login": oauth(server), "calls": calls}
    shown = cli("check", scenario_file(tmp_path, targets=[target]), status=1).stdout
    verdicts = [line.split()[:5] for line in shown.splitlines()[-3:]]
    assert sorted((words[3], words[0]) for words in verdicts) == [
        ("feed", "pass"),
        ("more", "pass"),
        ("similar", "FAIL"),
    ]
    assert (
        "wrong_shape (our class 442)" in shown
        and 'Try: items = "items[].id"' in shown
        and "cursor=after%206%20of" in shown
    )
    assert not any(token in shown for token in server.reply.expiries)
    wrong = target | {"login": oauth(server, client_secret="not-the-secret")}
    refusal = cli("check", scenario_file(tmp_path, targets=[wrong]), status=2).stderr
    assert "the login failed: it got HTTP 401 (invalid_client)" in refusal


@pytest.mark.parametrize("how", ["command", "call"])
def test_a_token_from_a_command_or_a_described_call_goes_where_the_headers_say(tmp_path, mock, how):
    def answer(request):
        if request.path == "/session":
            return (
                reply({}, headers="X-Session: token-of-ann\r\n")
                if json.loads(request.body) == {"name": "ann"}
                else None
            )
        return reply({"items": items_for(1)}, 200 if request.headers["x-auth"] == "key token-of-ann" else 401)

    logins = {
        "command": {"command": [sys.executable, "-c", "print('token-of' + '-ann')"]},
        "call": {"path": "/session", "json": {"name": "ann"}, "token": "header:X-Session"},
    }
    target = {"url": mock(answer).url, "protocol": "http", "headers": {"X-Auth": "key {token}"}, "login": logins[how]}
    shown = cli("check", scenario_file(tmp_path, targets=[target | {"recommend": {"path": "/", **ITEMS}}])).stdout
    assert "X-Auth: " in shown and "token-of-ann" not in shown and "Authorization" not in shown
    assert "did not say when it expires" in shown


def test_an_error_inside_a_200_fails_requests_and_notifications(run, mock):
    def answer(request):
        odd = int(request.path[1:]) % 2
        return reply(
            {"items": items_for(1), "errors": [{"message": "no"}] if odd else None}, headers=f"X-Cache: {odd}\r\n"
        )

    call = {"path": "/{user}", "expect": "errors == null"}
    target = {"url": mock(answer).url, "protocol": "http", "impression": call}
    target["recommend"] = call | ITEMS | {"labels": {"cache": "header:x-cache"}}
    result = run(targets=[target], mix={"recommendation_request": 1, "impression": 1}, **QUICK)
    records, found = result.records, result.summary["targets"]["target"]
    assert (records["reason"] == records["user"].astype(int).mod(2).map({0: "ok", 1: "unexpected"})).all()
    assert {value: each["error_rate"] for value, each in found["labels"]["cache"].items()} == {"0": 0, "1": 1}
    failed = {gate["name"] for gate in found["gates"] if gate["verdict"] == "fail"}
    assert failed == {"error_rate", "delivery.impression", "delivery.warm_up.impression"}


def test_a_log_with_gaps_is_scored_and_exported_call_by_call(run, mock, tmp_path):
    rows = (f"{1_700_000_000 + 7 * n},{n % 9 or ''},sku-{n % 9}-{n % 5}" for n in range(180))
    (tmp_path / "log.csv").write_text("\n".join(["time,user,item", *rows]))
    server = mock(Shop())
    targets = [HOME | {"url": server.url, "name": name, "cookies": True} for name in ("a", "b")]
    load = {"shape": "replay", "log": "log.csv", "speed": 700}
    result = run(2, targets=targets, assignment="split", **QUICK | {"load": load})
    records, found = result.records, result.summary["targets"]["a"]
    assert (result.verdict, len(records)) == ("pass", 3 * 180)
    assert ((records["reason"] == "no_value") == (records["anonymous"] & (records["call"] != "similar"))).all()
    assert not any(request.path.startswith("/feed/0") for request in server.seen)
    hits = {name: call["offline"]["all"]["hits"] for name, call in found["calls"].items()}
    assert hits["feed"] > 20 and hits["more"] == hits["similar"] == 0 and found["offline"] is None
    assert (
        "name one, as in --target a/feed"
        in cli("export", result.path, "--predictions", "p", "--target", "a", status=2).stderr
    )
    cli("export", result.path, "--predictions", "p", "--target", "a/feed")
    assert len((tmp_path / "p").read_text().splitlines()) == found["calls"]["feed"]["requests"]
    cli("export", result.path, "--csv", "all.csv")
    assert "b/more against a/more" in cli("compare", result.path, "--out", "compared").stdout


def test_a_click_has_the_content_of_its_request(run, mock):
    def answer(request):
        return reply({"items": [{"id": item} for item in json.loads(request.body).get("from", ())]})

    body = {"session": "{session}", "id": "{request_id}", "item": "{item}"}
    target = {"url": (server := mock(answer)).url, "protocol": "http", "click": {"path": "/click", "json": body}}
    target["recommend"] = {"path": "/", "json": body | {"from": "{candidates:6}"}, **ITEMS}
    records = run(targets=[target], clicks={"base": 0.5}, **QUICK).records
    sent = {body["id"]: body for body in (json.loads(request.body) for request in server.seen)}
    requests, clicks = (records[records["planned"] == planned].set_index("seq") for planned in (True, False))
    assert len(clicks) > 5 and records["request_id"].is_unique
    for seq, request_id in clicks["request_id"].items():
        click, request = sent[request_id], sent[requests["request_id"][seq]]
        assert click["session"] == request["session"] and click["item"] in request["from"]
