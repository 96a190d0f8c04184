"""The command in surroundings that are not a terminal's."""

import os
import subprocess
import sys

import pytest

from support.commands import BIN, cli, scenario_file, summary_of


def in_shell(line):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, env=environment, timeout=120)


@pytest.mark.slow
def test_the_status_is_the_verdict_though_nobody_reads_the_output(tmp_path):
    scenario_file(tmp_path, deadline="5s", load={"rate": 1000, "duration": "1s"}, targets=[{"algorithm": "recency"}])
    closed = in_shell("recstress run scenario.toml --out run <&- >&-")
    assert (closed.returncode, closed.stderr) == (0, "")
    unread = in_shell("set -o pipefail; recstress report run 2>&1 | true")
    assert unread.returncode == 0


def test_an_interruption_during_the_imports_gives_no_traceback():
    program = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
class Interrupter:
    def find_spec(self, name, *_):
        if name == "recstress.cli.arguments":
            os.kill(os.getpid(), signal.SIGINT)
sys.meta_path.insert(0, Interrupter())
from recstress.cli.main import main
sys.exit(main(["scenarios"]))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (3, "recstress: interrupted\n")


@pytest.mark.slow
def test_a_folder_with_a_name_that_the_locale_cannot_spell(tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    (folder := tmp_path / "grün").mkdir()
    (folder / "log.csv").write_text(
        "time,user,item\n" + "".join(f"{1.7e12 + 9 * n:.0f},{n % 9},{n % 7}\n" for n in range(99))
    )
    file = scenario_file(folder, load={"shape": "replay", "log": "log.csv"}, targets=[{"algorithm": "recency"}])
    cli("run", file, "--out", folder / "lauf-ä", env=ascii_only, status=None)
    assert summary_of(folder / "lauf-ä")["complete"]


def test_a_path_that_is_not_utf_8_is_refused():
    assert "is not UTF-8" in cli("run", "--target", "recency", "--out", os.fsdecode(b"gr\xfcn"), status=2).stderr
