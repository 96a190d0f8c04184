import os
import re
import subprocess
import sys

import pytest

from recstress.children import free_port
from recstress.scenario.read import built_ins, read_scenario
from recstress.taxonomy import KINDS
from support.commands import cli, scenario_file


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "smok"], "did you mean smoke?"),
        (["run", "--target", "recent"], "did you mean recency?"),
        (["run", "--duration", "10"], "has no unit"),
        (["run", "--rate", "-1"], "not a number above 0"),
        (["run", "--workers", "0"], "1 to 256 workers"),
        (["run", "--speed", "2"], "add --replay"),
        (["run", "--replay", "missing.log"], "missing.log: No such file"),
        (["report", "."], "no run folder"),
        (["ctr", "missing.csv", "--baseline", "a"], "missing.csv"),
        (["serve", "recency", "--port", "99999"], "choose another --port"),
        (["init", "nowhere/s.toml"], "nowhere/s.toml"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_exits_2_and_leaves_nothing(tmp_path, words, message):
    assert message in cli(*words, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_target_that_is_not_there_exits_2():
    assert "nothing accepts connections" in cli("run", "--target", f"http://127.0.0.1:{free_port()}", status=2).stderr


def test_a_terminal_that_knows_only_ascii(tmp_path):
    (tmp_path / "counts.csv").write_text("system,requests,clicks\nalt,100,1\ngrün,100,2\n")
    assert (
        "gr\\xfcn"
        in cli("ctr", "counts.csv", "--baseline", "alt", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    )


def test_scenarios_lists_each_with_a_line():
    assert [line.split()[0] for line in cli("scenarios").stdout.splitlines()] == list(built_ins())


def test_init_writes_a_scenario_that_works_and_never_overwrites():
    cli("init")
    assert set(re.findall(r"^candidate: (.*)", cli("check", "scenario.toml").stdout, re.MULTILINE)) == set(KINDS)
    assert "never overwritten" in cli("init", "--like", "outage", status=2).stderr


def test_init_takes_the_mix_publishers_and_curve_from_a_log(tmp_path):
    hours = [*range(24), *range(6), 9, 9]  # the log covers the first six hours twice
    publishers, kinds = ['"b ""x"""', "a", "a", "a"], ["request", "view"]
    rows = [
        f"2024-01-0{1 + (24 <= n < 30)} {hour:02}:00,u{n},i{n % 5},{publishers[n % 4]},{kinds[n % 2]}\n"
        for n, hour in enumerate(hours)
    ]
    (tmp_path / "log.csv").write_text("time,who,item,site,kind\n" + "".join(rows))
    cli("init", "--from", "log.csv", "--column", "user=who")
    scenario = read_scenario("scenario.toml")
    assert scenario.mix.weights == [16, 16, 0]
    assert scenario.load.hourly == [1] * 9 + [3] + [1] * 14
    assert [(each.id, each.share) for each in scenario.world.publishers] == [("a", 24), ('b "x"', 8)]
    cli("run", "scenario.toml", "--duration", "1s", "--out", "run", status=None)
    assert (tmp_path / "run" / "summary.json").exists()


def test_the_callers_process_stays_unpatched(tmp_path):
    """In a process of its own, since other tests import gevent."""
    file = scenario_file(tmp_path, load={"duration": "200ms"}, targets=[{"algorithm": "recency"}])
    program = """
import sys, recstress
print(recstress.run_scenario(sys.argv[1], out="run").summary["complete"], {"locust", "gevent"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program, file], text=True).strip() == "True set()"
