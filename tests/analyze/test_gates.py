"""What the default gates fail, and what no gate passes by absence."""

import pyarrow as pa
import pytest
from scipy import stats

from recstress import Refusal
from recstress.api import Run
from recstress.plan.plan import Plan
from recstress.plan.traffic.source import Inputs
from recstress.records.manifest import PrimingCounts
from recstress.report.sentences.findings import EXPLANATIONS
from recstress.scenario.read import read_scenario
from recstress.taxonomy import REQUEST
from support.commands import scenario_file
from support.synthetic import LATE, every, synthetic

DESCRIBED = [{"name": "t", "url": "http://127.0.0.1:1", "protocol": "http", "recommend": {"path": "/", "items": "@"}}]
REFUSED = {"reason": "http_status", "status": 500}
RISE = {"shape": "steps", "steps": [{"rate": 10, "duration": "5s"}, {"rate": 100, "duration": "5s"}]}


@pytest.fixture
def run(tmp_path):
    return lambda *args, **settings: Run(synthetic(tmp_path / "run", *args, **settings))


def failed(run):
    return [gate["name"] for gate in run.summary["targets"]["t"]["gates"] if gate["verdict"] == "fail"]


@pytest.mark.parametrize(
    ("flag", "settings", "fails"),
    [
        ("duplicate", {}, True),
        ("duplicate", {"gates": {"flags": {"duplicate": 0.5}}}, False),
        ("wrong_publisher", {}, True),
        ("wrong_publisher", {"targets": DESCRIBED, "calm": False}, False),  # it is never told the publisher
        ("unrecommendable", {}, True),
        ("unrecommendable", {"targets": DESCRIBED, "calm": False}, False),
        ("unknown_item", {"world": {"catalogue": "items.csv"}}, True),
        ("short", {}, False),
    ],
)
def test_a_flag_that_is_a_defect_fails_and_any_common_one_is_a_finding(run, flag, settings, fails):
    catalogue = {"item": ["1", "2"], "publisher": ["a", "b"]}
    result = run(1000, every(4, **{flag: True}), catalogue=pa.table(catalogue), **settings)
    assert failed(result) == ([f"flags.{flag}"] if fails else [])
    result.write_reports()
    assert f"25% of its lists {EXPLANATIONS[flag]}" in (result.path / "report.md").read_text()


def test_a_rare_kind_of_notification_cannot_fail_unseen(run):
    def change(index, due):
        if index < 3:
            return {"kind": "item_update", **REFUSED}
        return {"kind": "impression"} if index % 2 else {}

    result = run(2000, change)
    assert failed(result) == ["delivery.item_update"]
    assert "did not accept 3 of 3 item_update messages" in " ".join(result.findings)


def test_one_lost_notification_of_a_few_is_said_but_fails_nothing(run):
    result = run(1000, lambda index, due: {"kind": "click"} | (REFUSED if index == 0 else {}) if index < 20 else {})
    assert result.verdict == "pass"
    assert "too few" in result.summary["targets"]["t"]["not_judged"]["delivery.click"]


def test_refused_priming_fails(run):
    result = run(
        manifest={"warm_up": {"t": {"item_update": PrimingCounts(288, 0), "impression": PrimingCounts(120, 120)}}}
    )
    assert failed(result) == ["delivery.warm_up.item_update"]


def test_a_target_that_is_dead_after_the_load_fails(run):
    result = run(
        1000, lambda index, due: {"reason": "refused"} if due > 9.95 else {}, manifest={"dead": {"t": "refused"}}
    )
    assert failed(result) == ["crashes"]
    assert "no longer served" in result.findings[0]


@pytest.mark.parametrize(("count", "verdict"), [(1, "inconclusive"), (999, "inconclusive"), (1000, "pass")])
def test_a_percentile_needs_a_request_beyond_it(run, count, verdict):
    assert run(count, gates={"p99.9": "1s"}).verdict == verdict


def test_a_relapse_is_no_recovery(run):
    result = run(1000, lambda index, due: LATE if due > 6.2 else {}, load=RISE, gates={"recovery": "2s"})
    assert result.summary["targets"]["t"]["recoveries"][0]["seconds"] is None
    assert "recovery" in failed(result)


def test_errors_under_the_next_fault_are_not_the_last_ones(run):
    services = [{"name": "db", "address": "127.0.0.1:1"}]
    faults = [{"kind": "down", "link": "db", "from": "1s", "until": "2s", "every": "5s"}]
    result = run(1000, lambda index, due: LATE if 1 <= due % 5 < 2.5 else {}, services=services, faults=faults)
    assert [each["seconds"] for each in result.summary["targets"]["t"]["recoveries"]] == pytest.approx([0.49] * 2)


def test_recovery_does_not_pass_with_nothing_to_recover_from(run):
    result = run(gates={"recovery": "2s"})
    assert result.verdict == "inconclusive"
    assert "the load never rose" in result.findings[0]


@pytest.mark.parametrize(
    ("gates", "message"),
    [
        ({"error_rate": 1}, 'write "1%" or "100%"'),
        ({"phases": {"steady": {"codes": {"442": 1}}}}, 'write "1%" or "100%"'),
        ({"percentiles": 5, "p99": "1s"}, "a key of its own"),
        ({"percentiles": 5}, "a key of its own"),
    ],
)
def test_a_doubtful_gate_is_refused(tmp_path, gates, message):
    with pytest.raises(Refusal, match=message):
        read_scenario(scenario_file(tmp_path, gates=gates))


def test_a_pass_says_what_it_cannot_rule_out(run):
    assert run(134, gates={"ctr_loss": 1.0}).summary["notes"] == [
        "t was judged on 134 requests, too few to rule out an error rate of 2.7%.",
        "The gate ctr_loss allows 100%, so t could not fail it.",
    ]


def test_smoke_tells_half_the_limit_from_twice_the_limit():
    requests = sum((rows["kind"] == REQUEST).sum() for rows in Plan(read_scenario("smoke"), Inputs()).chunks([0]))
    assert stats.binom.sf(requests // 100, requests, 0.005) < 0.025
    assert stats.binom.cdf(requests // 100, requests, 0.02) < 0.025


def test_a_fault_that_costs_no_clicks_is_written_down(run):
    result = run(100, every(10, effects=1, latency_ms=0.0), faults=[{"kind": "latency", "latency": "0ms"}])
    result.write_reports()
    assert result.summary["targets"]["t"]["faults"]["latency"]["share_of_all_clicks_lost"] == 0
