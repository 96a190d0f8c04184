"""What a described target is sent from a log with no requests, and what it is told that it will not be sent."""

import re
from pathlib import Path

import numpy as np
import pytest

from recstress.plan.rows import blank
from recstress.plan.traffic.views_as_requests import with_views
from recstress.scenario.read import read_scenario
from recstress.taxonomy import IMPRESSION, REQUEST
from support.commands import cli, scenario_file
from support.learner import Learner, listing, target_at, write_views
from support.servers import http


@pytest.mark.parametrize("workers", [1, 2])
def test_a_view_tells_the_target_and_then_asks_for_a_list(run, mock, workers):
    server = mock(learner := Learner())
    load = {"log": write_views(), "rate": 150, "duration": "2s"}
    result = run(workers, load=load, deadline="2s", calm=False, targets=[target_at(server)])
    found = result.summary["targets"]["t"]
    assert result.verdict == "pass"
    assert learner.counts["/views"] == found["notifications"]["impression"]["sent"] == found["requests"] > 200
    assert learner.counts["/recs"] == found["requests"] + 1  # the last check
    first_words = dict(reversed(learner.heard))
    assert list(first_words.values()).count("view") > 0.8 * len(first_words)


def test_each_users_views_and_requests_alternate_however_close_they_are():
    dice, rows = np.random.default_rng(0), blank(3000)
    rows["seq"], rows["user"] = np.arange(3000), dice.integers(5, size=3000)
    rows["due"] = np.cumsum(dice.exponential(0.002, 3000))
    sent = np.concatenate(list(with_views(np.array_split(rows, 400))))
    assert (np.diff(sent["due"]) >= 0).all()
    for user in range(5):
        assert sent["kind"][sent["user"] == user].tolist() == [IMPRESSION, REQUEST] * (rows["user"] == user).sum()


def test_a_server_that_refuses_every_view_fails(run, mock):
    server = mock(lambda request: http(status=500) if request.body else listing([request.path]))
    load = {"log": write_views(), "rate": 100, "duration": "1s"}
    result = run(load=load, deadline="2s", calm=False, targets=[target_at(server)])
    failed = [gate["name"] for gate in result.summary["targets"]["t"]["gates"] if gate["verdict"] == "fail"]
    assert failed == ["delivery.impression"]


def test_check_and_the_run_name_the_calls_that_get_no_message(tmp_path, mock):
    calls = {"click": {"path": "/clicks"}, "item_update": {"path": "/items"}}
    load = {"log": write_views(), "duration": "200ms"}
    server = mock(lambda request: listing(["sku-1"]))
    file = scenario_file(tmp_path, load=load, deadline="2s", calm=False, targets=[target_at(server, **calls)])
    checked, ran = cli("check", file).stdout, cli("run", file, "--out", "run", status=None)
    assert re.findall(r"^pass +t: (\w+)", checked, re.MULTILINE)[:2] == ["impression", "recommendation_request"]
    for text in (checked, ran.stderr, (tmp_path / "run" / "summary.json").read_text()):
        assert re.findall(r"The call (\w+) of t gets no message", text) == ["item_update", "click"]


def test_a_mix_without_views_is_named(tmp_path, mock):
    file = scenario_file(tmp_path, mix={"recommendation_request": 1}, targets=[target_at(mock())])
    assert "impression has no weight under [mix]" in cli("check", file, status=None).stdout


def test_init_keeps_the_views_and_its_advice_stops_the_id_0(tmp_path):
    rows = [f"{1_767_225_600 + n},u{n % 7},{f'sku-{n % 9}' if n % 4 else ''},{'ab'[n % 2]}\n" for n in range(200)]
    Path("views.csv").write_text("time,user,item,site\n" + "".join(rows))
    cli("init", "shop.toml", "--from", "views.csv")
    file = tmp_path / "shop.toml"
    file.write_text(re.sub(r"(?m)^(anonymous|no_item) = .*", r"\1 = 0", file.read_text()))
    scenario = read_scenario(file)
    assert scenario.mix.impression == scenario.mix.recommendation_request == 200
    assert not any(publisher.no_item for publisher in scenario.world.publishers)
