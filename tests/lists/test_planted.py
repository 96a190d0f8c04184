"""Servers that fail quietly, and healthy ones that look like them, on real sockets. No scenario sets a gate."""

import json
from dataclasses import replace
from importlib.util import find_spec

import pytest
from benchmarks.cases import CASES, scenario_of

import recstress
from support.commands import cli, scenario_file, summary_of

NOISY = {"deadline_ms": 1000}  # so that a busy machine makes nothing late


def run_of(tmp_path, name, **changes):
    case = replace(CASES[name], **NOISY | changes)
    run = recstress.run_scenario(scenario_of(case, tmp_path, seed=1), out=tmp_path / "run")
    return run, run.summary["targets"]["t"]


@pytest.mark.slow
def test_a_fallback_under_load_fails_and_its_share_is_the_servers_own_count(tmp_path):
    run, found = run_of(tmp_path, "falls-back", seconds=3)
    assert (run.verdict, found["error_rate"]) == ("fail", 0)
    assert found["lists"]["degraded"] == pytest.approx(
        (tmp_path / "spoilt").stat().st_size / found["requests"], abs=0.05
    )
    assert found["planned"] == found["recorded"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "gates"),
    [
        ("mixes-users", {"degraded", "leaked"}),
        ("learner-falls-back", {"degraded"}),
        ("minus-ones", {"flags.duplicate", "flags.unknown_item", "one_list"}),
        ("strangers", {"flags.unknown_item"}),
        ("refuses-updates", {"delivery.item_update", "delivery.warm_up.item_update"}),
    ],
)
def test_a_quiet_defect_fails_the_gates_that_name_it(tmp_path, name, gates):
    assert {gate["name"] for gate in run_of(tmp_path, name)[1]["gates"] if gate["verdict"] == "fail"} == gates


@pytest.mark.slow
@pytest.mark.parametrize("name", ["learns", "rotates", "popular"])
def test_a_healthy_look_alike_passes(tmp_path, name):
    run, _ = run_of(tmp_path, name)
    assert run.verdict == "pass", run.findings


@pytest.mark.parametrize("calm", [True, False])
def test_calm_requests_are_counted_and_can_be_turned_off(run, mock, calm):
    server = mock()
    target = {"url": server.url, "protocol": "http", "recommend": {"path": "/{user}", "items": 'recs.ints."3"'}}
    result = run(calm=calm, deadline="2s", load={"rate": 100, "duration": "1s"}, targets=[target])
    found = result.summary["targets"]["target"]
    assert found["requests"] == found["planned"] == len(result.records)
    assert len(server.seen) == found["requests"] + found["outside"]["recommendation_request"]
    assert (len(server.seen) > found["requests"] + 100) == calm


@pytest.mark.slow
def test_capacity_ends_where_the_lists_degrade(tmp_path):
    file = scenario_of(replace(CASES["falls-back"], seconds=3, rate=60, **NOISY), tmp_path, seed=1)
    shown = cli("capacity", file, "--out", "out").stdout
    found = json.loads((tmp_path / "out" / "capacity.json").read_text())["targets"]["t"]
    assert set(found["broke_first"]) <= {"degraded", "collapsed"}
    assert 30 <= found["requests_per_s"] <= 120  # two workers at 8 ms turn away 5% at about 45 a second
    assert {trial["error_rate"] for trial in found["trials"]} == {0}
    assert "degraded lists" in shown


@pytest.mark.slow
def test_capacity_and_sweep_run_on_a_log(tmp_path):
    (tmp_path / "log.csv").write_text(
        "time,user,item\n" + "".join(f"{1_700_000_000 + n},{n % 9},{n % 20}\n" for n in range(50))
    )
    gates = {"error_rate": "30%"}  # its lists are empty until the log has shown it some items
    load = {"rate": 50, "duration": "1s"}
    file = scenario_file(tmp_path, deadline="2s", load=load, gates=gates, targets=[{"algorithm": "batch"}])
    assert "holds at least 100" in cli("capacity", file, "--replay", "log.csv", "--rate", 50, "--max-rate", 100).stdout
    cli("sweep", file, "--replay", "log.csv", "--vary", "rate", "--values", "50,200", "--out", "out")
    low, high = json.loads((tmp_path / "out" / "sweep.json").read_text())["targets"]["batch"]
    assert high["requests"] > 2 * low["requests"]
    assert "The log was too short" in " ".join(summary_of(tmp_path / "out" / "runs" / "2")["notes"])


@pytest.mark.slow
def test_a_reference_target_that_lags_misses_a_gate_on_freshness(run):
    targets = [{"name": lag, "algorithm": "recency", "behaviour": {"learn_lag": lag}} for lag in ("0s", "1500ms")]
    load = {"shape": "diurnal", "rate": 400, "duration": "5s"}
    found = run(deadline="2s", load=load, targets=targets, gates={"freshness": {"new": "1s"}}).summary["targets"]
    assert [target["verdict"] for target in found.values()] == ["pass", "fail"]
    assert 1.5 <= found["1500ms"]["measures"]["freshness.new"]["value"] < 2.5


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("implicit"), reason="needs the extra `example`")
def test_compare_fails_each_broken_release_of_an_als_model_and_no_other(tmp_path):
    from benchmarks import releases

    releases.write_shop(tmp_path, seed=1)
    for name in ("healthy", "retrained", *releases.BROKEN):
        file = releases.scenario_of(name, tmp_path, seed=1)
        file.write_text(file.read_text() + 'deadline = "2s"\ncalm = false\n')
        recstress.run_scenario(file, out=name)
    wide = ["--latency-margin", 1000]
    shown = {name: cli("compare", "healthy", name, *wide, status=1).stdout for name in releases.BROKEN}
    for pair in [("healthy", "retrained"), *((name, "healthy") for name in ("retrained", *releases.BROKEN))]:
        cli("compare", *pair, *wide, status=0)
    assert [name for name, text in shown.items() if "id mod 8 = 3" in text] == ["shard"]
    assert "as with a stale index" in shown["stale"].splitlines()[-2]
    assert "the user has already seen" in shown["consumed"].splitlines()[-2]
