import json
import re

import pytest

from recstress.analyze.comparing.compare import compare
from recstress.analyze.measures.measure import Margins
from recstress.records.manifest import Busy
from support.commands import cli
from support.learner import RECOMMEND, Learner, listing, target_at, write_views
from support.synthetic import LATE, every, synthetic

REQUESTS_ONLY = {"recommendation_request": 1}


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda index, due: {}, "pass"),
        (lambda index, due: LATE if index % 50 == 0 else {}, "fail"),
        (
            lambda index, due: LATE if 3 <= due < 3.2 else {},
            "inconclusive",
        ),  # as many errors, but one burst may be chance
        (every(10, unknown_item=True), "fail"),
        (every(1, unknown_item=True), "fail"),
        (every(1, reason="empty_list"), "fail"),
        (lambda index, due: LATE if index % 500 == 0 else {}, "pass"),
        (lambda index, due: {"latency_ms": 5.0}, "pass"),
        (lambda index, due: {"latency_ms": 32.0}, "fail"),
        (lambda index, due: {"latency_ms": 32.0, "lag_ms": 30.0}, "inconclusive"),
        (lambda index, due: {"appeal": 0.009}, "fail"),
        (lambda index, due: {"appeal": 0.02, "latency_ms": 1.0}, "pass"),
    ],
)
def test_a_regression_is_real_and_large(tmp_path, change, verdict):
    folders = [
        synthetic(tmp_path / "a", 5000, gates={"error_rate": "100%"}),
        synthetic(tmp_path / "b", 5000, change, gates={"error_rate": "100%"}),
    ]
    assert compare(folders, None, Margins()).verdict == verdict


def test_a_burst_that_fails_the_targets_own_gate_is_a_regression(tmp_path):
    well = synthetic(tmp_path / "a")
    refusing = synthetic(tmp_path / "b", 1000, lambda index, due: {"reason": "refused"} if 4 <= due < 5.5 else {})
    assert [compare(pair, None, Margins()).verdict for pair in ([well, refusing], [refusing, well])] == ["fail", "pass"]


@pytest.mark.parametrize(
    ("change", "others", "verdict"),
    [
        (every(1, latency_ms=40.0), 0.1, "fail"),
        (every(1, latency_ms=40.0), 0.6, "inconclusive"),
        (every(5, **LATE), 0.6, "inconclusive"),
        (every(5, reason="empty_list"), 0.6, "fail"),
    ],
)
def test_a_busier_machine_may_explain_slowness_and_nothing_else(tmp_path, change, others, verdict):
    before = synthetic(tmp_path / "a", manifest={"busy": {"t": Busy(0.05, 0, None)}})
    after = synthetic(tmp_path / "b", 1000, change, manifest={"busy": {"t": Busy(others, 0, None)}})
    assert compare([before, after], None, Margins()).verdict == verdict


def test_delays_of_the_generator_in_one_run_do_not_excuse_the_other(tmp_path):
    held_up = synthetic(tmp_path / "a", 1000, every(20, **LATE, lag_ms=290.0))
    worse = synthetic(tmp_path / "b", 1000, every(2, unknown_item=True))
    assert compare([held_up, worse], None, Margins()).verdict == "fail"
    assert compare([held_up, synthetic(tmp_path / "c")], None, Margins()).verdict == "inconclusive"


def test_ctr_is_not_gated_across_worlds(tmp_path):
    other = synthetic(tmp_path / "b", 1000, lambda index, due: {"appeal": 0.008}, seed=2)
    result = compare([synthetic(tmp_path / "a"), other], None, Margins())
    assert result.verdict == "pass"
    assert "CTR is not compared" in result.notes[0]


def test_an_incomplete_run_cannot_pass(tmp_path):
    assert (
        compare([synthetic(tmp_path / "a"), synthetic(tmp_path / "b", missing=5)], None, Margins()).verdict
        == "inconclusive"
    )


@pytest.mark.slow
def test_real_runs_against_a_baseline(run, tmp_path):
    settings = {
        "deadline": "1s",
        "mix": REQUESTS_ONLY,
        "load": {"rate": 300, "duration": "4s"},
        "targets": [{"algorithm": "recency"}],
    }
    faults = [[], [], [{"kind": "reset", "share": 0.02}], [{"kind": "latency", "latency": "30ms"}]]
    base, same, lossy, slow = (run(faults=each, **settings).path for each in faults)
    manifest = json.loads((base / "manifest.json").read_text())
    (base / "manifest.json").write_text(json.dumps(manifest | {"busy": {}}))  # or a noisy machine would excuse `slow`
    assert "different scenarios" not in cli("compare", base, same).stdout
    shown = cli("compare", lossy, "--baseline", base, "--out", "page", status=1).stdout
    assert re.search(r"FAIL: \S+ fails [\d.]+% of the requests, against 0% for", shown)
    assert "had different scenarios (faults)" in shown
    assert "<failure" in (tmp_path / "page" / "junit.xml").read_text()
    assert "is slower: the time in which 50% of requests are answered is" in cli("compare", base, slow, status=1).stdout


@pytest.mark.slow
def test_a_twin_behind_a_lossy_link_loses_to_errors(run):
    targets = [{"name": "a", "algorithm": "recency"}, {"name": "b", "algorithm": "recency", "twin_of": "a"}]
    load = {"shape": "diurnal", "rate": 1200, "duration": "6s", "days": 6}
    result = run(
        assignment="split",
        deadline="1s",
        mix=REQUESTS_ONLY,
        load=load,
        targets=targets,
        faults=[{"kind": "reset", "share": 0.25, "target": "b"}],
    )
    assert result.summary["comparisons"][0]["cause"] == "errors"
    assert "than that of its twin a; that is down to errors, not to the algorithm" in " ".join(result.findings)
    cost = r"Through its failed requests, b earned \d+% .* fewer simulated clicks than a"
    assert re.search(cost, (result.path / "report.md").read_text())
    assert len(result.summary["experiment"]["periods"][""]["days"]) == 6


@pytest.mark.slow
def test_online_and_offline_runs_are_both_ranked(run):
    targets = [{"algorithm": "recency"}, {"algorithm": "recency-random"}]
    settings = {"deadline": "2s", "mix": REQUESTS_ONLY, "targets": targets}
    online = run(load={"shape": "diurnal", "rate": 1000, "duration": "3s"}, **settings)
    cli("export", online.path, "--log", "world.log")
    offline = run(load={"shape": "replay", "log": "world.log", "speed": 30_000}, **settings)
    rankings = json.loads(cli("compare", online.path, offline.path, "--json", status=None).stdout)["rankings"]
    assert list(rankings["settings"].values()) == ["online", "offline"]
    orders = [list(scores) for scores in rankings["scores"].values()]
    assert orders[0] == ["recency", "recency-random"]
    assert rankings["agreement"][0]["runs"] == [online.path.name, offline.path.name]


@pytest.mark.parametrize(("appeals", "tau"), [((1, 2, 3), 1), ((3, 2, 1), -1), ((1, 3, 2), 1 / 3)])
def test_rank_agreement_is_kendalls_tau(tmp_path, appeals, tau):
    def run(name, appeals):
        targets = [{"name": target, "url": "http://127.0.0.1:1"} for target in "abc"]
        return synthetic(
            tmp_path / name,
            300,
            lambda n, due: {"target": "abc"[n % 3], "appeal": appeals[n % 3] / 100},
            targets=targets,
        )

    (agreement,) = compare([run("first", (1, 2, 3)), run("second", appeals)], None, Margins()).rankings.agreement
    assert agreement.tau == pytest.approx(tau)


def test_a_slow_tail_is_a_regression(tmp_path):
    folders = [synthetic(tmp_path / "a", 5000), synthetic(tmp_path / "b", 5000, every(30, latency_ms=95.0))]
    (found,) = compare(folders, None, Margins()).comparisons
    assert [gate.name for gate in found.gates if gate.verdict == "fail"] == ["p99"]


def test_a_run_at_another_rate_cannot_pass(tmp_path):
    synthetic(tmp_path / "a", load={"rate": 100})
    synthetic(tmp_path / "b", load={"rate": 101})
    assert "the runs differ in load" in cli("compare", "a", "b", status=3).stdout.splitlines()[-2]


def test_a_margin_may_be_zero_as_in_a_scenario(tmp_path):
    synthetic(tmp_path / "a")
    synthetic(tmp_path / "b")
    found = json.loads(cli("compare", "a", "b", "--json", "--error-margin", 0).stdout)
    assert [gate["margin"] for gate in found["comparisons"][0]["gates"] if gate["name"] == "error_rate"] == [0]


def run_of_log(run, server, folder, users=400, **settings):
    folder.mkdir()
    load = {"log": write_views(folder / "views.csv", users), "rate": 300, "duration": "1s"}
    return run(**{"load": load, "deadline": "2s", "calm": False, "targets": [target_at(server)]} | settings).path


def test_a_log_counts_by_what_it_holds_and_nothing_is_dropped_without_a_word(run, mock, tmp_path):
    def against_the_first(name, **changes):
        other = run_of_log(run, mock(Learner()), tmp_path / name, **changes)
        found = json.loads(cli("compare", first, other, "--json", "--latency-margin", 500, status=None).stdout)
        return found["verdict"], {gate["name"]: gate["reason"] for gate in found["comparisons"][0]["gates"]}

    first = run_of_log(run, mock(Learner()), tmp_path / "first")
    assert against_the_first("same")[0] == "pass"
    verdict, gates = against_the_first("other", users=401)
    assert verdict == "inconclusive" and "differ in load" in gates["same_traffic"]
    verdict, gates = against_the_first("window", offline={"slots": 5})
    assert verdict == "inconclusive" and "hits per mille cannot be compared" in gates["same_traffic"]
    assert "coverage" in gates


def test_a_target_that_lacks_the_check_of_its_lists_cannot_pass(run, mock):
    server = mock(lambda request: listing([f"{request.path}-{place}" for place in range(6)]))
    target = {"name": "t", "url": server.url, "protocol": "http", "recommend": RECOMMEND}
    settings = {"load": {"rate": 300, "duration": "1s"}, "deadline": "2s", "targets": [target]}
    checked, unchecked = (run(calm=calm, **settings).path for calm in (True, False))
    shown = cli("compare", checked, unchecked, "--latency-margin", 500, status=3).stdout
    assert "could not be judged on worse lists: the baseline was judged on this and the target was not" in shown
