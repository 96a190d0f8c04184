"""A target that gives everyone one list, with load or without."""

import random

import pytest

from recstress.api import Run
from support.commands import failed_gates
from support.learner import listing, target_at, write_views
from support.synthetic import synthetic

POPULAR = [str(item) for item in range(1, 8)]
OWN = {"world": {"users": "users.csv"}}


def same(user, dice):
    return POPULAR[:6]


def shuffled_without_the_page(user, dice):
    return dice.sample(POPULAR, 6)


def with_an_exploring_slot(user, dice):
    return [*POPULAR[:5], str(dice.randrange(100, 900))]


def mostly_cold(user, dice):
    return POPULAR[:6] if user % 10 < 6 else [str(user * 10 + place) for place in range(6)]


def from_few_items(user, dice):
    return list(map(str, random.Random(user).sample(range(10), 6)))


def run_of(path, lists, call="/{user}", target=None, **settings):
    dice = random.Random(0)
    described = {
        "name": "t",
        "url": "http://127.0.0.1:1",
        "protocol": "http",
        "recommend": {"path": call, "items": "@"},
    }

    def columns(index, due):
        return {"user": str(index % 300), "item": str(index % 90), "items": lists(index % 300, dice)}

    return Run(synthetic(path / "run", 900, columns, targets=[described | (target or {})], calm=False, **settings))


@pytest.mark.parametrize("lists", [same, shuffled_without_the_page, with_an_exploring_slot])
def test_one_list_for_the_owners_users_fails(tmp_path, lists):
    run = run_of(tmp_path, lists, **OWN)
    assert failed_gates(run) == ["one_list"] and run.document.headline.startswith("t gave much the same list to ")
    assert "personal = false" in run.findings[0]


def test_a_call_that_names_only_the_item_is_judged_by_its_items(tmp_path):
    assert run_of(tmp_path, same, "/{item}", world={"catalogue": "items.csv"}).verdict == "fail"


@pytest.mark.parametrize(
    ("lists", "changes"),
    [(mostly_cold, {}), (from_few_items, {}), (same, {"target": {"personal": False}}), (same, {"call": "/trending"})],
)
def test_lists_that_differ_or_need_not_pass(tmp_path, lists, changes):
    run = run_of(tmp_path, lists, **changes, **OWN)
    assert (run.verdict, list(run.summary["targets"]["t"]["not_judged"])) == ("pass", ["degraded"])


def test_with_made_up_users_the_verdicts_line_says_what_was_tested(tmp_path):
    run = run_of(tmp_path, same)
    assert run.verdict == "pass"
    assert "tested only the path for strangers" in run.document.headline


def test_a_target_whose_store_is_out_of_reach_fails_on_a_plain_log(run, mock):
    server = mock(lambda request: listing([f"sku-{item}" for item in POPULAR[:6]]))
    load = {"log": write_views(), "rate": 200, "duration": "1s"}
    assert failed_gates(run(load=load, deadline="2s", targets=[target_at(server)]))[0] == "one_list"
