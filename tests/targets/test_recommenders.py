import json
import signal

import pytest
import requests

import recstress
from recstress.scenario.read import read_scenario
from recstress_targets.algorithms import GeoRec, Recency, RecencyRandom, View
from support.commands import ROOT, finish, start


def taught(algorithm, items, publisher=1, region=0):
    for item in items:
        algorithm.view(View(publisher, item, region))
    return algorithm


def test_recency_gives_the_latest_distinct_items_of_the_publisher():
    recency = taught(taught(Recency(), [1, 2, 3, 0, 2, 4, 5]), [9], publisher=2)
    recency.update(1, 4, "", recommendable=False)
    assert recency.recommend(View(1, 5, 0), 6) == [2, 3, 1]
    assert taught(recency, [7] * 100).recommend(View(1, 0, 0), 6) == [7]


def test_recency_random_and_its_original_defect():
    chosen = set(taught(RecencyRandom(), range(200)).recommend(View(1, 199, 0), 99))
    assert chosen == set(range(100, 199))
    assert sorted(taught(RecencyRandom(), [1, 2]).recommend(View(1, 0, 0), 6)) == [1, 2]
    assert taught(RecencyRandom(original_defect=True), [1, 2]).recommend(View(1, 0, 0), 6) is None


def test_georec_learns_which_region_reads_local_news():
    georec = GeoRec()
    for item in range(1, 21):
        georec.update(1677, item, f"https://news.example/{'berlin' if item <= 10 else 'world'}/x", True)
    for turn in range(500):
        taught(taught(georec, [1 + turn % 10], 1677, "home"), [11 + turn % 10], 1677, "away")
    assert all(item <= 10 for item in georec.recommend(View(1677, 0, "home"), 6))
    assert all(item > 10 for item in georec.recommend(View(1677, 0, "away"), 6))


def test_a_served_recommender_survives_malformed_messages():
    process = start("serve", "georec", "--port", 0)
    url = process.stdout.readline().split()[-1]

    def post(kind, body):
        return requests.post(url, {"type": kind, "body": body}, timeout=10)

    try:
        bodies = ["", "{", "[]", "[" * 100_000, '{"context": {"simple": {"27": {}, "25": 1e999}}}', '{"limit": -1e30}']
        for kind in ("recommendation_request", "event_notification", "item_update", "error_notification", "other"):
            assert {post(kind, body).status_code for body in bodies} <= {200, 400}
        assert requests.post(url, timeout=10).ok
        replies = [
            post("recommendation_request", json.dumps({"context": {"simple": {"27": "5", "25": item}}}))
            for item in (11, 12)
        ]
        assert replies[1].json() == {"recs": {"ints": {"3": [11]}}}
    finally:
        process.send_signal(signal.SIGINT)
    result = finish(process, 20)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "cluster", "other"), [("cold-start", "start", "rise"), ("load-shift", "rise", "start")]
)
@pytest.mark.slow
def test_the_papers_clusters_come_from_the_mechanisms(name, cluster, other):
    (target,) = recstress.run_scenario(name).summary["targets"].values()
    assert target["clusters"][cluster]["clustered"]
    assert not target["clusters"].get(other, {}).get("clustered")
    assert target["errors"]["408"] > 20


@pytest.mark.parametrize("name", ["cold-start", "load-shift"])
@pytest.mark.slow
def test_the_same_targets_show_no_cluster_under_steady_warm_load(run, name):
    settings = read_scenario(ROOT / "scenarios" / f"{name}.toml").settings()
    (target,) = run(targets=settings["targets"], load={"rate": 500, "duration": "8s"}).summary["targets"].values()
    assert target["requests"] > 400
    assert not any(target["clusters"].get(key, {}).get("clustered") for key in ("start", "rise"))
