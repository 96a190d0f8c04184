"""Each page's commands, scenarios and programs, run in order in an empty folder."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from recstress.cli.arguments import parser
from recstress.records.writer import SCHEMA
from recstress.scenario import calls, faults, gates, load_shapes, login, mix, model, offline, targets, world
from recstress.scenario.faults.fault import Fault
from recstress.scenario.placeholders import FIELDS, LISTS
from recstress.scenario.read import built_ins, read_scenario
from recstress.taxonomy import ALL_FLAGS, REASONS
from support.commands import ROOT, cli, scenario_file
from support.grpc_server import GrpcShop
from support.servers import http
from support.shop import CLIENT, Shop

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These, or the examples that they use, have tests of their own. Here their arguments are only parsed.
RUN_ELSEWHERE = re.compile(
    r"recstress (paper|worker|serve|link|run demo|\w+ examples/|compare mlserver|.*--remote-workers)"
)
SETS_UP = re.compile(r"pip |python examples/|examples/mlserver/prepare.sh")
BLOCKS = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
BUSY_MACHINE = re.compile(r".*(generator|of the machine|may be chance).*")


def run_line(line):
    """A line must pass, or fail if its comment says so."""
    program, *words = shlex.split(line, comments=True)
    result = cli(*words, program=program, status=None)
    if result.returncode == 3 and (noise := BUSY_MACHINE.search(result.stdout)):
        pytest.skip(f"the machine was too busy for a verdict on `{line}`: {noise[0]}")
    assert result.returncode == line.endswith("# fails"), line + result.stdout + result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_shows_works(page, tmp_path, mock, monkeypatch, request):
    monkeypatch.setenv("SHOP_TOKEN", "a-token")
    monkeypatch.setenv("SHOP_SECRET", CLIENT[1])
    (tmp_path / "scenarios").symlink_to(ROOT / "scenarios")
    text = page.read_text().replace("http://127.0.0.1:8081", mock().url)
    text = text.replace("http://127.0.0.1:8088", mock(lambda request: http(b'{"data": [{"id": "A-2"}]}')).url)
    text = text.replace("http://127.0.0.1:8090", mock(Shop()).url)
    if "grpc://127.0.0.1:8091" in text:
        request.addfinalizer((shop := GrpcShop()).__exit__)
        text = text.replace("grpc://127.0.0.1:8091", shop.url)
    for language, name, block in BLOCKS.findall(text):
        if language in ("py", "diff"):
            continue
        (file := tmp_path / Path(name or f"block.{language}").name).write_text(block)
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
            elif not SETS_UP.match(line):
                run_line(line)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / link if link else page
        assert file.exists(), link
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_takes_from_the_examples_is_there(page):
    for language, name, block in BLOCKS.findall(page.read_text()):
        if name.startswith("examples/"):
            assert block in (ROOT / name).read_text()
        if language == "sh":
            assert [path for path in re.findall(r"\bexamples/\S+", block) if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\((docs/[^)#]*\.md)", part("../README", "Manual"))
    assert sorted(ROOT / link for link in linked) == PAGES[1:]


def keys(*tables):
    return {key for table in tables for key in table.fields()}


def part(page, heading=None):
    """A page, or its section under that heading."""
    text = (ROOT / "docs" / f"{page}.md").read_text()
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0] if heading else text


TABLES = {"load", "mix", "world", "clicks", "targets", "services", "faults", "gates", "toxiproxy"}
DOCUMENTED = {
    "top level": (keys(model.Scenario) - TABLES, [("scenarios", "Top level")]),
    "load": (keys(*load_shapes.SHAPES, load_shapes.Step, load_shapes.Burst), [("scenarios", "`[load]`")]),
    "mix": (keys(mix.Mix), [("scenarios", "`[mix]`")]),
    "world": (keys(world.World, world.Publisher), [("scenarios", "`[world]`")]),
    "gates": (keys(gates.Gates) - {"percentiles"}, [("gates", "`[gates]`")]),
    "behaviour": (keys(targets.Behaviour), [("targets", "Reference recommenders")]),
    "targets": (keys(targets.Target), [("targets",), ("calls",), ("grpc",)]),
    "calls": (keys(calls.Recommend, calls.Page), [("calls",)]),
    "login": (keys(login.Login), [("targets", "Logins")]),
    "placeholders": ({f"{{{name}{':N' * (name in LISTS)}}}" for name in FIELDS}, [("calls", "Placeholders")]),
    "services": (keys(targets.Service) - keys(targets.Started), [("faults", "Faults behind the recommender")]),
    "faults": (keys(Fault, *faults.KINDS), [("faults",)]),
    "toxiproxy": (keys(model.Toxiproxy), [("faults", "Getting Toxiproxy")]),
    "clicks": (keys(world.Clicks), [("scores", "The click model")]),
    "offline": (keys(offline.Offline), [("scores", "Hits")]),
    "reasons and flags": ({*REASONS, *ALL_FLAGS}, [("gates", "Errors"), ("gates", "Flags")]),
    "records": (set(SCHEMA.names) - set(ALL_FLAGS), [("run-folder", "Records")]),
    "built-ins": (set(built_ins()), [("scenarios", "Built in")]),
}


@pytest.mark.parametrize("topic", DOCUMENTED)
def test_every_public_name_is_in_its_part_of_the_manual(topic):
    names, places = DOCUMENTED[topic]
    text = " ".join(part(f"reference/{page}", *heading) for page, *heading in places)
    assert sorted(name for name in names if not re.search(rf"`{name}`|\b{name} = |\.{name}\]", text)) == []


@pytest.mark.slow
def test_a_fault_kind_a_measure_and_a_protocol_are_each_a_file_and_a_line(tmp_path, mock):
    shutil.copytree(ROOT / "harness", tmp_path / "harness")
    for language, name, block in BLOCKS.findall(part("architecture", "Adding to it")):
        if language == "diff":
            old, new = ("".join(line[1:] for line in block.splitlines(True) if line[0] != other) for other in "+-")
            assert len(re.findall(r"^\+", block, re.MULTILINE)) == 1 == (tmp_path / name).read_text().count(old)
            block = (tmp_path / name).read_text().replace(old, new)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(block)
    target = {
        "url": mock(lambda request: http(b"7\n8\n")).url,
        "protocol": "lines",
        "recommend": {"path": "/", "items": "@"},
    }
    settings = {
        "deadline": "4s",
        "load": {"duration": "1s"},
        "faults": [{"kind": "slow_close"}],
        "gates": {"slowish": 0.5},
    }
    words = ["sweep", scenario_file(tmp_path, targets=[target], calm=False, **settings), "--vary", "slow_close"]
    shown = cli(
        *words, "--values", "0,10ms", "--out", "out", env=os.environ | {"PYTHONPATH": str(tmp_path / "harness")}
    )
    level = json.loads((tmp_path / "out" / "sweep.json").read_text())["targets"]["target"][1]
    assert (level["verdict"], level["error_rate"], level["gates"][1]["name"]) == ("pass", 0, "slowish")
    assert "over half the deadline" in shown.stdout
