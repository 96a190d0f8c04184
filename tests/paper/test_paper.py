import json
from collections import Counter

import pytest

from recstress.paper import published
from recstress.paper.rerun import online
from recstress.plan.plan import Plan
from recstress.plan.traffic.source import Inputs
from recstress.taxonomy import REQUEST
from recstress_targets.algorithms import RecencyRandom, View
from support.commands import cli
from support.readable import check_page


@pytest.mark.slow
def test_the_whole_command(tmp_path):
    cli("paper", "--out", "out")
    found = json.loads((tmp_path / "out" / "paper.json").read_text())
    recomputed, rerun, html = found["recomputed"], found["rerun"], (tmp_path / "out" / "report.html").read_text()
    assert recomputed["p_values"] == pytest.approx([0.000122, 0.000868, 0.6017, 0.5808, 0.000454, 0.3834], rel=0.005)
    assert [each["hits"] for each in recomputed["offline"].values()] == [3571, 2300, 3527]
    assert max(recomputed["offline_p_values"].values()) < 0.00001
    assert recomputed["twin_split"] == {"chi_square": pytest.approx(3208, abs=1), "uneven": True}
    periods = rerun["experiments"]["Recency2"]["periods"]
    assert [period["against_baseline"]["Recency"]["tested_days"] for period in periods.values()] == [73, 57]
    assert periods["2015"]["systems"]["RecencyRandom"]["daily"]["ctr"][:12] == [None] * 12
    assert all(each["offline"]["all"]["hits"] for each in rerun["runs"]["offline"].values())
    assert all(f"<h3>{kind} {number}" in html for kind in ("Table", "Figure") for number in range(1, 7))
    check_page(tmp_path / "out" / "report.html", "paper")


@pytest.mark.parametrize("period", published.DAYS)
def test_full_has_the_papers_volume(period):
    planned = Plan(online(period, full=True), Inputs()).timeline.expected[-1] * 0.96
    assert planned == pytest.approx(sum(requests for requests, _ in published.ONLINE[period].values()), rel=0.1)


def failures_of_recency_random(flows):
    """The share of each publisher's requests, in a week like that of Table 5."""
    scenario = online("2016", full=False)
    publishers = [each.model_dump() | flows.get(each.id, {}) for each in scenario.world.publishers]
    publishers[-1]["share"] = 1  # the largest never fails
    week = {"shape": "diurnal", "days": 7, "rate": 1200, "duration": "10s"}
    plan = Plan(
        scenario.changed(world={"publishers": publishers}, load=week, faults=[], targets=[{"algorithm": "recency"}]),
        Inputs(),
    )
    algorithm, asked, failed = RecencyRandom(original_defect=True), Counter(), Counter()
    for rows in plan.chunks([0]):
        for kind, publisher, item in rows[["kind", "publisher", "item"]].tolist():
            algorithm.view(view := View(publisher, item, 0))
            if kind == REQUEST:
                asked[publisher] += 1
                failed[publisher] += algorithm.recommend(view, 6) is None
    return {publisher: failed[publisher] / asked[publisher] for publisher in asked}


def test_recency_random_fails_only_with_the_flows_that_were_chosen_for_it():
    fitted = failures_of_recency_random({})
    assert fitted[1677] > 0.9
    sampled = failures_of_recency_random({1677: {"articles_per_day": 60}, 13554: {"articles_per_day": None}})
    assert sampled[1677] < 0.01
    assert sampled[13554] < fitted[13554]
