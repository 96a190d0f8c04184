import json
import re
import threading
import time
from collections import deque

import pytest

from recstress.scenario.overrides import Overrides
from recstress.scenario.read import read_scenario
from recstress.study import trials
from recstress.study.capacity import find_capacity
from recstress.study.search import PRECISION, Search
from recstress.study.sweep import plan_sweep, run_sweep
from recstress.study.trials import Runner, Trial
from recstress.supervise.options import Options
from support.commands import cli, scenario_file
from support.learner import Learner, listing, target_at, write_views
from support.servers import http
from support.synthetic import LATE, every, synthetic

REQUESTS_ONLY = {"recommendation_request": 1}


def result_of(tmp_path, name):
    return json.loads((tmp_path / "out" / f"{name}.json").read_text())


@pytest.mark.parametrize("truth", [30, 200, 777, 41_000])
def test_the_search_brackets_the_truth_in_few_trials(truth):
    tried = []

    def passes(dose):
        tried.append(dose)
        return dose <= truth

    search = Search(lowest=4, highest=100_000)
    search.run(200, passes)
    assert search.passed <= truth < search.missed <= search.passed * PRECISION
    assert len(tried) <= 13


@pytest.mark.parametrize(("precision", "reached"), [(1.25, 1.25), (1.0001, 1.01)])
def test_the_search_finds_a_small_dose_and_ends_however_fine_its_precision(precision, reached):
    search = Search(lowest=0.001, highest=2, precision=precision)
    search.run(0.5, lambda seconds: seconds <= 0.03)
    assert search.passed <= 0.03 < search.missed <= search.passed * reached


def test_any_trial_can_be_held_against_another(tmp_path):
    first = Trial.of(synthetic(tmp_path / "a"))
    second = Trial.of(synthetic(tmp_path / "b", 1000, every(10, **LATE)))
    pairing = second.against(first, "t")
    comparison = pairing.comparison()
    assert comparison.measures["error_rate"].difference == pytest.approx(0.1)
    assert "error_rate" in [measure.name for measure in comparison.standing.worse]
    assert pairing.clicks_change().value == pytest.approx(-0.1)


def test_an_interrupted_sweep_keeps_its_levels(tmp_path, monkeypatch):
    def trial(scenario, options, out):
        if scenario.load.rate == 300:
            raise KeyboardInterrupt
        return Trial.of(synthetic(out, 100))

    monkeypatch.setattr(trials, "trial", trial)
    scenario = read_scenario("capacity", Overrides(["t=http://127.0.0.1:1"]))
    found = run_sweep(plan_sweep(scenario, "rate", ["100", "200", "300"]), "rate", Runner(Options(), tmp_path, print))
    assert [each.level for each in found.targets["t"]] == ["100", "200"]
    assert found.problems == ["It was interrupted."]


@pytest.mark.slow
def test_capacity_of_a_server_that_takes_5_ms_a_request(tmp_path, mock):
    lock, free_at = threading.Lock(), [0.0]

    def one_at_a_time(request):
        if request.kind == "recommendation_request":
            with lock:  # by the clock, so that a sleep that overruns does not add up
                done = free_at[0] = max(free_at[0], request.at) + 0.005
            time.sleep(max(done - time.monotonic(), 0))
        return http()

    file = scenario_file(tmp_path, mix=REQUESTS_ONLY, load={"rate": 125, "duration": "5s"})
    cli("capacity", file, "--target", f"serial={mock(one_at_a_time).url}", "--out", "out")
    found = result_of(tmp_path, "capacity")["targets"]["serial"]
    assert 140 <= found["rate"] == found["requests_per_s"] <= 200
    assert found["broke_first"] == ["error_rate"]
    assert found["bracket"][1] <= found["rate"] * PRECISION


@pytest.mark.slow
def test_capacity_ranks_and_says_at_least(tmp_path, mock):
    targets = [{"name": "broken", "url": mock(lambda request: http(b"")).url}, {"algorithm": "recency"}]
    file = scenario_file(
        tmp_path, deadline="2s", mix=REQUESTS_ONLY, load={"rate": 30, "duration": "1s"}, targets=targets
    )
    shown = cli("capacity", file, "--max-rate", 60, "--out", "out", status=1).stdout
    assert "recency holds at least 60 messages a second (60 requests a second); broken passed at no rate" in shown
    assert result_of(tmp_path, "capacity")["ranking"] == ["recency", "broken"]


def test_capacity_is_a_lower_bound_when_the_generator_gives_out(tmp_path, monkeypatch):
    def trial(scenario, options, out):
        lag = 0.0 if scenario.load.rate <= 500 else 900.0
        return Trial.of(synthetic(out, 100, lambda index, due: {"send_lag_ms": lag}))

    monkeypatch.setattr(trials, "trial", trial)
    scenario = read_scenario("capacity", Overrides(["t=http://127.0.0.1:1"]))
    found = find_capacity(scenario, 100_000, Runner(Options(), tmp_path, print)).targets["t"]
    assert (found.at_least, found.limited_by, found.broke_first) == (True, "the generator", [])
    assert 450 < found.rate <= 500


@pytest.mark.slow
def test_a_target_that_dies_ends_the_search_but_keeps_its_trials(tmp_path, mock):
    def reply(request):
        if len(server.seen) == 100:
            threading.Thread(target=server.__exit__).start()
        return http() if len(server.seen) < 100 else None

    server = mock(reply)
    file = scenario_file(
        tmp_path, cold_start=True, deadline="2s", mix=REQUESTS_ONLY, load={"rate": 60, "duration": "1s"}
    )
    assert "stopped early" in cli("capacity", file, "--target", f"t={server.url}", "--out", "out", status=3).stdout
    assert result_of(tmp_path, "capacity")["targets"]["t"]["bracket"] == [60, 120]


@pytest.mark.slow
def test_a_sweep_prices_latency(tmp_path):
    file = scenario_file(
        tmp_path,
        deadline="600ms",
        mix=REQUESTS_ONLY,
        clicks={"loss_per_100ms": 0.2},
        load={"rate": 200, "duration": "2s"},
    )
    shown = cli(
        "sweep", file, "--target", "recency", "--vary", "latency", "--values", "0,100ms,700ms", "--out", "out"
    ).stdout
    levels = result_of(tmp_path, "sweep")["targets"]["recency"]
    assert [level["ctr_change"] for level in levels] == pytest.approx([0, -0.2, -1], abs=0.05)
    assert [level["error_rate"] for level in levels] == [0, 0, 1]
    assert "latency = 700ms costs 100%" in shown


@pytest.mark.parametrize(
    ("varied", "values", "message"),
    [("latncy", "1,2", "did you mean latency"), ("latency", "0,50", "has no unit"), ("rate", "5", "2 to 50")],
)
def test_a_bad_sweep_is_refused_before_any_run(tmp_path, varied, values, message):
    assert message in cli("sweep", "--vary", varied, "--values", values, status=2).stderr
    assert not list(tmp_path.iterdir())


def falling_back_beyond(rate):
    """A learner that answers the requests over its quota with what is popular."""
    learner, times = Learner(), deque()

    def reply(request):
        while times and times[0] < request.at - 0.5:
            times.popleft()
        if request.body or len(times) < rate / 2:
            times.extend([] if request.body else [request.at])
            return learner(request)
        return listing([f"sku-{900 + place}" for place in range(6)])

    return reply


@pytest.mark.slow
@pytest.mark.parametrize("logged", [True, False])
def test_a_sweep_gives_no_simulated_figure_where_the_lists_fell_back(tmp_path, mock, logged):
    log = write_views(users=600)
    traffic = {"load": {"log": log, "duration": "3s"}}
    if not logged:
        traffic = {
            "load": {"duration": "3s"},
            "world": {"catalogue": log, "users": log},
            "mix": {"recommendation_request": 1, "impression": 1},
        }
    target = target_at(mock(falling_back_beyond(150)))
    file = scenario_file(tmp_path, deadline="2s", calm=False, targets=[target], **traffic)
    shown = cli("sweep", file, "--vary", "rate", "--values", "100,800", "--out", "out").stdout
    level = result_of(tmp_path, "sweep")["targets"]["t"][1]
    assert "of the clicks" not in shown
    if logged:
        assert level["ctr_change"] is None and -0.9 < level["hits_change"] < -0.4
        assert re.search(r"rate = 800 costs .* of the hits", shown)
    else:
        assert "rate = 800 changes the lists" in shown


@pytest.mark.slow
def test_capacity_from_a_plain_log_counts_the_work_that_views_cause(tmp_path, mock):
    """A view empties its user's cache, and filling that takes 5 ms, one at a time. So the limit is 200 a second."""
    lock, free_at, cached, learner = threading.Lock(), [0.0], set(), Learner()

    def reply(request):
        user = json.loads(request.body)["user"] if request.body else request.path.partition("=")[2]
        if request.body:
            cached.discard(user)
        elif user not in cached:
            cached.add(user)
            with lock:
                done = free_at[0] = max(free_at[0], request.at) + 0.005
            time.sleep(max(done - time.monotonic(), 0))
        return learner(request)

    load = {"log": write_views(users=1000), "rate": 125, "duration": "5s"}
    file = scenario_file(tmp_path, load=load, deadline="200ms", calm=False, targets=[target_at(mock(reply))])
    assert "events a second" in cli("capacity", file, "--out", "out").stdout
    found = result_of(tmp_path, "capacity")["targets"]["t"]
    assert found["rate"] == found["requests_per_s"] == pytest.approx(200, rel=0.15)
