import json

import pytest

from recstress.paper import published
from recstress.paper.rerun import online
from recstress.plan.plan import Plan
from recstress.plan.source import Inputs
from support.commands import cli


@pytest.mark.slow
def test_the_whole_command(tmp_path):
    cli("paper", "--out", "out")
    found = json.loads((tmp_path / "out" / "paper.json").read_text())
    recomputed, rerun, page = found["recomputed"], found["rerun"], (tmp_path / "out" / "report.html").read_text()
    assert recomputed["p_values"] == pytest.approx([0.000122, 0.000868, 0.6017, 0.5808, 0.000454, 0.3834], rel=0.005)
    assert [each["hits"] for each in recomputed["offline"].values()] == [3571, 2300, 3527]
    assert max(recomputed["offline_p_values"].values()) < 0.00001
    assert recomputed["twin_split"] == {"chi_square": pytest.approx(3208, abs=1), "uneven": True}
    periods = rerun["experiments"]["Recency2"]["periods"]
    assert [period["against_baseline"]["Recency"]["tested_days"] for period in periods.values()] == [73, 57]
    assert periods["2015"]["systems"]["RecencyRandom"]["daily"]["ctr"][:12] == [None] * 12
    assert all(each["offline"]["all"]["hits"] for each in rerun["runs"]["offline"].values())
    assert all(f"<h3>{kind} {number}" in page for kind in ("Table", "Figure") for number in range(1, 7))


@pytest.mark.parametrize("period", published.DAYS)
def test_full_has_the_papers_volume(period):
    planned = Plan(online(period, full=True), Inputs()).timeline.expected[-1] * 0.96
    assert planned == pytest.approx(sum(requests for requests, _ in published.ONLINE[period].values()), rel=0.1)
