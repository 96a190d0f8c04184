"""Faults on the processes that a run starts."""

import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest
from pydantic import ValidationError

from recstress.children import free_port
from recstress.errors import Refusal
from recstress.scenario.model import Scenario
from support import family
from support.commands import all_gone, finish, scenario_file, start, summary_of, wait_for
from support.servers import http

DESCRIBED = {"name": "t", "protocol": "http", "recommend": {"path": "/?user={user}", "items": "items"}}
TARGET = DESCRIBED | {"command": family.COMMAND, "personal": False}
PATIENT = {"deadline": "500ms", "give_up": "2s"}


def on(process, kind, start, until=None, **keys):
    window = {"from": f"{start}s"} | ({"until": f"{until}s"} if until else {})
    return {"kind": kind, "process": process} | window | keys


def checked(*faults, **settings):
    targets = [TARGET, DESCRIBED | {"name": "remote", "url": "http://127.0.0.1:1"}]
    services = [{"name": "store", "command": "store"}]
    return Scenario.model_validate({"targets": targets, "services": services, "faults": list(faults)} | settings)


@pytest.mark.parametrize(
    ("faults", "settings", "said"),
    [
        ([on("stor", "kill", 1)], {}, "did you mean store"),
        ([on("remote", "pause", 1)], {}, 'is not started by the run.*kind = "command"'),
        ([on("t", "kill", 1)], {"services": [{"name": "t", "command": "x"}]}, "both a target and a service"),
        ([on("t", "kill", 1, target="remote")], {}, "takes no other target"),
        ([on("store", "kill", 1, target="t")], {"assignment": "split"}, "all targets share a service"),
        ([on("t", "kill", 1, share=0.5)], {}, "has no share"),
        ([on("t", "kill", 1, link="store")], {}, "takes no link"),
        ([on("t", "kill", 1, every="2s")], {}, "needs an until"),
        ([on("t", "pause", 1, 2, every="3s"), on("t", "restart", 4.5)], {}, "both act on t at 4.5s"),
    ],
)
def test_a_fault_that_cannot_work_is_refused(faults, settings, said):
    with pytest.raises(ValidationError, match=said):
        checked(*faults, **settings)


def test_only_the_target_that_is_hit_has_its_failures_excused():
    scenario = checked(on("t", "pause", 1, 2), on("t", "restart", 2, every="3s"), on("store", "kill", 1))
    pause, restart, kill = scenario.changed().faults
    assert (pause.hits("remote"), restart.hits("remote"), kill.hits("remote")) == (False, False, True)
    assert "late" in pause.reasons and "reset" not in pause.reasons and "http_status" not in restart.reasons
    assert kill.on_service and not kill.reasons and not pause.on_service


@pytest.mark.slow
def test_a_target_is_killed_paused_and_restarted_with_its_child_and_is_back_after_the_load(run):
    faults = [on("t", "kill", 0.5, 1), on("t", "pause", 2, 3), on("t", "restart", 3.6), on("t", "kill", 5, name="last")]
    result = run(targets=[TARGET], faults=faults, load={"rate": 100, "duration": "5500ms"}, **PATIENT)
    found = result.summary["targets"]["t"]
    assert (result.verdict, found["crash"], found["dead"]) == ("pass", None, None)
    assert found["outside"]["recommendation_request"] > 100 and found["witnesses"]["asked_again"] > 0
    failed = result.records.query("code != 0")
    assert failed["injected"].all() and set(failed["faults"]) == {"kill", "pause", "restart", "last"}
    assert set(failed.query("faults == 'pause'")["reason"]) == {"late"}
    assert set(result.records.query("5.3 < due_s")["reason"]) == {"refused"}
    ((began, ended),) = found["faults"]["restart"]["windows"]
    assert 3.6 <= began < ended - 0.1 < 5
    assert len(Path("started").read_text().splitlines()) == 4
    assert len(Path("ended").read_text().splitlines()) == 2  # at the restart, and with the run
    all_gone(family.members())


@pytest.mark.slow
def test_what_fails_while_a_service_is_dead_counts_against_the_target(run, mock):
    port = free_port()

    def reply(request):
        try:
            socket.create_connection(("127.0.0.1", port)).close()
        except OSError:
            return http(status=503)
        return http(b'{"items": [7]}')

    result = run(
        targets=[DESCRIBED | {"url": mock(reply).url}],
        services=[{"name": "store", "command": family.COMMAND, "address": f"127.0.0.1:{port}"}],
        faults=[on("store", "kill", 0.3, 0.6, every="1500ms")],
        load={"rate": 100, "duration": "3s"},
        calm=False,
        **PATIENT,
    )
    failed = result.records.query("code != 0")
    assert result.verdict == "fail" and result.summary["problems"] == []
    assert len(failed) > 20 and set(failed["faults"]) == {"kill"} and not failed["injected"].any()
    report = (result.path / "report.md").read_text()
    assert "failed during the fault kill (2 times, for" in report and f"{len(failed)} got HTTP 503" in report


@pytest.mark.slow
def test_a_target_that_cannot_start_again_has_crashed(run):
    target = TARGET | {"command": [*family.COMMAND, "once"]}
    result = run(targets=[target], faults=[on("t", "restart", 0.3)], load={"duration": "1500ms"}, calm=False, **PATIENT)
    assert result.verdict == "fail" and result.summary["targets"]["t"]["crash"]["status"] == 1
    assert "FileExistsError" in (result.path / "logs" / "1-t.log").read_text()


@pytest.mark.slow
def test_a_server_that_no_signal_would_reach_is_refused(run, mock):
    port = free_port()
    asks_a_daemon = (
        f"import time, urllib.request; urllib.request.urlopen('{mock(lambda _: mock(port=port) and http()).url}')"
    )
    client = [sys.executable, "-c", f"{asks_a_daemon}; time.sleep(60)"]
    with pytest.raises(Refusal, match=r"cannot reach t: .*docker run"):
        run(targets=[TARGET | {"command": client, "url": f"http://127.0.0.1:{port}"}], faults=[on("t", "pause", 1)])


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_after_a_signal_nothing_is_left_stopped_and_the_undo_has_run_once(tmp_path, mock, number):
    deploy = {
        "kind": "command",
        "command": "sh -c 'echo $$ > deploying; exec sleep 60'",
        "undo": "sh -c 'echo undoing; sleep 0.1; echo still undoing; echo once >> undone'",
    }
    file = scenario_file(
        tmp_path,
        targets=[{"url": mock().url}],
        services=[{"name": "store", "command": family.COMMAND}],
        faults=[on("store", "pause", 0.2), deploy],
        load={"rate": 20, "duration": "60s"},
        cold_start=True,
    )
    process = start("run", file, "--out", "out")
    wait_for(lambda: Path("deploying").exists() and all(each.status() == "stopped" for each in family.members()))
    everyone = [*process.children(recursive=True), psutil.Process(int(Path("deploying").read_text()))]
    assert len(family.members()) == 2 and set(family.members()) < set(everyone)
    process.send_signal(number)
    result = finish(process)
    all_gone(everyone)
    assert Path("undone").read_text() == "once\n"
    if number != signal.SIGKILL:
        interrupted, incomplete = summary_of(tmp_path / "out")["problems"]
        assert (result.returncode, interrupted) == (3, "The run was interrupted.") and "have no record" in incomplete
