import json
import sys
import time
from pathlib import Path

import pytest

from recstress.errors import Refusal
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.scenario.model import Scenario
from recstress.secret import Secrets
from recstress.study.fresh_users import FreshUsers
from recstress.supervise.servers.commands import run_command
from support.commands import cli, scenario_file
from support.learner import IMPRESSION, RECOMMEND, Learner, target_at, write_views

TARGET = {
    "name": "t",
    "url": "http://127.0.0.1:1",
    "protocol": "http",
    "recommend": RECOMMEND,
    "impression": IMPRESSION,
}


def at_rate(rate, log, **keys):
    return Scenario.model_validate({"load": {"log": log, "rate": rate, "duration": "5s"}, "targets": [TARGET | keys]})


def users_of(scenario):
    """Those of the traffic and the witnesses, and whether the log was long enough."""
    with Path("spool").open("w+b") as spool:
        scenario, inputs, _ = gather(scenario, spool, draw=1)
        chunks = list(Plan(scenario, inputs, spool).chunks([0]))
    users = {user for rows in chunks for user in rows["user"]} | {visit.user for visit in inputs.witnesses.visits}
    return users, max(rows["time_ms"].max() for rows in chunks) < inputs.start_ms + inputs.span_ms


def test_trials_take_different_users_until_the_log_has_no_more():
    log, fresh, met = write_views(users=2200), FreshUsers(), set()
    for rate in (100, 200, 150):
        users, is_long_enough = users_of(fresh.given_to(at_rate(rate, log)))
        assert is_long_enough and len(users) > 200 and met.isdisjoint(users)
        met |= users
    assert "each trial took other users" in fresh.notes[0]
    for rate in (800, 10):
        assert fresh.given_to(at_rate(rate, log)).user_range is None
    (note,) = fresh.notes
    assert "too few users" in note and "from trial 4 on" in note and "spoils its hits" in note


def test_a_sweep_keeps_its_users_unless_every_level_can_have_its_own():
    variants, fresh = [at_rate(100, write_views(users=900))] * 3, FreshUsers()
    assert FreshUsers().given_to(variants[0]).user_range
    fresh.all_or_none(variants)
    assert [fresh.given_to(each).user_range for each in variants] == [None] * 3
    assert "from trial 2 on" in fresh.notes[0]


@pytest.mark.parametrize(
    "keys", [{"reset": "true"}, {"command": "serve {port}"}, {"recommend": {"path": "/{item}", "items": "items"}}]
)
def test_a_target_that_cannot_remember_users_gets_the_whole_log(keys):
    fresh = FreshUsers()
    assert [fresh.given_to(at_rate(100, "unread.csv", **keys)).user_range for _ in range(2)] == [None, None]
    assert not fresh.notes


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo no such key $0; exit 3", r"status 3, after it printed:\nno such key \*\*\*$"),
        ("sleep 60", "within 0.3 s"),
    ],
)
def test_a_command_that_fails_says_how(monkeypatch, script, said):
    monkeypatch.setenv("PASSWORD", "hunter2-hunter2")
    with pytest.raises(Refusal, match=said):
        run_command(["sh", "-c", script, "${PASSWORD}"], ".", Secrets(), None, 0.3, lambda: None)


@pytest.mark.slow
def test_reset_runs_before_each_trial_and_leaves_no_secret(tmp_path, mock, monkeypatch):
    monkeypatch.setenv("PASSWORD", "from-the-environment-42")
    server = mock(Learner())
    script = "import sys, time; print(sys.argv[1:]); print(time.monotonic(), file=open('resets', 'a'))"
    reset = [sys.executable, "-c", script, "{url}", "${PASSWORD}", "--token", "typed-in-place-42"]
    load = {"log": write_views(), "duration": "1s"}
    file = scenario_file(tmp_path, load=load, calm=False, deadline="2s", targets=[target_at(server, reset=reset)])
    cli("sweep", file, "--vary", "rate", "--values", "50,60", "--out", "out")
    first, second = map(float, Path("resets").read_text().split())
    assert first < server.seen[0].at < second < server.seen[-1].at < time.monotonic()
    assert server.url in Path("out/runs/2/logs/1-reset-t.log").read_text()
    kept = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert b"from-the-environment" not in kept and b"typed-in-place" not in kept
    assert not json.loads(Path("out/sweep.json").read_text())["notes"]


def test_a_reset_that_fails_is_a_refusal_and_no_load_is_sent(tmp_path, mock):
    server = mock(Learner())
    file = scenario_file(tmp_path, targets=[target_at(server, reset="sh -c 'echo no Redis; exit 7'")])
    said = cli("run", file, "--out", "out", status=2).stderr
    assert "its reset failed" in said and "status 7" in said and "no Redis" in said
    assert not server.seen and not Path("out").exists()
