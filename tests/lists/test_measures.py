"""The measures that come from the records alone, and the hits lost, on records whose figures can be counted by hand."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recstress.api import Run
from recstress.plan.witnesses.visits import Group
from recstress.records.calm import CalmAnswer, Stage, write_calm
from recstress.records.folder import RunFolder
from support.synthetic import LATE, synthetic

OWN = {"world": {"catalogue": "items.csv"}}
LOG = {"load": {"log": "log.csv"}, "manifest": {"log_start_ms": 0, "log_span_ms": 10**9}}
CATALOGUE = pa.table({"item": list(map(str, range(100))), "added_ms": range(100)})


def texts(*items):
    return list(map(str, items))


def target(path, count, change, views=None, **settings):
    folder = synthetic(path, count, change, **{"catalogue": CATALOGUE} | settings)
    if views:
        rows = [
            {"time_ms": at, "publisher": "1", "user": str(user), "item": str(item)} for at, user, item in sorted(views)
        ]
        pq.write_table(pa.Table.from_pylist(rows), path / "views.parquet")
    return Run(folder).summary["targets"]["t"]


def test_the_measures_of_lists(tmp_path):
    def change(index, due):  # all share two items; every other user has two more of their own, one of them new
        own = (90 + index % 10, 10 + index % 10) if index % 2 else (2, 3)
        return {"user": str(index), "items": texts(0, 1, *own), "phase": "early" if due < 5 else "late"}

    found = target(tmp_path / "run", 1000, change, **OWN)
    expected = {"degraded": None, "personalisation": 0.5, "commonest": 0.5, "coverage": 0.14, "new_items": 0.125}
    assert found["lists"] == found["phases"]["late"]["lists"] == expected | {"recall": None}


def test_a_list_is_not_judged_by_tastes_that_were_made_up(tmp_path):
    found = target(tmp_path / "run", 100, lambda index, due: LATE if index < 10 else {}, **OWN)
    assert (found["ctr"]["potential"], found["ctr"]["expected"], found["measures"]["ctr"]["value"]) == (None,) * 3
    assert found["ctr"]["relative"]["408"] == pytest.approx(0.1)


def test_an_item_is_already_seen_only_by_that_user_and_only_afterwards(tmp_path):
    rows = [
        {"user": "a", "item": "1", "items": texts(2)},
        {"user": "a", "item": "2", "kind": "impression"},
        {"user": "b", "item": "3", "items": texts(2)},
        {"user": "a", "item": "3", "items": texts(9, 2)},
        {"user": "a", "item": "3", "items": texts(3)},  # the current item has its own flag
        {"user": "0", "anonymous": True, "item": "4", "items": texts(5)},
        {"user": "0", "anonymous": True, "item": "5", "items": texts(4)},
    ]
    run = Run(synthetic(tmp_path / "run", len(rows), lambda index, due: rows[index] | {"time_ms": index}))
    assert run.records.query("already_seen")["seq"].tolist() == [3]
    assert run.summary["targets"]["t"]["flags"] == {"already_seen": 1}


def test_hits_lost_are_split_by_cause(tmp_path):
    """Each user views an item of their own list next. Of every ten, one is late, one empty, and two get another."""

    def own(user):
        return texts(user % 50, 60)

    def change(index, due):
        outcome = [
            LATE,
            {"reason": "empty_list", "items": []},
            {"items": texts(98, 99)},
            {"items": texts(98, 99)},
            *[{}] * 6,
        ]
        return {"user": str(index), "item": "70", "time_ms": 1000 * index, "items": own(index)} | outcome[index % 10]

    views = [(1000 * user + 5000, user, user % 50) for user in range(1000)]
    answers = [
        CalmAnswer("t", "", group, stage, first + n, items=own(n), user=str(n))
        for group, first, count in ((Group.CALM, 5000, 150), (Group.LOADED, 0, 1000))
        for stage in (Stage.FIRST, Stage.LATER)
        for n in random.Random(0).sample(range(count), count)
    ]
    folder = synthetic(tmp_path / "run", 1000, change, calm=True, catalogue=CATALOGUE, **LOG)
    write_calm(folder.path, answers)
    rows = [{"time_ms": at, "publisher": "1", "user": str(user), "item": str(item)} for at, user, item in views]
    pq.write_table(pa.Table.from_pylist(rows), folder.path / "views.parquet")
    run = Run(folder)
    score = run.summary["targets"]["t"]["offline"]
    assert (score["all"]["hits"], score["within_deadline"]["all"]["hits"]) == (700, 600)
    assert score["lost"] == pytest.approx({"408": 0.1, "442": 0.1, "455": 0, "degraded": 0.2}, abs=0.025)
    assert all(low <= score["lost"][cause] <= high for cause, (low, high) in score["lost_intervals"].items())
    assert run.summary["targets"]["t"]["phases"]["steady"]["offline"]["lost"] == score["lost"]
    assert "That cost 20%" in " ".join(run.findings)


@pytest.mark.parametrize(("offline", "hits"), [({}, 0), ({"slots": 7}, 0), ({"slots": 7, "window": "1h"}, 10)])
def test_the_slots_and_the_window_can_be_set_and_few_hits_tell_nothing(tmp_path, offline, hits):
    views = [(600_000, user, 7) for user in range(10)]
    change = lambda index, due: {"user": str(index), "item": "70", "items": texts(*range(1, 8))}  # noqa: E731
    score = target(tmp_path / "run", 10, change, views, offline=offline, **LOG)["offline"]
    assert (score["all"]["hits"], score["all"]["misses"]) == (hits, 10 * offline.get("slots", 6) - hits)
    assert set(score["lost"].values()) == {None}
    assert "too few hits" in score["lost_reason"]


def test_a_log_that_repeats_says_so_and_earns_no_hit_from_the_next_pass(tmp_path):
    folder = synthetic(
        tmp_path / "run",
        6,
        lambda index, due: {"time_ms": 500 * index, "item": str(index % 2), "items": texts(1 - index % 2)},
        load={"log": "log.csv"},
        manifest={"log_start_ms": 0, "log_span_ms": 1000},
    )
    views = {"time_ms": [0, 500], "publisher": ["1"] * 2, "user": ["1"] * 2, "item": ["0", "1"]}
    pq.write_table(pa.table(views), folder.path / "views.parquet")
    summary = Run(folder).summary
    assert summary["targets"]["t"]["offline"]["all"]["hits"] == 3
    assert "begun 3 times" in summary["notes"][-1]


@pytest.mark.parametrize(("limit", "verdict"), [("3s", "pass"), ("1s", "fail")])
def test_freshness_counts_from_when_the_target_was_told(tmp_path, limit, verdict):
    """At 1 s it is told of a new item, of a withdrawn one and of a view. It acts on them after 2, 1.5 and 2.5 s."""
    told = [
        {"kind": "item_update", "item": "new"},
        {"kind": "item_update", "item": "gone", "time_ms": 5},
        {"kind": "impression", "item": "seen"},
    ]

    def change(index, due):
        offered = {"other": True, "new": due >= 3, "gone": due < 2.5, "seen": due < 3.5}
        items = [item for item, is_offered in offered.items() if is_offered]
        return told[index - 100] if 100 <= index < 103 else {"items": items}

    catalogue = pa.table(
        {"item": ["new", "gone", "seen"], "added_ms": [2**60, 0, 0], "withdrawn_ms": [None, [5], None]}
    )
    gates = {"freshness": dict.fromkeys(("new", "withdrawn", "seen"), limit)}
    found = target(
        tmp_path / "run", 1000, lambda index, due: change(index, float(due)), catalogue=catalogue, gates=gates
    )
    for measures in (found["measures"], found["phases"]["steady"]["measures"]):
        delays = [measures[f"freshness.{kind}"]["value"] for kind in ("new", "withdrawn", "seen")]
        assert delays == pytest.approx([2, 1.5, 2.5], abs=0.05)
    assert [gate["verdict"] for gate in found["gates"] if "freshness" in gate["name"]] == [verdict] * 3


@pytest.mark.parametrize(
    ("update", "also", "share"),
    [({}, [], 0.5), ({"reason": "reset", "code": 455}, [], 0), ({"reason": "reset", "code": 455}, ["old"], 0.5)],
)
def test_a_withdrawal_that_never_arrived_is_not_held_against_the_target(tmp_path, update, also, share):
    def change(index, _):
        if index == 500:
            return {"kind": "item_update", "item": "gone", "time_ms": 5} | update
        return {"items": ["gone", *also], "time_ms": 9 if index > 500 else 0, "unrecommendable": index > 500}

    catalogue = pa.table({"item": ["gone", "old"], "added_ms": [0, 0], "withdrawn_ms": [[5], [2]]})
    found = target(tmp_path / "run", 1000, change, catalogue=catalogue)
    (gate,) = (gate for gate in found["gates"] if "unrecommendable" in gate["name"])
    assert gate["value"] == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize(
    ("wait_ms", "remedy"), [(3_600_000, "raise `window` under [offline]"), (60_000, "the model was trained")]
)
def test_a_pass_with_no_hits_says_that_its_cost_is_not_known_and_why(tmp_path, wait_ms, remedy):
    change = lambda index, due: {"user": str(index), "item": "70", "items": texts(index % 60, 61)}  # noqa: E731
    target(tmp_path / "run", 200, change, [(wait_ms, user, 80) for user in range(200)], **LOG)
    run = Run(RunFolder.open(tmp_path / "run"))
    (cost,) = run.document.sections[0].blocks[1].items
    assert run.verdict == "pass" and cost.startswith("That is not known") and remedy in cost
