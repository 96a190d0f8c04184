"""Healthy targets whose users share a few tastes. Which taste is the commonest in a group of witnesses is chance."""

import random

import pytest
from benchmarks.moving import defects, healthy
from benchmarks.moving.kinds import settings
from benchmarks.moving.shop import ITEMS, LIMIT
from benchmarks.moving.virtual import virtual_run

from recstress.report.renderers.markdown import markdown
from support.commands import failed_gates


class FewTastes(healthy.Learns):
    """It ranks most of the items by one of a few tastes. Which items it has is drawn for each user or each request."""

    def __init__(self, seed, tastes, for_each_request):
        super().__init__(seed)
        self.rankings = [self.noise.permutation(ITEMS).tolist() for _ in range(tastes)]
        self.for_each_request = for_each_request

    def compute(self, now, user, trouble):
        own_dice = random.Random(user)
        ranking = own_dice.choice(self.rankings)
        dice = self.dice if self.for_each_request else own_dice
        return healthy.Reply([item for item in ranking[:100] if dice.random() < 0.7][:LIMIT])


class OneList(healthy.Learns):
    def __init__(self, items):
        super().__init__(1)
        self.items = items

    def compute(self, now, user, trouble):
        return healthy.Reply(self.items)


def run_of(server, log, tmp_path, seed, rate=60, **target):
    scenario = settings(log, "http://127.0.0.1:1", seed)
    scenario["load"] |= {"rate": rate, "duration": "2s"}
    scenario["targets"][0] |= target
    del scenario["targets"][0]["impression"]
    return virtual_run(scenario, server, tmp_path / "run")[0]


@pytest.mark.parametrize(
    ("tastes", "for_each_request", "seed"),
    [(2, False, 0), (2, True, 3), (3, True, 5), (4, True, 5), (8, False, 1)],
)
def test_a_short_log_with_a_few_busy_users_raises_no_alarm(log, tmp_path, tastes, for_each_request, seed):
    server = defects.Sound(FewTastes(seed, tastes, for_each_request), seed)
    assert run_of(server, log, tmp_path, seed).verdict == "pass"


@pytest.mark.parametrize("tastes", [3, 6])
def test_a_fallback_is_still_seen_among_few_tastes(log, tmp_path, tastes):
    server = defects.PopularFallback(FewTastes(1, tastes, for_each_request=False), 1)
    assert "degraded" in failed_gates(run_of(server, log, tmp_path, 1, rate=200))


def test_one_still_list_is_judged_whatever_the_order_of_its_items(log, tmp_path):
    for items in ([1, 2, 3], [3, 2, 1], [2, 3, 1]):
        server = defects.Sound(OneList(items), 1)
        found = run_of(server, log, tmp_path / str(items), 1, personal=False).summary["targets"]["t"]
        assert found["lists"]["degraded"] == 0 and found["witnesses"]["rules_out"]["fallback"] < 0.15


def test_a_pass_says_truly_why_it_could_not_check_for_some_harm(log, tmp_path):
    run = run_of(defects.Sound(OneList([1, 2, 3]), 1), log, tmp_path / "one", 1)
    found = run.summary["targets"]["t"]
    assert found["not_judged"]["leaked"].startswith("its users get much the same list; if a reply names its user")
    assert found["witnesses"]["why_blind"] == "its users get much the same list"

    run = run_of(defects.Sound(healthy.Learns(1), 1), log, tmp_path / "short", 1, rate=40)
    assert "a cached fallback, because there were too few witnesses" in markdown(run.document)
