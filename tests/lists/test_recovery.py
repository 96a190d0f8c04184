"""The time that the lists take to recover from a fault, held against servers that know it. The clock is virtual."""

import json
import math

import pytest
from benchmarks.moving.defects import Sound
from benchmarks.moving.kinds import DEFECTS, HEALTHY, settings
from benchmarks.moving.virtual import virtual_run

from recstress.api import Run
from support.synthetic import synthetic

STORE = [{"name": "store", "address": "127.0.0.1:1"}]
OUTAGE = {"name": "outage", "kind": "down", "link": "store", "from": "3s", "until": "5s"}
LABELLED = {"path": "/", "items": "@", "labels": {"source": "source"}}
TARGETS = [{"name": "t", "url": "http://127.0.0.1:1", "protocol": "http", "recommend": LABELLED}]


class Breaker(Sound):
    """It does a defect's harm to a share of the lists in these spans of the load, each as (from, until, share)."""

    def __init__(self, kind, defect, spans, seed=1):
        super().__init__(HEALTHY[kind](seed), seed)
        self._defect, self._spans = DEFECTS[defect](self.recommender, seed), spans

    def answer(self, now, user, unlucky):
        share = sum(share for start, end, share in self._spans if start <= now - self.load_began < end)
        return self._defect.harmed(now, user) if self.dice.random() < share else self.own(now, user)


@pytest.fixture
def judged(log, tmp_path):
    def judge(server, fault=OUTAGE, **changes):
        scenario = settings(log, "http://127.0.0.1:1", seed=1) | {"services": STORE, "faults": [fault]} | changes
        return virtual_run(scenario, server, tmp_path / "run")[0]

    return judge


def recovery_of(run):
    return run.summary["targets"]["t"]["recoveries"][-1]


def failed(run):
    return {gate["name"] for gate in run.summary["targets"]["t"]["gates"] if gate["verdict"] == "fail"}


def test_a_fallback_that_ends_soon_is_timed_priced_and_passed(judged):
    run = judged(Breaker("explores", "popular", [(3, 6.5, 1)]))
    found = recovery_of(run)
    assert (run.verdict, found["seconds"]) == ("pass", pytest.approx(1.5, abs=0.05))
    assert found["hits_lost"] == pytest.approx(0.15, abs=0.04)  # the popular list earns next to nothing here
    assert "its lists stayed degraded for 1.5 s after the fault outage ended at 5 s. That cost" in str(run.findings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "defect", "spans"),
    [
        ("learns", "no-ranker", [(3, 7, 1)]),
        ("lru-cache", "category", [(3, 7, 1)]),
        ("thompson", "shuffled", [(3, 5.5, 1), (5.5, 7, 0.3)]),  # one instance of three is slower to close
    ],
)
def test_any_kind_of_fallback_is_timed(judged, kind, defect, spans):
    run = judged(Breaker(kind, defect, spans))
    assert (run.verdict, recovery_of(run)["seconds"]) == ("pass", pytest.approx(2, abs=0.25))


@pytest.mark.slow
@pytest.mark.parametrize(("defect", "share"), [("popular", 1), ("popular", 0.4), ("no-ranker", 1)])
def test_a_fallback_that_does_not_end_fails_with_that_said(judged, defect, share):
    run = judged(Breaker("explores", defect, [(3, math.inf, share)]))
    assert "recovery" in failed(run) and recovery_of(run)["seconds"] is None
    assert "its lists did not recover after the fault outage ended at 5 s" in str(run.findings)


@pytest.mark.slow
def test_a_stuck_fallback_is_not_priced_against_itself(judged):
    """The witnesses' later answers are that fallback too. In this shop it earns about a tenth of a good list's hits."""
    run = judged(Breaker("learns", "shuffled", [(3, math.inf, 1)]))
    assert recovery_of(run)["hits_lost"] == pytest.approx(0.9 * 0.5, abs=0.1)


@pytest.mark.slow
def test_a_recovery_that_outlasts_the_load_is_neither_passed_nor_failed(judged):
    run = judged(Breaker("learns", "popular", [(3, 11, 1)]))
    assert run.verdict == "inconclusive" and "leave more time after the fault" in run.document.headline


@pytest.mark.slow
@pytest.mark.parametrize("spans", [[(3, 5.5, 1), (7.5, 9, 1)], [(0, 10, 0.25), (3, 5, 0.75)]])
def test_a_fault_does_not_excuse_other_trouble(judged, spans):
    run = judged(Breaker("learns", "popular", spans))
    assert failed(run) == {"degraded"} and recovery_of(run)["seconds"] < 0.6


def labelled(tmp_path, until, fault=OUTAGE, flag="short", **gates):
    def change(index, due):
        falls_back = 3 <= due < until
        return {"labels": json.dumps({"source": "fallback" if falls_back else "model"}), flag: falls_back}

    gates = {"labels": {"source=fallback": 0.05}, "flags": {"short": 0.01}} | gates
    scenario = {"targets": TARGETS, "services": STORE, "faults": [fault], "gates": gates, "calm": False}
    return Run(synthetic(tmp_path / "run", 1000, change, **scenario))


@pytest.mark.parametrize(
    ("until", "gates", "fails"),
    [
        (7, {}, set()),
        (7, {"recovery": "1s"}, {"recovery", "labels.source=fallback", "flags.short"}),
        (10, {}, {"recovery", "labels.source=fallback", "flags.short"}),
    ],
)
def test_labels_and_flags_are_excused_only_by_a_timely_recovery(tmp_path, until, gates, fails):
    run = labelled(tmp_path, until, **gates)
    assert failed(run) == fails
    assert recovery_of(run)["seconds"] == (pytest.approx(2, abs=0.02) if until < 10 else None)


@pytest.mark.parametrize("flag", ["duplicate", "unrecommendable"])
def test_no_fault_excuses_a_fallback_that_is_broken(tmp_path, flag):
    assert failed(labelled(tmp_path, 7, flag=flag, flags={flag: 0.01})) == {f"flags.{flag}"}


def test_a_fault_on_the_wire_excuses_the_recovery_from_it(tmp_path):
    run = labelled(tmp_path, 5, fault={"kind": "down", "from": "2s", "until": "3s"})
    assert (run.verdict, recovery_of(run)["seconds"]) == ("pass", pytest.approx(2, abs=0.02))


def test_a_label_is_still_judged_under_a_fault_that_lasts_throughout(tmp_path):
    assert "labels.source=fallback" in failed(labelled(tmp_path, 10, fault={"kind": "down", "link": "store"}))
