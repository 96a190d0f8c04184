"""The less usual requests and replies, each held against what its server saw."""

import json

import pytest

from support.commands import cli, scenario_file
from support.servers import http
from support.shop import items_for, reply

PATIENT = {"deadline": "3s", "calm": False}


def test_a_ranker_of_ndjson_and_scores_behind_a_tls_name(run, mock, authority):
    best, unknown, clicks, names = {}, [], [], set()

    def answer(request):
        if request.path == "/ready":
            return http()
        if request.path == "/click":
            clicks.append(json.loads(request.body))
            return reply({}, 409)
        first, *candidates = map(json.loads, request.body.splitlines())
        if first["user"] % 4 == 0:
            unknown.append(first["id"])
            return reply({"error": "no such user"}, 404)
        items = [each["id"] for each in candidates]
        best[first["id"]] = sorted(items, reverse=True)[:6]
        return reply({"scores": [[item] for item in items]}, headers=f"X-Served: s-{first['id']}\r\n")

    tls = authority.server("recs.example")
    tls.sni_callback = lambda _, name, __: names.add(name)
    server = mock(answer, tls)
    target = {
        **{"name": "t", "url": server.url, "protocol": "http", "ready": "/ready"},
        **{"ca": str(authority.file), "tls_name": "recs.example"},
        "recommend": {
            "path": "/rank",
            "headers": {"Content-Type": "application/x-ndjson"},
            "raw": ['{"user": {user}, "id": "{request_id}"}\n', {"each": "{candidates:20}", "as": '{"id": {each}}\n'}],
            "scores": "scores",
            "accept_status": [404],
            "keep": {"id": "header:X-Served"},
        },
        "click": {"path": "/click", "json": {"item": "{item}", "from": "{reply.id}"}, "accept_status": 409},
    }
    result = run(targets=[target], load={"rate": 200, "duration": "1s"}, clicks={"base": 0.3}, **PATIENT)
    records, found = result.records, result.summary["targets"]["t"]
    requests = records[records["kind"] == "recommendation_request"].set_index("request_id")
    listed = requests[requests["usable"]]
    assert (result.verdict, found["error_rate"], found["flags"]) == ("pass", 0, {})
    assert all(list(map(int, items)) == best[key] for key, items in listed["items"].items())
    assert set(requests.index[requests["reason"] == "accepted_status"]) == set(unknown)
    assert (found["requests"], found["skipped"]) == (len(listed), {"accepted_status": len(unknown)})
    assert found["measures"]["accepted"]["value"] == pytest.approx(len(unknown) / len(requests))
    assert 3 < len(clicks) == found["notifications"]["click"]["delivered"]
    assert sorted(click["from"] for click in clicks) == sorted("s-" + listed.index[listed["clicked"]])
    assert all(click["item"] in best[click["from"].removeprefix("s-")] for click in clicks)
    assert names == {"recs.example"}
    assert {request.headers["host"] for request in server.seen} == {f"recs.example:{server.port}"}


def test_repeated_items_are_flagged_and_accepted_statuses_cannot_pass_for_lists(run, mock):
    def answer(request):
        _, name, user = request.path.split("/")
        if name == "never" or (name == "seldom" and int(user) % 4):
            return http(b"", 204)
        start = 6 - int(user) % 2 if name == "more" else 0
        return reply({"items": items_for(user, start)})

    def call(name, **more):
        return {"path": f"/{name}/{{user}}", "items": "items[].id", "accept_status": 204} | more

    shared = {"url": mock(answer).url, "protocol": "http"}
    calls = {"find": call("find"), "feed": call("feed", candidates="find"), "more": call("more", after=["feed"])}
    targets = [
        shared | {"name": "paged", "calls": calls, "pages": {"home": {"calls": list(calls)}}},
        *(shared | {"name": name, "recommend": call(name)} for name in ("never", "seldom")),
    ]
    result = run(targets=targets, assignment="split", load={"rate": 300, "duration": "1s"}, **PATIENT)
    records, found = result.records, result.summary["targets"]
    repeats = (records["call"] == "more") & (records["user"].astype(int) % 2 == 1)
    assert records["repeated"].tolist() == repeats.tolist()
    assert found["paged"]["calls"]["more"]["flags"]["repeated"] == repeats.sum() > 10
    assert [found[name]["verdict"] for name in ("paged", "never", "seldom")] == ["pass", "inconclusive", "fail"]
    assert "no list to judge" in found["never"]["problems"][0]
    assert [gate["name"] for gate in found["seldom"]["gates"] if gate["verdict"] == "fail"] == ["accepted"]
    assert found["seldom"]["dead"] is None


@pytest.mark.slow
def test_a_logged_click_carries_the_id_of_its_users_latest_list(tmp_path, mock):
    rows = [f"2026-01-01T00:00:00.{10 * n:03},u{n},A,request" for n in range(20)]
    rows += [f"2026-01-01T00:00:01.{500 + 10 * n},u{n + 3},B,click" for n in range(20)]
    (tmp_path / "log.csv").write_text("\n".join(["time,user,item,event", *rows]))
    server = mock(lambda request: reply({"items": ["A", "B"], "id": f"for-{request.path[1:]}"}))
    target = {
        **{"name": "t", "url": server.url, "protocol": "http", "personal": False},
        "recommend": {"path": "/{user}", "items": "items", "keep": {"id": "id"}},
        "click": {"path": "/click", "json": ["{user}", "{reply.id}"]},
    }
    scenario = scenario_file(tmp_path, targets=[target], load={"shape": "replay", "log": "log.csv"}, **PATIENT)
    shown = cli("run", scenario, "--workers", 2, status=None).stdout
    clicks = sorted(json.loads(request.body) for request in server.seen if request.path == "/click")
    assert clicks == sorted([f"u{n}", f"for-u{n}"] for n in range(3, 20))
    assert "3 messages for t were not sent" in shown
