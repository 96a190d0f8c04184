"""A command as a fault: its window, its undo, its failures and its secrets."""

import json
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from pydantic import ValidationError

from recstress.errors import Refusal
from recstress.plan.routing import Routing
from recstress.records.manifest import RealWindow
from recstress.records.record import OUTCOME, Batch, Sample
from recstress.scenario.model import Scenario
from recstress.supervise.faults.commands import CommandFault, Setting
from recstress.supervise.faults.schedule import FaultSchedule
from recstress.supervise.faults.windows import RealWindows
from recstress.taxonomy import REASONS
from support.commands import wait_for
from support.servers import http

UNDO = "sh -c 'echo once >> undone'"


def scenario_with(*faults, length=60):
    settings = {"targets": [{"algorithm": "recency"}], "load": {"duration": f"{length}s"}}
    return Scenario.model_validate(settings | {"faults": [{"kind": "command", "name": "x"} | each for each in faults]})


class Carried:
    """The fault, carried out with no load. That ends once `over(windows)` holds."""

    def __init__(self, over=lambda windows: windows and windows[-1].end_s, length=60, **keys):
        scenario = scenario_with(keys, length=length)
        windows = RealWindows(scenario, scenario.faults, Routing(scenario))
        setting = Setting(".", str, scenario.secrets(), Path("log"), lambda: False)
        self.notes, self.windows = [], windows.by_fault["x"]
        schedule = FaultSchedule([CommandFault(scenario.faults[0], setting, windows, self.notes)], length)
        windows.origin = time.monotonic()
        schedule.begin(windows.origin)
        wait_for(lambda: over(self.windows))
        schedule.end()
        schedule.end()
        self.problems = schedule.problems()


def test_its_window_is_as_long_as_it_runs_and_it_may_repeat():
    carried = Carried(lambda windows: len(windows) == 2, command="sleep 0.1", every="400ms", **{"from": "50ms"})
    first, second = carried.windows[:2]
    assert 0.05 <= first.start_s <= first.end_s - 0.1 and second.start_s >= 0.45 and second.end_s
    assert carried.problems == []


def test_its_undo_runs_at_until():
    carried = Carried(command="true", undo=UNDO, until="300ms")
    (window,) = carried.windows
    command, undo = window.commands
    assert command.end <= undo.start and 0.3 <= undo.start <= undo.end <= window.end_s
    assert Path("undone").read_text() == "once\n" and carried.problems == []


def test_with_no_until_its_undo_runs_when_the_load_ends():
    Carried(lambda windows: windows and windows[0].commands and not Path("undone").exists(), command="true", undo=UNDO)
    assert Path("undone").read_text() == "once\n"


def test_what_never_began_is_not_undone():
    carried = Carried(lambda _: True, command="true", undo=UNDO, **{"from": "30s"})
    assert carried.windows == [] and not Path("undone").exists()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"command": "sh -c 'echo no such deployment; exit 7'"}, "status 7, after it printed:\nno such deployment"),
        ({"command": "sleep 30", "timeout": "100ms"}, "did not end within 0.1 s"),
        ({"command": "sleep 30", "until": "100ms"}, "did not end within 0.1 s"),
        ({"command": "sleep 0.3", "length": 0.1}, "the rest of it was not tested; make the load last over"),
        ({"command": "sleep 0.3", "length": 0.1, "until": "20s"}, "the rest of it was not tested"),
    ],
)
def test_a_command_that_fails_or_is_not_done_in_time_is_a_problem_and_is_undone(keys, said):
    (problem,) = Carried(undo=UNDO, **keys).problems
    assert said in problem and Path("undone").read_text() == "once\n"


def test_a_failed_undo_is_told_beside_the_failed_command():
    assert Carried(command="false", undo="false").problems == [
        "the command of the fault x ended with status 1",
        "the fault x may still be in force: its undo ended with status 1",
    ]


def test_with_no_undo_until_is_the_way_to_stop_it():
    carried = Carried(command="sleep 30", until="100ms")
    assert carried.problems == [] and "was stopped" in carried.notes[0] and carried.windows[0].end_s < 20


def test_a_repeat_that_must_wait_for_the_one_before_is_a_problem():
    (problem,) = Carried(lambda windows: windows, command="sleep 0.7", every="100ms").problems
    assert "had not ended when it was due again" in problem


def test_a_server_that_it_leaves_in_the_background_lives_on():
    assert Carried(command="sh -c 'sleep 30 >/dev/null 2>&1 & echo $! > server'").problems == []
    server = psutil.Process(int(Path("server").read_text()))
    assert server.status() != psutil.STATUS_ZOMBIE
    server.kill()


def test_mistakes_are_refused_before_the_load():
    with pytest.raises(ValidationError, match="no shell reads this command"):
        scenario_with({"command": "kubectl apply && kubectl wait"})
    with pytest.raises(Refusal, match=r"\./restore\.sh is not a program"):
        Carried(command="touch began", undo="./restore.sh")
    with pytest.raises(Refusal, match="NOT_SET_ANYWHERE is empty or not set"):
        Carried(command="touch began", undo="echo ${NOT_SET_ANYWHERE}")
    assert not Path("began").exists()


def test_records_are_marked_by_the_real_window():
    scenario = scenario_with({"command": "true", "until": "9s"}, {"kind": "down", "name": "down"})
    windows = RealWindows(scenario, scenario.faults, Routing(scenario))
    windows.by_fault["x"] += [RealWindow(2, 3), RealWindow(6)]
    cases = [  # due, latency, reason, and whether it met the fault
        (1.0, 5000, "reset", False),  # it was late before the fault began
        (1.95, 80, "ok", False),
        (1.95, 80, "reset", True),
        (2.0, 1, "ok", True),
        (3.0, 1, "reset", False),
        (50, 1, "ok", True),
    ]
    out = np.zeros(len(cases), OUTCOME)
    out["due"], out["latency_ms"], reasons, met = zip(*cases, strict=True)
    out["reason"], out["effects"] = list(map(REASONS.index, reasons)), 0b11
    sample = Sample("recency", "recommendation_request", "reset", 3.0, 1, "", faults="x + down")
    marked = windows.marked(Batch(out.tobytes(), [], [], [], [], [sample]))
    assert np.frombuffer(marked.outcomes, OUTCOME)["effects"].tolist() == [0b10 + each for each in met]
    assert marked.samples[0].faults == "down"


@pytest.mark.slow
def test_a_run_counts_the_errors_during_it_and_keeps_no_secret(run, mock, monkeypatch):
    monkeypatch.setenv("PASSWORD", "from-the-environment-42")
    script = Path("deploy.sh").absolute()
    script.write_text('#!/bin/sh\necho "$@"; touch down; sleep 1; rm down; sleep 0.1\n')
    script.chmod(0o755)
    server = mock(lambda request: http(status=502) if script.with_name("down").exists() else http())
    deploy = {"name": "deploy", "command": "./deploy.sh ${PASSWORD} --token typed-in-place-42", "from": "500ms"}
    other = {"name": "other", "command": "true", "undo": "echo --api-key=typed-in-the-undo-42", "until": "200ms"}
    faults = [{"kind": "command"} | each for each in (deploy, other)]
    load = {"rate": 100, "duration": "3s"}
    result = run(targets=[{"url": server.url}], faults=faults, load=load, deadline="2s", cold_start=True)
    found = result.summary["targets"]["target"]
    failed, during = found["statuses"]["502"], found["faults"]["deploy"]
    ((began, ended),) = during["windows"]
    assert result.verdict == "fail" and failed > 5 and 0.5 <= began <= ended - 1.1 < 1.9
    assert (
        f"{failed} of {during['requests']} requests failed during the fault deploy"
        in result.path.joinpath("report.md").read_text()
    )
    assert (result.path / "logs" / "1-fault-deploy.log").read_text() == "*** --token ***\n"
    assert (
        json.loads((result.path / "manifest.json").read_text())["fault_windows"]["target"]["deploy"][0]["end_s"]
        == ended
    )
    for file in filter(Path.is_file, result.path.rglob("*")):
        assert not any(secret in file.read_bytes() for secret in (b"from-the-environment", b"typed-in-")), file
