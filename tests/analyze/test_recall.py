"""Lists against their ideals."""

import json

import pandas as pd
import pytest

import recstress
from recstress.analyze.loading import user_subset
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES
from recstress.records.parts import parts_of
from recstress.scenario.model import Scenario
from support.commands import cli
from support.own_files import csv_of, described, with_files
from support.synthetic import LATE

BEST = list("abcd")


def run_of(path, ideals, change, count=100, **settings):
    """The user n has the nth ideal. Each request asks for four items."""
    path.mkdir(exist_ok=True)
    users = csv_of(path / "users.csv", pd.DataFrame({"user": range(1, len(ideals) + 1), "best": ideals}))

    def row(index, due):
        return {"user": str(1 + index % len(ideals)), "limit": 4, "items": BEST} | change(index)

    settings = {"targets": described(ideal="{user.best}", personal=False)} | settings
    return with_files(path / "run", count, row, users, **settings)


def test_the_recall_of_each_kind_of_list(tmp_path):
    cases = [
        ('["a", "b", "c", "d"]', "d c b a", 1),
        ('["a", "b", "c", "d", "e", "f"]', "a b e f", 0.5),
        ('["a", "b", "c", "d"]', "a", 0.25),
        ('["a", "b"]', "x y b a", 1),
        ('["a", "b", "c", "d"]', "a a a a", 0.25),
        ('["a", "a", "b"]', "a x y z", 0.5),
        ('["a", "b", "c", "d"]', "w x y a b c d", 0.25),
        ('[17, "18", 19.0, "020"]', "17 18 19 20", 0.75),
        ("['a', 'b']", "a b c d", 1),
        ("[]", "a", -1),
        (None, "a", -1),
    ]
    ideals, lists, expected = zip(*cases, strict=True)
    folder = run_of(tmp_path, ideals, lambda index: {"items": lists[index].split()}, len(cases))
    assert Records.of(folder, "t").requests["recall"].fillna(-1).tolist() == list(expected)


def test_a_failed_request_counts_as_nothing_and_one_with_no_ideal_is_left_out(tmp_path):
    outcomes = [{}, LATE, {"reason": "http_status", "status": 500, "items": []}, {"items": ["a", "b"]}, {}]
    ideals = [*[json.dumps(BEST)] * 4, None]
    folder = run_of(tmp_path, ideals, lambda index: outcomes[index % 5], gates={"recall": 0.4, "error_rate": "100%"})
    run = recstress.load_run(folder.path)
    assert run.summary["targets"]["t"]["measures"]["recall"]["value"] == 0.375
    assert run.verdict == "fail"
    assert any("recall was 37.5%" in line and "the 80% of requests" in line for line in run.findings)


@pytest.mark.parametrize("settings", [{}, {"targets": described(personal=False)}], ids=["too few", "no ideal"])
def test_the_gate_does_not_pass_by_absence(tmp_path, settings):
    folder = run_of(tmp_path, [json.dumps(BEST), *[None] * 19], lambda _: {}, gates={"recall": 0.5}, **settings)
    assert recstress.load_run(folder.path).verdict == "inconclusive"


@pytest.mark.parametrize(("weight", "expected"), [(1, {"feed": 0.9, "side": None}), (0, {"side": 0.9})])
def test_the_gate_is_for_the_calls_with_an_ideal_unless_none_is_made(tmp_path, weight, expected):
    (target,) = described()
    side = target.pop("recommend")
    target["calls"] = {"feed": side | {"ideal": "{user.best}", "weight": weight}, "side": side}
    folder = run_of(tmp_path, ["[1]"], lambda _: {}, 1, targets=[target], gates={"recall": 0.9})
    assert {name: part.scenario.gates.recall for name, part in parts_of(folder, "t").items()} == expected


@pytest.mark.slow
def test_a_release_whose_recall_falls_fails_compare_and_the_reverse_passes(tmp_path):
    lists = [[f"{user}{letter}" for letter in BEST] for user in range(9)]
    ideals = list(map(json.dumps, lists))

    def one_miss_in_four_lists(index):
        best = lists[index % 9]
        return {"items": best if index % 4 else [*best[:3], f"other{index}"]}

    good = run_of(tmp_path / "good", ideals, lambda index: {"items": lists[index % 9]}, 300)
    worse = run_of(tmp_path / "worse", ideals, one_miss_in_four_lists, 300)
    assert "recall" in cli("compare", good.path, worse.path, status=1).stdout
    cli("compare", worse.path, good.path)


def test_by_phase_and_in_a_long_run(tmp_path, monkeypatch):
    monkeypatch.setattr(user_subset, "MOST_MESSAGES", 500)
    peak = {"phase": "peak", "items": list("abxy")}
    records = Records.of(
        run_of(tmp_path, [json.dumps(BEST)] * 500, lambda index: peak if index >= 500 else {}, 1000), "t"
    )
    assert records.step > 1
    assert [MEASURES["recall"].read(records.in_phase(phase)).value for phase in ("steady", "peak")] == [1, 0.5]


@pytest.mark.parametrize("cell", ["a", "[1 2 3]", "[0.25, 0.5]", '[{"id": 1}]', "[null]"])
def test_a_cell_that_is_no_list_of_ids_is_refused_with_its_line(tmp_path, cell):
    with pytest.raises(recstress.Refusal, match=r"users.csv, line 3: the ideal \{user.best\}"):
        run_of(tmp_path, ["[1]", cell], lambda _: {}, 1)


@pytest.mark.parametrize("ideal", ["best", "{user}", "{user.best} {user.more}"])
def test_an_ideal_names_one_column(ideal):
    with pytest.raises(ValueError, match="name a column"):
        Scenario.model_validate({"targets": described(ideal=ideal)})
