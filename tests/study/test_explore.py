"""`explore` on a virtual clock, against targets whose time-outs and breakers are known."""

import math
import re
import tomllib

import pytest
from benchmarks.moving.kinds import settings

from recstress.analyze.exploring.readings import observe
from recstress.report.documents.exploration import exploration_document
from recstress.report.renderers.html import html
from recstress.scenario.model import Scenario
from recstress.study.explore import Explorer
from recstress.study.injections import Layout
from recstress.study.search import Search
from support.commands import cli, scenario_file
from support.synthetic import LATE, synthetic
from support.virtual_trials import STORE, URL, Caller, VirtualRunner


@pytest.fixture
def explore(log, tmp_path):
    def go(server, services=(STORE,), reset=(), gates=None, **options):
        given = settings(log, URL, seed=1) | {"services": list(services), "gates": gates or {}}
        given["load"]["rate"] = 120
        given["targets"][0]["reset"] = list(reset)
        found = Explorer(Scenario.model_validate(given), VirtualRunner(tmp_path, server, **options)).run()
        return found, re.sub("</?(strong|code)>", "", html(exploration_document(found)).partition("<script>")[0])

    return go


def outcomes(service):
    return {fault: service.worst_under(fault).outcome for fault in dict.fromkeys(cell.fault for cell in service.cells)}


ALL = ["latency", "reset", "blackhole", "down"]


@pytest.mark.slow
def test_a_guarded_call_behind_a_cache_is_mapped_and_a_hiccup_is_tried_again(explore):
    idle = {"name": "<idle>", "address": "127.0.0.1:3", "listen": "127.0.0.1:4"}
    found, page = explore(Caller(share=0.5, hiccup=3.5), services=[STORE, idle])
    store, unused = found.services
    assert (found.verdict, found.trials, outcomes(store)) == ("pass", 4, dict.fromkeys(ALL, "degrades"))
    assert (store.degrades_from_ms, store.fails_from_ms, store.timeout_ms) == (41, None, 50)
    down = store.worst_under("down")
    assert down.degraded == pytest.approx(0.5, abs=0.1) and down.hits_lost == pytest.approx(0.48, abs=0.15)
    assert down.recovery_s <= 0.35
    repeated = {"kind": "down", "link": "store", "from": "2s", "until": "4s"}
    assert tomllib.loads(down.repeat) == {"faults": [repeated]}
    assert outcomes(unused) == dict.fromkeys(ALL, "holds") and "calls &lt;idle&gt; through its link" in page
    assert re.search(r"What it cost.*t loses up to \d\d% of its hits for as long as it falls back", page, re.DOTALL)


@pytest.mark.slow
def test_a_call_with_no_time_out_and_no_fallback_fails(explore):
    found, page = explore(Caller(timeout_ms=math.inf, defect=None))
    (store,) = found.services
    assert (found.verdict, store.fails_from_ms, outcomes(store)) == ("fail", 100, dict.fromkeys(ALL, "fails"))
    assert store.timeout_ms is None and "No time-out guards the call to store" in page


@pytest.mark.slow
def test_a_time_out_beyond_the_deadline_fails_though_a_breaker_soon_opens(explore):
    found, page = explore(Caller(timeout_ms=150))
    (store,) = found.services
    assert (store.timeout_ms, outcomes(store)["blackhole"], outcomes(store)["down"]) == (150, "fails", "degrades")
    assert "Wait less for store" in page


@pytest.mark.slow
def test_a_slow_breaker_gets_room_and_a_personal_fallback_is_seen(explore):
    found, _ = explore(Caller(timeout_ms=18, open_s=6, defect="no-ranker"))
    (store,) = found.services
    assert (found.verdict, outcomes(store)) == ("pass", dict.fromkeys(ALL, "degrades"))
    assert store.degrades_from_ms == 6 and store.worst_under("down").recovery_s == pytest.approx(4.7, abs=0.5)
    assert store.timeout_ms == 18


@pytest.mark.slow
@pytest.mark.parametrize(
    ("defect", "reset", "why"), [("popular", [], "give it a reset"), ("no-ranker", ["true"], "still stuck after its")]
)
def test_a_stuck_target_that_is_not_restarted_ends_it_with_that_said(explore, defect, reset, why):
    found, page = explore(Caller(open_s=math.inf, defect=defect), reset=reset, reset_restarts=False)
    (store,) = found.services
    assert (found.verdict, outcomes(store), store.not_tried) == ("fail", {"latency": "stuck"}, ALL[1:])
    assert store.timeout_ms == pytest.approx(50, rel=0.25)
    assert why in page and "store was not tried with resets, silence and an outage" in page


@pytest.mark.slow
def test_an_interruption_keeps_what_was_found(explore):
    found, _ = explore(Caller(), interrupt_at=2)
    (store,) = found.services
    assert (found.verdict, found.problems) == ("inconclusive", ["It was interrupted."])
    assert (store.degrades_from_ms, store.not_tried) == (41, ALL[1:])


def test_of_several_calls_the_worst_counts_and_a_stalled_machine_is_not_blamed_on_it(tmp_path):
    calls = {name: {"path": f"/{name}", "items": "@"} for name in ("top", "similar")}
    target = {"name": "t", "url": URL, "protocol": "http", "calls": calls, "pages": {"home": {"calls": list(calls)}}}
    windows = {"down": ("2s", "3s"), "reset": ("6s", "7s")}
    faults = [{"kind": kind, "link": "store", "from": start, "until": end} for kind, (start, end) in windows.items()]

    def change(index, due):
        row = {"seq": index // 2, "page": "home", "call": list(calls)[index % 2]}
        if 2 <= due < 3.5 and index % 2:
            return row | LATE
        return row | LATE | {"send_lag_ms": 50} if 6.2 <= due < 6.4 else row

    folder = synthetic(tmp_path / "run", 2000, change, targets=[target], services=[STORE], faults=faults, calm=False)
    down, reset = observe(folder).readings
    assert (down.fails, down.requests.share, down.tail.seconds) == (True, 1, pytest.approx(0.5, abs=0.02))
    assert (reset.fails, reset.in_doubt) == (False, True)


def test_a_fault_is_as_long_as_the_requests_of_a_target_that_takes_nothing_else_need():
    target = {"url": URL, "protocol": "http", "recommend": {"path": "/", "items": "@"}}
    assert Layout.of(Scenario.model_validate({"load": {"rate": 100}, "targets": [target]})).requests_per_s == 100


def test_a_ladder_goes_on_below_the_least_dose_that_missed():
    search = Search(lowest=2, highest=64, precision=2)
    assert search.ladder(3) == [16, 32, 64]
    search.missed = 16
    assert search.ladder(5) == [2, 4, 8]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "there is no service to explore"),
        ({"services": [{"name": "store", "address": "127.0.0.1:1"}]}, "give each a `listen` address"),
        ({"services": [STORE], "targets": [{"name": name, "url": URL} for name in "ab"]}, "with --target, from: a, b"),
    ],
)
def test_a_scenario_with_nothing_to_explore_is_refused(tmp_path, given, words):
    file = scenario_file(tmp_path, **{"targets": [{"name": "t", "url": URL}]} | given)
    assert words in cli("explore", file, status=2).stderr
