"""The witnesses' verdict on servers that know their own truth. They run on a virtual clock."""

import re

import pytest
from benchmarks.moving import defects, healthy
from benchmarks.moving.kinds import server_of, settings
from benchmarks.moving.virtual import virtual_run

from recstress.plan.witnesses.visits import Group
from recstress.scenario.units import seconds

URL = "http://127.0.0.1:1"
SLOW_STORE = {
    "services": [{"name": "store", "address": "127.0.0.1:1"}],
    "faults": [{"name": "slow", "kind": "latency", "latency": "200ms", "link": "store", "from": "4s", "until": "5s"}],
}


@pytest.fixture
def judged(log, tmp_path):
    def judge(server, told=True, **changes):
        scenario = settings(log, URL, seed=1) | changes
        if not told:
            del scenario["targets"][0]["impression"]
        run, truth, added_s = virtual_run(scenario, server, tmp_path / "run")
        assert added_s <= seconds(changes.get("calm_budget", "30s"))
        return run, run.summary["targets"]["t"], truth

    return judge


def failed(target):
    return [gate["name"] for gate in target["gates"] if gate["verdict"] == "fail"]


@pytest.mark.parametrize(
    "kind", ["learns", "ttl-cache", "explores", "trending", "stock", "jitter", "cold", "last-item"]
)
def test_a_healthy_target_passes_and_says_what_that_rules_out(judged, kind):
    run, found, _ = judged(server_of(kind, "none", 1))
    assert (run.verdict, found["measures"]["degraded"]["interval"][0]) == ("pass", 0)
    assert "The test would have noticed a fallback" in run.document.headline


@pytest.mark.parametrize(
    ("kind", "defect", "gates", "words"),
    [
        ("thompson", "popular", ["degraded"], "got a popular fallback"),
        ("explores", "shuffled", ["degraded"], "got a popular fallback"),
        ("lru-cache", "category", ["degraded"], "got a fallback by group"),
        ("learns", "mix-up", ["degraded", "leaked"], "got other users' lists"),
        ("two-versions", "cut", ["degraded"], "got cut lists"),
        ("learns", "no-ranker", ["degraded"], "in another order"),
        ("learns", "lag", ["degraded"], "lag behind the views"),
        ("jitter", "lost-shard", ["degraded"], "as when a shard is lost"),
        ("learns", "no-filter", ["degraded"], "offer the item just viewed"),
        ("learns", "half-padded", ["degraded"], "padded with popular items"),
        ("learns", "poisoned", ["degraded", "outlasting"], "as from a poisoned cache"),
        ("learns", "stuck", ["degraded", "outlasting"], "as from a breaker that stays open"),
    ],
)
def test_a_defect_fails_with_its_name_and_its_share(judged, kind, defect, gates, words):
    run, found, truth = judged(server_of(kind, defect, 1))
    assert failed(found) == gates
    assert words in " ".join(run.findings) and re.search(r"the user \S+ got sku-", " ".join(run.findings))
    assert found["lists"]["degraded"] == pytest.approx(truth, abs=0.07)
    assert found["measures"]["degraded"]["at_least"] or defects.DEFECTS[defect].whole or defect == "cut"


def test_the_example_of_a_mix_up_names_whose_list_it_was(judged):
    run, found, _ = judged(server_of("learns", "mix-up", 1))
    example = found["witnesses"]["example"]
    owner = example["same_list"]
    assert owner["user"] != example["user"] and owner["items"] == example["under_load"] != example["in_calm"]
    assert abs(owner["due_s"] - example["due_s"]) < 0.5
    assert f"That list also went to the user {owner['user']} at" in " ".join(run.findings)


def test_a_run_that_could_not_have_seen_a_mix_up_says_so(judged):
    run, found, _ = judged(server_of("frequency-cap", "none", 1))
    assert (run.verdict, list(found["not_judged"])) == ("pass", ["leaked"])
    assert re.search("could not check for [^.]*a mix-up", run.document.headline)


@pytest.mark.parametrize("told", [True, False])
def test_a_few_other_users_lists_fail_as_a_leak(judged, monkeypatch, told):
    monkeypatch.setattr(defects, "SHARE", 0.025)
    assert failed(judged(server_of("learns", "mix-up", 1), told)[1]) == ["leaked"]


@pytest.mark.parametrize("defect", ["popular", "mix-up"])
def test_a_target_that_is_told_nothing_keeps_its_traffic_and_gets_a_sharp_share(judged, defect):
    run, found, truth = judged(server_of("learns", defect, 1), told=False)
    assert not run.records["witness"].any()
    assert found["lists"]["degraded"] == pytest.approx(truth, abs=0.005 if defect == "popular" else 0.05)


class FallsBackForAWhile(defects.PopularFallback):
    """From the 4th second of the load on."""

    def __init__(self, seconds):
        super().__init__(healthy.Learns(1), 1)
        self.seconds, self.began = seconds, None

    def answer(self, now, user, unlucky):
        if self.recommender.busy and not self.began:
            self.began = now - 0.4  # it takes so long to notice the load
        return super().answer(now, user, self.began and 4 <= now - self.began < 4 + self.seconds)


def test_a_fault_gets_its_share_and_its_cost(judged):
    run, found, _ = judged(FallsBackForAWhile(1), **SLOW_STORE)
    under, otherwise = found["faults"]["slow"], found["unfaulted"]
    assert (run.verdict, under["lists"]["degraded"] > 0.85) == ("pass", True)
    fall = 1 - under["offline"]["all"]["per_mille"] / otherwise["offline"]["all"]["per_mille"]
    assert under["offline"]["lost"]["degraded"] == pytest.approx(fall, abs=0.1)
    over_time = found["intervals"]["lists"]
    shares = dict(zip(over_time["at_s"], over_time["values"]["degraded"], strict=True))
    assert min(share for at, share in shares.items() if 4.3 < at < 4.7) > 0.9
    assert max(share for at, share in shares.items() if 1 < at < 3.6 or at > 5.4) < 0.05


def test_more_overload_never_turns_a_fail_into_a_pass(judged, monkeypatch):
    monkeypatch.setattr(defects, "SHARE", 1)
    assert "degraded" in failed(judged(server_of("learns", "popular", 1))[1])


def test_a_gate_that_the_user_set_does_not_pass_by_absence(judged):
    run, _, _ = judged(server_of("learns", "none", 1), cold_start=True, gates={"degraded": "50%"})
    assert run.verdict == "inconclusive" and "cold_start" in run.document.headline


def test_collapsed_limits_the_share_with_the_commonest_items(judged):
    _, found, truth = judged(server_of("explores", "popular", 1), gates={"degraded": "100%", "collapsed": "10%"})
    assert failed(found) == ["collapsed"]
    assert found["measures"]["collapsed"]["value"] == pytest.approx(truth, abs=0.05)


def test_a_small_budget_takes_fewer_witnesses_and_still_sees_a_large_harm(judged):
    run, found, _ = judged(server_of("learns", "popular", 1), calm_budget="12s")
    assert failed(found) == ["degraded"] and found["witnesses"]["loaded"] < 200
    assert {answer.group for answer in run._folder.calm_answers} >= {Group.CALM, Group.LOADED, Group.AFTER}
