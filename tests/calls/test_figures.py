"""The figures of calls, pages, labels and a warm-up period, from records made to order."""

import json

import pytest

from recstress.analyze.comparing.compare import compare
from recstress.analyze.measures.measure import Margins
from recstress.analyze.run.summary import summarise
from support.synthetic import LATE, synthetic

CALL = {"path": "/", "items": "@"}
TARGET = {"name": "t", "url": "http://127.0.0.1:1", "protocol": "http"}


def paged(path, change=lambda view, call: {}, names=("a", "b"), page=None):
    """100 views of a page, whose second call follows the first. Each call gives all users one list of its own."""

    def record(index, _):
        view, second = divmod(index, 2)
        call = {"call": names[second], "page": "p", "items": [str(second)], "user": str(view), "deadline_ms": 100.0}
        times = {"seq": view, "due_s": view / 10 + second * 0.03, "latency_ms": (30.0, 50.0)[second]}
        return call | times | change(view, names[second])

    calls, pages = dict.fromkeys(names, CALL), {"p": {"calls": list(names), **(page or {})}}
    return synthetic(path, 200, record, targets=[TARGET | {"calls": calls, "pages": pages}], calm=False)


def failed(target):
    return [gate.title for gate in target.gates if gate.verdict == "fail"]


def test_a_page_has_its_own_latency_and_deadline_and_lists_of_two_calls_are_never_mixed(tmp_path):
    def slower(view, call):
        return {"latency_ms": 90.0} if call == "b" and view % 10 == 0 else {}

    found = summarise(paged(tmp_path / "run", slower, page={"deadline": "110ms", "gates": {"p50": "70ms"}})).targets[
        "t"
    ]
    page = found.pages["p"]
    assert (page.requests, page.errors["408"], found.failed) == (100, 10, 0)
    assert (page.latency_ms.p50, page.latency_ms.max) == pytest.approx((80, 120))
    assert failed(found) == ["error_rate of p", "p50 of p"]
    assert [(call.lists["commonest"], call.lists["personalisation"]) for call in found.calls.values()] == [(1, 0)] * 2
    assert found.lists["commonest"] is page.lists["commonest"] is None


def test_a_page_is_not_blamed_for_the_generators_delay_in_one_call(tmp_path):
    def late(lag_ms):
        return lambda view, call: LATE | {"lag_ms": lag_ms} if call == "b" and view < 10 else {}

    assert summarise(paged(tmp_path / "ours", late(250))).targets["t"].pages["p"].verdict == "inconclusive"
    assert summarise(paged(tmp_path / "its", late(100))).targets["t"].pages["p"].verdict == "fail"


@pytest.mark.slow
def test_compare_holds_each_call_against_that_of_its_name(tmp_path):
    baseline = paged(tmp_path / "old")
    slower = paged(tmp_path / "new", lambda view, call: {"latency_ms": 80.0} if call == "b" else {})
    worse = {
        each.target
        for each in compare([baseline, slower], None, Margins()).comparisons
        for gate in each.gates
        if gate.verdict == "fail"
    }
    assert worse >= {"new/t/b", "new/t/p"} and "new/t/a" not in worse
    renamed = compare([baseline, paged(tmp_path / "other", names=("a", "c"))], None, Margins())
    assert (renamed.verdict, renamed.problems) == ("inconclusive", ["old/t/b has no counterpart in other/t."])


@pytest.mark.parametrize(("label", "verdict", "value"), [("source", "fail", 0.125), ("unread", "inconclusive", None)])
def test_a_label_splits_the_figures_and_its_gate_is_not_helped_by_failing(tmp_path, label, verdict, value):
    def record(index, _):
        if index % 10 < 2:
            return {"reason": "http_status", "status": 503}
        source = "Fallback" if index % 10 == 2 else "model"
        return {"labels": json.dumps({"source": source}), "items": ["1" if source != "model" else str(index)]}

    target = TARGET | {"recommend": CALL | {"labels": {"source": "a", "unread": "b"}}}
    gates = {"error_rate": "50%", "labels": {f"{label}=fallback": 0.11}}
    found = summarise(synthetic(tmp_path / "run", 200, record, targets=[target], gates=gates, calm=False)).targets["t"]
    assert (found.verdict, found.gates[1].value) == (verdict, value)
    split = found.phases["steady"].labels["source"]
    assert {value: each.requests for value, each in split.items()} == {"model": 140, "(none)": 40, "Fallback": 20}
    assert split["Fallback"].lists["commonest"] == 1 > split["model"].lists["commonest"]
    assert (found.statuses, split["(none)"].statuses) == ({"200": 160, "503": 40}, {"503": 40})


def test_no_gate_and_no_comparison_judges_the_warm_up_period(tmp_path):
    def cold(index, due):
        return LATE | {"phase": "warm-up", "duplicate": True} if due < 4 else {}

    settings = {"warm_up": "4s", "gates": {"p99": "10ms"}}
    runs = [synthetic(tmp_path / "warm", 500, **settings), synthetic(tmp_path / "cold", 500, cold, **settings)]
    result = compare(runs, None, Margins())
    found = result.targets["cold/t"]
    assert (result.verdict, found.verdict, found.recorded, found.requests) == ("pass", "pass", 500, 300)
    assert found.warm_up.failed == found.phases["warm-up"].failed == sum(found.intervals.late) == 200
    assert summarise(synthetic(tmp_path / "judged", 500, cold)).verdict == "fail"
