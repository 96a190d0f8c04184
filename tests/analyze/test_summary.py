import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recstress.analyze.statistics.intervals import ratio, stretches
from recstress.analyze.statistics.times import Values
from recstress.api import Run
from support.synthetic import LATE, every, synthetic


@pytest.fixture
def target(tmp_path):
    return lambda *args, **settings: Run(synthetic(tmp_path / "run", *args, **settings)).summary["targets"]["t"]


@given(st.lists(st.floats(0, 1e4), min_size=1, max_size=300), st.integers(1, 100))
def test_a_percentile_is_the_least_value_that_covers_its_share(values, point):
    (found,) = Values(len(values), lambda: [np.array(values)]).percentiles([point])
    assert (
        100 * sum(value <= found for value in values)
        >= point * len(values)
        > 100 * sum(value < found for value in values)
    )


@pytest.mark.parametrize(
    ("change", "gates", "verdict"),
    [
        (every(100, **LATE), {}, "pass"),
        (every(90, **LATE), {}, "fail"),
        (every(2, reason="reset", effects=1), {"p99": "10ms", "ctr_loss": 0.01}, "pass"),
        (every(1, reason="reset", effects=1), {}, "inconclusive"),
        (every(10, **LATE, lag_ms=290.0), {}, "inconclusive"),
        (every(10, **LATE, lag_ms=20.0), {}, "fail"),
        (every(10, reason="reset", disturbed=True), {}, "inconclusive"),
        (every(500, **LATE, lag_ms=290.0), {}, "pass"),
        (every(10, latency_ms=400.0, send_lag_ms=390.0, lag_ms=390.0), {}, "inconclusive"),
        (every(200, reason="empty_list"), {"codes": {"442": 0}}, "fail"),
        (every(200, reason="empty_list"), {"codes": {"408": 0}}, "pass"),
        (every(1, latency_ms=50.01), {"p50": "50ms"}, "fail"),
        (every(1, latency_ms=50.0), {"p50": "50ms"}, "pass"),
        (every(10, reason="http_status", latency_ms=0.1), {"error_rate": "100%", "p95": "50ms"}, "fail"),
        (every(10, **LATE), {"error_rate": "100%", "ctr_loss": 0.09}, "fail"),
        (every(10, **LATE), {"error_rate": "100%", "ctr_loss": 0.11}, "pass"),
        (every(2, kind="impression", reason="reset"), {}, "fail"),
        (every(2, kind="impression", reason="reset"), {"delivery": 0}, "pass"),
        (every(2, kind="impression", reason="reset"), {"delivery": 0.99}, "fail"),
        (every(10, **LATE, phase="peak"), {"error_rate": "100%", "phases": {"steady": {"error_rate": 0}}}, "pass"),
        (every(10, **LATE, phase="peak"), {"error_rate": "100%", "phases": {"peak": {"error_rate": 0.5}}}, "fail"),
    ],
)
def test_verdicts(target, change, gates, verdict):
    assert target(1000, change, gates=gates, faults=[{"kind": "reset"}])["verdict"] == verdict


def test_a_hiccup_that_changes_nothing_is_only_reported(tmp_path):
    summary = Run(synthetic(tmp_path / "run", 1000, every(500, **LATE, lag_ms=290.0, send_lag_ms=290.0))).summary
    assert summary["verdict"] == "pass"
    assert "up to 290 ms late" in summary["notes"][0]


def test_a_run_with_no_record_still_gets_its_reports(tmp_path):
    run = Run(synthetic(tmp_path / "run", 0, missing=5, faults=[{"kind": "reset"}]))
    run.write_reports()
    assert "5 of 5 planned messages" in (run.path / "report.md").read_text()


def test_one_missing_record_makes_a_run_incomplete(tmp_path):
    summary = Run(synthetic(tmp_path / "run", missing=1)).summary
    assert (summary["verdict"], summary["complete"]) == ("inconclusive", False)


def test_the_losses_add_up_and_a_missing_list_is_imputed(target):
    def change(index, due):
        outcomes = [LATE | {"appeal": 0.05}, {"reason": "empty_list"}, {"reason": "reset"}, {"latency_ms": 100.0}]
        return {"publisher": str(index // 500), "appeal": 0.01 if index < 500 else 0.03} | outcomes[index % 4]

    ctr = target(1000, change, clicks={"loss_per_100ms": 0.1})["ctr"]
    assert ctr["loss"] == pytest.approx({"408": 0.05 / 4, "442": 0.035 / 4, "455": 0.035 / 4, "slow": 0.002 / 4})
    assert ctr["potential"] - sum(ctr["loss"].values()) == pytest.approx(ctr["expected"], abs=1e-15)
    assert [ctr["sensitivity"][curve]["expected"] for curve in ("flat", "twice_as_steep")] == pytest.approx(
        [0.02 / 4, 0.0162 / 4]
    )
    assert ctr["imputed"] == 500


def test_with_no_list_to_go_by_the_potential_is_null(target):
    ctr = target(100, every(1, reason="empty_body"))["ctr"]
    assert (ctr["potential"], ctr["expected"], ctr["relative_loss"], ctr["relative"]["442"]) == (None, 0, 1, 1)


def test_a_burst_gets_a_wider_interval_than_as_many_scattered_errors():
    scattered, burst = np.random.default_rng(0).random(10_000) < 0.05, np.arange(10_000) < 500
    each = np.ones(10_000, int)
    widths = [np.diff(ratio(errors, each, stretches(each))[1])[0] for errors in (scattered, burst)]
    assert widths[0] == pytest.approx(2 * 2.09 * (0.05 * 0.95 / 10_000) ** 0.5, rel=0.4)
    assert widths[1] > 10 * widths[0]


def test_a_cluster_after_a_rise_and_the_time_to_recover(tmp_path):
    load = {"shape": "steps", "steps": [{"rate": 10, "duration": "5s"}, {"rate": 100, "duration": "5s"}]}
    run = Run(
        synthetic(
            tmp_path / "run",
            1000,
            lambda index, due: LATE if 5.2 <= due < 7 or index == 900 else {},
            load=load,
            gates={"recovery": "1500ms"},
        )
    )
    found = run.summary["targets"]["t"]
    (recovery,) = found["recoveries"]
    assert (recovery["after"], recovery["at_s"], recovery["seconds"]) == ("rise", 5, pytest.approx(1.99))
    assert found["gates"][1]["verdict"] == "fail"
    assert found["clusters"]["rise"]["times_likelier"] == pytest.approx(180 / 250 * 500)
    assert not found["clusters"]["start"]["clustered"]
    assert sum(found["intervals"]["408"]) == 181
    assert run.findings[1].startswith("t: 99.4% of the late requests fell in the 2.5 s after load rose")
    assert found["clusters"]["rise"]["relative_loss"] == pytest.approx(0.18, abs=0.005)
    assert "clicks" not in run.findings[1]  # the first screen has the one figure for the cost
    assert run.by("phase").loc["steady", "errors.408"] == 181
