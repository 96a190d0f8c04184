"""`explore` on a virtual clock, against targets whose time-outs and breakers are known."""

import math
import tomllib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from benchmarks.moving.defects import Sound
from benchmarks.moving.kinds import DEFECTS, HEALTHY, settings
from benchmarks.moving.shop import write_log
from benchmarks.moving.virtual import virtual_run

from recstress.analyze.exploring.readings import observe
from recstress.records.folder import RunFolder
from recstress.report.documents.exploration import exploration_document
from recstress.report.renderers.html import html
from recstress.scenario.model import Scenario
from recstress.study.explore import Explorer
from recstress.study.search import Search
from recstress.study.trials import Runner, Trial
from recstress.supervise.options import Options
from recstress.taxonomy import CODE_OF
from support.commands import cli, scenario_file
from support.synthetic import LATE, synthetic

URL = "http://127.0.0.1:1"
STORE = {"name": "store", "address": "127.0.0.1:1", "listen": "127.0.0.1:2"}
OTHER_MS, OWN_MS = 5, 12  # of a request, outside the call to the store and in it


class Caller(Sound):
    """It calls the service `store` for a `share` of the requests, behind a breaker that five failures open."""

    def __init__(self, timeout_ms=50, open_s=0.3, defect="popular", share=1, hiccup=None):
        super().__init__(HEALTHY["explores"](1), 1)
        self._defect = DEFECTS[defect](self.recommender, 1) if defect else None
        self._timeout_ms, self._open_s, self._share, self.hiccup = timeout_ms, open_s, share, hiccup
        self.restart()

    def restart(self):
        self._failures, self._open_until = 0, 0

    def begin(self, scenario):
        self._faults, self._length = [each for each in scenario.faults if each.link == "store"], scenario.load.length
        self.load_began, self.outcomes = math.inf, []
        if self._open_until < math.inf:  # the clock of each trial starts anew
            self.restart()

    def _call(self, second):
        """How long it takes, and whether it succeeds."""
        fault = next((each for each in self._faults if each.is_on(second, self._length)), None)
        if fault and fault.kind in ("reset", "down"):
            return 0, False
        if fault and fault.kind == "blackhole":
            return min(self._timeout_ms, 1000 * (fault.until - second)), False
        needs_ms = OWN_MS + (1000 * fault.latency if fault else 0)
        return min(needs_ms, self._timeout_ms), needs_ms < self._timeout_ms

    def answer(self, now, user, unlucky):
        second = now - self.load_began
        waited_ms, served = 0, True
        if self.dice.random() < self._share:
            served = False
            if now >= self._open_until:
                waited_ms, served = self._call(second)
                self._failures = 0 if served else self._failures + 1
                if self._failures >= 5:
                    self._open_until = now + self._open_s
        if self.hiccup and 0 <= second - self.hiccup < 0.1:
            waited_ms += 200
        if second >= 0:
            reason = "late" if OTHER_MS + waited_ms > 100 else "ok"
            self.outcomes.append((OTHER_MS + waited_ms, reason if served or self._defect else "http_status"))
        return self.own(now, user) if served or not self._defect else self._defect.harmed(now, user)


class VirtualRunner(Runner):
    def __init__(self, folder, server, reset_restarts=True, interrupt_at=None):
        self.said = []
        super().__init__(Options(), folder, self.said.append)
        self._server, self._reset_restarts, self._interrupt_at = server, reset_restarts, interrupt_at

    def run(self, variant, place):
        if int(place.partition("-")[0]) == self._interrupt_at:
            raise KeyboardInterrupt
        server, out = self._server, self._folder / place
        if variant.targets[0].reset and self._reset_restarts:
            server.restart()
        server.begin(variant)
        virtual_run(variant.settings(), server, out)
        server.hiccup = None
        (file,) = (out / "records").iterdir()
        table = pq.read_table(file)
        rows, outcomes = table.to_pylist(), iter(server.outcomes)
        for row in rows:
            if row["usable"]:
                latency_ms, reason = next(outcomes)
                row.update(latency_ms=latency_ms, reason=reason, code=CODE_OF[reason], usable=reason != "http_status")
        pq.write_table(pa.Table.from_pylist(rows, table.schema), file)
        return Trial.of(RunFolder.open(out))


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "views.csv"
    write_log(path, seed=0, users=2500)
    return path


@pytest.fixture
def explore(log, tmp_path):
    def go(server, services=(STORE,), reset=(), gates=None, **options):
        given = settings(log, URL, seed=1) | {"services": list(services), "gates": gates or {}}
        given["load"]["rate"] = 120
        given["targets"][0]["reset"] = list(reset)
        found = Explorer(Scenario.model_validate(given), VirtualRunner(tmp_path, server, **options)).run()
        return found, html(exploration_document(found)).partition("<script>")[0]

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


@pytest.mark.slow
def test_a_call_with_no_time_out_and_no_fallback_fails(explore):
    found, page = explore(Caller(timeout_ms=math.inf, defect=None))
    (store,) = found.services
    assert (found.verdict, store.fails_from_ms, outcomes(store)) == ("fail", 100, dict.fromkeys(ALL, "fails"))
    assert store.timeout_ms is None and "No time-out guards this call" in page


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
    ("defect", "reset", "why"), [("popular", [], "give it a `reset`"), ("no-ranker", ["true"], "still stuck after its")]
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
