"""Each page's commands, scenarios and programs, run in order in an empty folder."""

import re
import shlex
import subprocess
import sys

import pytest

from recstress.cli.arguments import parser
from recstress.records.writer import SCHEMA
from recstress.scenario import faults, gates, load, model, targets, world
from recstress.scenario.read import built_ins, read_scenario
from recstress.taxonomy import FLAGS, REASONS
from support.commands import ROOT, cli
from support.servers import http

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These have tests of their own. Here their arguments are only parsed.
RUN_ELSEWHERE = re.compile(r"recstress (paper|worker|serve|run (demo|examples/)|.*--remote-workers)")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_what_a_page_shows_works(page, tmp_path, mock, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "a-token")
    (tmp_path / "scenarios").symlink_to(ROOT / "scenarios")
    text = page.read_text().replace("http://127.0.0.1:8081", mock().url)
    text = text.replace("http://127.0.0.1:8088", mock(lambda request: http(b'{"data": [{"id": "A-2"}]}')).url)
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for language, name, block in re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        (file := tmp_path / (name or f"block.{language}")).write_text(block)
        if language == "toml":
            assert read_scenario(file).targets
        elif language == "python" and not name:
            assert subprocess.run([sys.executable, file], capture_output=True, check=True).stdout
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            if program == "make":
                subprocess.run(["make", "--dry-run", "-C", ROOT, *words], capture_output=True, check=True)
            elif RUN_ELSEWHERE.match(line):
                assert parser().parse_args(words).command == words[0]
            elif program != "pip":
                result = cli(*words, program=program, status=None)
                assert result.returncode in (0, 3), line + result.stdout + result.stderr  # 3: this machine was too busy


def test_every_public_name_is_in_the_manual():
    manual = " ".join(page.read_text() for page in PAGES)
    tables = [
        model.Scenario,
        model.Toxiproxy,
        *load.SHAPES,
        load.Burst,
        load.Mix,
        world.World,
        world.Clicks,
        *faults.KINDS,
        gates.Gates,
    ]
    tables += [targets.Target, targets.Behaviour, targets.Service, targets.Recommend]
    keys = {field.alias or name for table in tables for name, field in table.model_fields.items()}
    names = {*keys, *REASONS, *FLAGS, *SCHEMA.names, *built_ins()}
    assert [name for name in names if not re.search(rf"\b{name}\b", manual)] == []
