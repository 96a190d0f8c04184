"""A pass says what was not judged, and how to get it."""

import json
from xml.etree import ElementTree

import pytest

from support.commands import cli, scenario_file
from support.learner import Learner, target_at, write_views
from support.synthetic import synthetic

GAP = "Not judged: whether the lists degrade under load, because"


def test_each_form_of_a_runs_verdict_says_that_the_lists_were_not_checked(tmp_path):
    synthetic(tmp_path / "run", calm=False)
    line = cli("report", "run").stdout.splitlines()[-2]
    assert line.startswith("PASS: t answered every request in time. Not judged")
    assert GAP in line and "calm = true" in line
    assert GAP in (tmp_path / "run" / "report.html").read_text().partition("</h1>")[0]
    assert GAP in (tmp_path / "run" / "report.md").read_text().partition("\n## ")[0]
    suite = ElementTree.parse(tmp_path / "run" / "junit.xml").getroot()
    assert [case.get("name") for case in suite.iterfind(".//testcase[skipped]")] == ["degraded"]
    assert suite.get("skipped") == "1"


@pytest.mark.slow
@pytest.mark.parametrize("words", [["capacity", "--max-rate", 60], ["sweep", "--vary", "rate", "--values", "50,60"]])
def test_a_study_says_it_too(tmp_path, mock, words):
    load = {"log": write_views(), "rate": 60, "duration": "1s"}
    file = scenario_file(tmp_path, load=load, deadline="2s", calm=False, targets=[target_at(mock(Learner()))])
    assert GAP in cli(words[0], file, *words[1:], "--out", "out").stdout.splitlines()[-2]
    assert "degraded" in json.dumps(json.loads((tmp_path / "out" / f"{words[0]}.json").read_text()))
