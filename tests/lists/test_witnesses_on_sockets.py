"""Witnesses on real sockets: with several workers, pages, cookies, gRPC and a slow target."""

import itertools
import json
import random
import time
from collections import Counter
from pathlib import Path

import pytest

from support.commands import cli, failed_gates, scenario_file
from support.learner import IMPRESSION, RECOMMEND, Learner, listing, target_at, write_views
from support.servers import http

POPULAR = [f"sku-{900 + place}" for place in range(6)]


def loaded():
    """Whether the load is on, as the manifest tells."""
    manifest = json.loads(Path("run-0/manifest.json").read_text())
    return manifest["workers"] and not manifest["busy"]


def falling_back(reply, pause_s=0):
    """On every third request under load."""
    turns = itertools.count()

    def answer(request):
        if request.body:
            return reply(request)
        time.sleep(pause_s)
        return listing(POPULAR) if loaded() and next(turns) % 3 == 0 else reply(request)

    return answer


def load():
    return {"log": write_views(users=2500), "rate": 200, "duration": "4s"}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.slow
def test_the_servers_own_count_of_views_and_requests_is_the_reports(run, mock, workers):
    server = mock(learner := Learner())
    result = run(workers, load=load() | {"duration": "2s"}, deadline="2s", targets=[target_at(server)])
    found = result.summary["targets"]["t"]
    assert (result.verdict, found["not_judged"]) == ("pass", {})
    assert learner.counts["/recs"] == found["requests"] + found["outside"]["recommendation_request"]
    assert learner.counts["/views"] == found["notifications"]["impression"]["sent"] + found["outside"]["impression"]
    assert "Outside the load, t was sent" in (result.path / "report.md").read_text()


@pytest.mark.slow
def test_each_call_of_a_page_is_judged_by_itself(run, mock):
    learner = Learner()
    bad = falling_back(learner)
    server = mock(lambda request: bad(request) if "rail" in request.path else learner(request))
    calls = {"feed": RECOMMEND, "rail": RECOMMEND | {"path": "/rail?user={user}", "after": ["feed"]}}
    target = {"name": "t", "url": server.url, "protocol": "http", "calls": calls, "impression": IMPRESSION}
    result = run(load=load(), deadline="2s", targets=[target | {"pages": {"home": {"calls": ["feed", "rail"]}}}])
    assert failed_gates(result) == ["degraded of rail"] and result.document.headline.startswith("t/rail ")


@pytest.mark.slow
def test_a_witness_keeps_its_session_on_any_worker(run, mock):
    """The target knows a visitor only by the cookie that its first view sets."""
    last, numbers, strangers = {}, itertools.count(), Counter()

    def reply(request):
        session = request.headers.get("cookie")
        if request.body:
            session = session or f"id={next(numbers)}"
            last[session] = int(json.loads(request.body)["item"].removeprefix("sku-"))
            return http(b"", headers=f"Set-Cookie: {session}; Path=/\r\n")
        strangers[session not in last] += 1
        return listing([f"sku-{last.get(session, 0) + step}" for step in range(1, 7)])

    target = target_at(mock(falling_back(reply)), cookies=True, recommend={"path": "/recs", "items": "items"})
    found = run(2, load=load(), deadline="2s", targets=[target]).summary["targets"]["t"]
    assert list(found["witnesses"]["kinds"]) == ["popular_fallback"] and found["verdict"] == "fail"
    assert strangers[True] < 0.1 * strangers.total()


@pytest.mark.slow
@pytest.mark.parametrize("share", [0, 0.25])
def test_a_grpc_target_that_explores_is_judged(run, share):
    from support.grpc_server import Answer, GrpcShop, personal  # here, since the other tests need no gRPC

    dice = random.Random(1)

    def answer(ask, context):
        items = [item.item_id for item in personal(ask, context).items]
        if loaded() and dice.random() < share:
            items = list(range(1, 7))
        items[-1] = dice.randrange(100, 10_000)
        return Answer(items=[{"item_id": item} for item in items])

    recommend = {"method": "shop.Recs/Recommend", "json": {"user": "{user}"}, "items": "items[].item_id"}
    with GrpcShop(answer) as shop:
        target = {"name": "t", "url": shop.url, "recommend": recommend}
        result = run(load={"rate": 200, "duration": "5s"}, deadline="2s", targets=[target])
    found = result.summary["targets"]["t"]
    assert found["verdict"] == ("fail" if share else "pass")
    assert found["lists"]["degraded"] == pytest.approx(share, abs=0.08)
    assert list(found["witnesses"]["kinds"]) == (["popular_fallback"] if share else [])


@pytest.mark.slow
def test_a_target_that_takes_250_ms_gets_its_check_within_the_budget(run, mock):
    server = mock(falling_back(Learner(), pause_s=0.25))
    result = run(load=load() | {"duration": "8s"}, deadline="2s", calm_rate=None, targets=[target_at(server)])
    assert (result.verdict, failed_gates(result)) == ("fail", ["degraded"])
    assert result.summary["targets"]["t"]["witnesses"]["asked_again"] > 300
    assert server.seen[-1].at - server.seen[0].at < 8 + 30 + 5


@pytest.mark.slow
def test_a_retry_storm_that_outlasts_the_load_fails(run, mock):
    learner, turns, began = Learner(), itertools.count(), []

    def reply(request):
        began.extend([True] if loaded() else [])
        return http(status=503) if began and not loaded() and next(turns) % 4 else learner(request)

    result = run(load=load() | {"duration": "3s"}, deadline="2s", targets=[target_at(mock(reply))])
    assert failed_gates(result) == ["outlasting"] and result.document.headline.startswith("t did not get well ")
    assert "as in a retry storm" in " ".join(result.findings)


@pytest.mark.slow
def test_capacity_ends_where_a_learner_begins_to_fall_back(tmp_path, mock):
    """Its model may be asked 150 times a second."""
    learner, bucket = Learner(), [10.0, 0.0]

    def reply(request):
        if not request.body:
            bucket[:] = min(bucket[0] + (request.at - bucket[1]) * 150, 10) - 1, request.at
            if bucket[0] < 0:
                bucket[0] += 1
                return listing(POPULAR)
        return learner(request)

    file = scenario_file(
        tmp_path, load=load() | {"rate": 110}, deadline="2s", calm_rate=100, targets=[target_at(mock(reply))]
    )
    cli("capacity", file, "--out", "out")
    found = json.loads((tmp_path / "out" / "capacity.json").read_text())["targets"]["t"]
    assert found["broke_first"] == ["degraded"] and found["rate"] == pytest.approx(160, rel=0.2)
