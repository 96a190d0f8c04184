"""The reports of real runs, with the HTML in Chromium."""

import contextlib
import csv
import json
import os
import pty
import re
import shutil
import subprocess
from xml.etree import ElementTree

import msgspec
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from recstress.analyze.run.gates import Gate
from recstress.report.sentences.verdicts import gate_texts
from recstress.report.text import count, ms, percent
from recstress.verdict import Verdict
from support.browser import opened
from support.commands import BIN, cli, scenario_file, summary_of
from support.servers import http


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A run's folder and what it printed. One target holds, one is late, and both meet resets."""
    folder = tmp_path_factory.mktemp("shared")
    scenario = scenario_file(
        folder,
        give_up="1s",
        load={"rate": 300, "duration": "3s"},
        mix={"recommendation_request": 50, "impression": 47, "item_update": 3},
        targets=[
            {"algorithm": "recency"},
            {"algorithm": "georec", "behaviour": {"service_time": "80ms", "service_spread": 0.5, "workers": 100}},
        ],
        faults=[{"kind": "reset", "share": 0.2, "from": "1s", "until": "2s"}],
    )
    return folder / "run", cli("run", scenario, "--out", folder / "run", status=1).stdout


def test_the_charts_are_drawn_with_the_runs_numbers(shared):
    records = pd.read_parquet(shared[0] / "records").query("target == 'recency' and kind == 'recommendation_request'")
    with opened(shared[0] / "report.html") as page:
        charts = page.evaluate(
            "[...document.querySelectorAll('.chart')].map(c => ({data: c.data, range: "
            "c._fullLayout.yaxis.range, marks: c.querySelectorAll('.point, .js-line').length}))"
        )
        titles = page.evaluate("[...document.querySelectorAll('.chart')].map(chart => chart.ariaLabel)")
        assert page.locator("#section-2 li").last.bounding_box()["y"] < 768
    assert len(charts) == 5
    spread = titles.index("Response times up to 250 ms")
    assert all(chart["marks"] for chart in charts)
    timeline, histogram = (
        {trace["name"]: trace for trace in charts[place]["data"]} for place in (titles.index("recency"), spread)
    )
    assert sum(timeline["broken (455)"]["y"]) == (records["code"] == 455).sum() > 0
    assert max(filter(None, timeline["p99"]["y"])) <= records["latency_ms"].max()
    assert sum(histogram["recency"]["y"]) == (records["latency_ms"] <= 250).sum()
    assert 10 ** charts[spread]["range"][1] > max(histogram["recency"]["y"])
    assert histogram["recency"]["line"]["color"] == timeline["answered"]["line"]["color"]


@pytest.mark.slow
def test_the_demo_shows_a_loud_failure_and_a_silent_one(tmp_path):
    cli("run", "demo", "--out", "run", status=None)
    targets = summary_of(tmp_path / "run")["targets"]
    missed = {name: {g["name"] for g in each["gates"] if g["verdict"] == "fail"} for name, each in targets.items()}
    assert not missed["healthy"]
    assert "degraded" in missed["falls-back"]
    silent = targets["falls-back"]
    assert targets["scales-late"]["errors"]["408"] > 3 * silent["errors"]["408"]
    (log,) = (tmp_path / "run" / "logs").glob("*falls-back.log")
    fallbacks = int(re.search(r"(\d+) requests got the fallback", log.read_text())[1])
    assert silent["lists"]["degraded"] == pytest.approx(fallbacks / silent["requests"], abs=0.05)
    cost = r"Through its worse lists, falls-back earned [\d.]+% .*fewer simulated clicks than healthy"
    assert re.search(cost, (tmp_path / "run" / "report.md").read_text())
    with opened(tmp_path / "run" / "report.html") as page:
        assert page.locator(".chart").count() == 6
        assert page.locator("#section-2 li").first.bounding_box()["y"] < 768


def test_timelines_share_their_scales_and_their_zoom(shared):
    axes = ["xaxis", "yaxis", "yaxis2", "yaxis3"]
    ranges = f"[...document.querySelectorAll('.linked')].map(chart => {axes}.map(axis => chart.layout[axis].range))"
    with opened(shared[0] / "report.html") as page:
        first, second = page.evaluate(ranges)
        assert first == second
        (chart := page.locator(".linked").first).scroll_into_view_if_needed()
        box = chart.locator(".nsewdrag").nth(1).bounding_box()
        page.mouse.move(box["x"] + 300, box["y"] + 40)
        page.wait_for_selector(".hoverlayer .legend")
        hover = page.locator(".hoverlayer .legend").text_content()
        assert re.search(r"^[\d.]+ s", hover) and all(
            unit in hover for unit in (" ms", " messages a second", " requests")
        )
        page.mouse.down()
        page.mouse.move(box["x"] + 600, box["y"] + 40, steps=5)
        page.mouse.up()
        page.wait_for_function("document.querySelectorAll('.linked')[1].layout.xaxis.range[0] > 0")
        zoomed, other = page.evaluate(ranges)
        assert zoomed == other != first
        colours = page.evaluate("document.querySelector('.linked').data.map(t => (t.line ?? t.marker).color)")
        assert len(set(colours)) == len(colours)


def test_a_fault_that_hit_both_targets_is_told_of_both(shared):
    (line,) = (line for line in shared[1].splitlines() if "Under the fault reset," in line)
    assert "to recency" in line and "to georec" in line


def test_all_formats_agree(shared):
    folder, terminal = shared
    summary, html = summary_of(folder), (folder / "report.html").read_text()
    shown = [
        [re.split(r"\s{2,}", line.strip()) for line in terminal.splitlines()],
        [
            [cell.strip(" ✅❌⚠️") for cell in line.split("|")[1:-1]]
            for line in (folder / "report.md").read_text().splitlines()
        ],
        [[re.sub("<.*?>", "", cell) for cell in re.findall("<td.*?</td>", row)] for row in re.findall("<tr>.*", html)],
    ]
    cases = {
        (case.get("classname"), case.get("name")): case
        for case in ElementTree.parse(folder / "junit.xml").iter("testcase")
    }
    for name, target in summary["targets"].items():
        counts = [target["requests"], target["ok"], *target["errors"].values()]
        rows = [
            [name, *map(count, counts), percent(target["error_rate"]), count(sum(target["injected"].values()))],
            [name, *(ms(target["latency_ms"][key]) for key in ("p50", "p95", "p99", "mean", "min", "max", "sd"))],
            *(
                [name, gate["name"], *gate_texts(msgspec.convert(gate, Gate)), gate["verdict"]]
                for gate in target["gates"]
                if not gate["by_default"] or gate["verdict"] != "pass"
            ),
        ]
        assert not [row for row in rows for table in shown if row not in table]
        for gate in target["gates"]:
            (detail,) = cases.pop((name, gate["name"]))
            assert detail.tag == {"pass": "system-out", "fail": "failure", "inconclusive": "error"}[gate["verdict"]]
            assert detail.text.startswith("value {}, limit {}".format(*gate_texts(msgspec.convert(gate, Gate))))
        for gate in target["not_judged"]:
            assert cases.pop((name, gate))[0].tag == "skipped"
    assert not cases


def test_reports_are_made_again_from_the_folder_alone(shared, tmp_path):
    made = ("summary.json", "report.html", "report.md", "junit.xml")
    shutil.copytree(shared[0], tmp_path / "moved", ignore=lambda *_: made)
    cli("report", "moved", status=None)
    assert all((tmp_path / "moved" / name).read_bytes() == (shared[0] / name).read_bytes() for name in made)


def test_a_value_that_misses_its_limit_never_looks_equal_to_it():
    gate = Gate("p99", None, "ms", limit=100, at_least=False, value=100.004, unbounded=False, verdict=Verdict.FAIL)
    assert gate_texts(gate) == ("100.004 ms", "≤ 100 ms")
    assert percent(0.99999) == "99.999%"


@pytest.mark.slow
def test_hostile_text_stays_text(tmp_path, mock):
    name = "=1+1|</script><script>alert(1)</script>\x1b[31m[b]*x*[l](u)<a href=//x>y</a>"
    replies = [
        lambda request: http(f"{name}\x1b]0;title\x07\x00".encode()),
        lambda request: http(json.dumps([name]).encode()),
    ]
    described = {"protocol": "http", "recommend": {"path": "/", "items": "@"}}
    targets = [{"name": name + str(n), "url": mock(reply).url, **described} for n, reply in enumerate(replies)]
    file = scenario_file(
        tmp_path,
        name=name,
        deadline="2s",
        load={"duration": "1s"},
        targets=targets,
        faults=[{"kind": "reset", "share": 0.1, "name": name}],
    )
    results = [cli("run", file, "--out", "run", status=1), cli("check", file, status=1), cli("compare", "run")]
    cli("export", "run", "--csv", "records.csv")
    visible, folder = name.replace("\x1b", "\\x1b"), tmp_path / "run"
    assert all(
        visible in result.stdout and not re.search("[\x00\x07\x1b]", result.stdout + result.stderr)
        for result in results
    )
    assert next(ElementTree.parse(folder / "junit.xml").iter("testcase")).get("classname") == visible + "0"
    tokens = [
        child
        for token in MarkdownIt().enable("table").parse((folder / "report.md").read_text())
        for child in token.children or []
    ]
    assert {token.type for token in tokens} <= {"text", "strong_open", "strong_close", "code_inline"}
    assert all(
        token.content.startswith("recstress ") or token.content.isidentifier()
        for token in tokens
        if token.type == "code_inline"
    )
    assert visible + "0" in [token.content.replace("\u2060", "") for token in tokens]
    with (tmp_path / "records.csv").open() as exported:
        cells = [cell for row in csv.reader(exported) for cell in row]
    assert f"'{visible}0" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@")) or "\x1b" in cell]
    with opened(folder / "report.html") as page:
        assert page.locator("td").first.inner_text() == visible + "0"
        assert page.locator("main a").count() == 0
        assert visible + "0" in page.locator(".legendtext").all_text_contents()


@pytest.mark.slow
def test_a_terminal_gets_a_live_display_and_a_log_gets_lines():
    ours, theirs = pty.openpty()
    words = ["run", "--target", "recency", "--duration", "6s"]
    with subprocess.Popen(
        [BIN / "recstress", *words], stdout=theirs, stderr=theirs, env={"TERM": "xterm", "PATH": os.environ["PATH"]}
    ):
        os.close(theirs)
        screen = b""
        with contextlib.suppress(OSError):
            while data := os.read(ours, 4096):
                screen += data
    os.close(ours)
    assert screen.count(b"messages:") > 5
    assert b"\x1b[2K" in screen
    assert re.fullmatch(r"(recency .* messages: .*\n){1,3}", cli(*words, status=None).stderr)
