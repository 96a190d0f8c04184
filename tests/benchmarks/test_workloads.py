"""The benchmark of generators: its scenarios, what nginx answers to them, and its search for the top rate."""

import json
import shutil
import tomllib
from dataclasses import replace
from urllib.request import urlopen

import pytest
from benchmarks.cases import scenario_file
from benchmarks.generators import top_rate
from benchmarks.generators_page import STEP, Result, page
from benchmarks.peers import Pace
from benchmarks.shop_files import Shops
from benchmarks.trial import Trial
from benchmarks.workloads import workloads

from recstress.cli.main import main
from recstress.scenario.read import read_scenario


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workloads")


@pytest.fixture(scope="module")
def known(folder):
    if not shutil.which("nginx"):
        pytest.skip("it needs nginx")
    small = Shops(*(replace(shop, user_count=40, item_count=2000, view_count=60) for shop in Shops()))
    with workloads(folder, small) as found:
        yield found


def _fetched(request):
    with urlopen(request.url, request.body.encode() or None) as reply:
        return [item["id"] for item in json.load(reply)["data"]], reply.headers["X-Request-Id"]


def test_every_scenario_is_valid_and_its_rate_counts_http_requests(known, folder):
    rates = {name: read_scenario(work.scenario(folder, 600, 1)).load.rate for name, work in known.items()}
    assert rates == dict.fromkeys(known, 600) | {"page": 200, "mirror": 300}


@pytest.mark.parametrize(
    "names", ["default https get uuids page ranker", "json http2 hundred large grpc orp"], ids=["text", "numeric"]
)
def test_recstress_reads_the_replies(known, folder, names, capsys):
    """As the targets of one scenario, since each check starts a worker."""
    first, *_ = names = names.split()
    settings = tomllib.loads(known[first].scenario(folder, 600, 1).read_text())
    settings["targets"] = [known[name].target | {"name": name} for name in names]
    assert main(["check", str(scenario_file(folder, deadline="10s", **settings))]) == 0
    said = capsys.readouterr().out
    assert all(f"pass  {name}: recommendation_request" in said for name in names)


def test_a_user_keeps_its_list_while_lists_and_heads_differ(known):
    requests = known["default"].requests()
    replies = list(map(_fetched, requests))
    by_user = {(request.url, tuple(ids)) for request, (ids, _) in zip(requests, replies, strict=True)}
    assert len(by_user) == len({url for url, _ in by_user}) < len(requests)
    assert len({ids for _, ids in by_user}) > len(by_user) / 2
    assert len({request_id for _, request_id in replies}) == len(requests)


def test_the_ranker_answers_with_its_candidates(known):
    request, *_ = known["ranker"].requests()
    ids, _ = _fetched(request)
    assert ids == json.loads(request.body)["from"][:20]


def _trial(rate, limit, predicted):
    return Trial(rate, "pass" if rate <= limit else "inconclusive", [], 0, 0, 0, 1e6 / predicted, 0, 0, 0)


@pytest.mark.parametrize("predicted", [4000, 19_000, 20_500, 50_000])
def test_the_top_rate_passed_and_is_within_a_step_whatever_was_predicted(predicted):
    best = top_rate(lambda rate: _trial(rate, 20_000, predicted), predicted)
    assert 20_000 / STEP < best.rate <= 20_000


def test_the_search_gives_up_if_nothing_passes():
    with pytest.raises(SystemExit, match="no rate passes"):
        top_rate(lambda rate: _trial(rate, 0, 5000), 5000)


def test_the_page_says_which_tool_is_faster_and_where_nginx_was_full(known):
    peers = {"k6": [Pace(5000, 0.1)], "Vegeta": [Pace(40_000, 0.95)]}
    text = " ".join(page([Result(known["get"], [_trial(20_000, 20_000, 20_000)], peers)], "").split())
    assert "| 20,000 | | 5,000 (4.0 ×) | 40,000 (0.5 ×) |" in text
    assert "**Vegeta is faster than recstress** on 1 of its 1 workloads: a plain GET (2.00 times)." in text
    assert "It may have held Vegeta back" in text
    assert "k6 is faster" not in text
