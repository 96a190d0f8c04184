"""What a timeline draws of a run that was cut short, and of one with several calls."""

import pytest

from recstress.analyze.run.summary import summarise
from recstress.records.manifest import INTERRUPTED
from recstress.report.charts.timeline import timelines
from support.pages import paged_run
from support.synthetic import synthetic

FAULTS = [
    {"kind": "reset", "name": "reached", "share": 0.1, "from": "8s", "until": "100s"},
    {"kind": "reset", "name": "never reached", "share": 0.1, "from": "200s"},
]


def figures(folder):
    targets = summarise(folder).targets
    return {chart.title: chart.figure for chart in timelines(targets, targets, folder.scenario, folder.manifest)}


def marks(figure):
    return {shape["label"]["text"]: shape for shape in figure["layout"]["shapes"]}


def values(figure, name):
    (trace,) = (trace for trace in figure["data"] if trace["name"] == name)
    return trace["y"]


@pytest.mark.parametrize("manifest", [{"problems": [INTERRUPTED]}, {"stopped_early": {"t": "it had lost"}}])
def test_a_run_that_was_cut_short_is_drawn_up_to_its_stop(tmp_path, manifest):
    folder = synthetic(tmp_path / "run", missing=700_000, manifest=manifest, load={"duration": "2h"}, faults=FAULTS)
    figure = figures(folder)["t"]
    assert figure["layout"]["xaxis"]["range"] == pytest.approx([0, 10], abs=0.3)
    assert marks(figure)["stopped at 10 s"]["x0"] == marks(figure)["reached"]["x1"] == pytest.approx(9.99)
    assert "never reached" not in marks(figure)
    assert values(figure, "planned") == pytest.approx([100] * 20, rel=0.03)


def test_a_target_that_had_its_whole_turn_before_the_interruption_has_no_mark(tmp_path):
    figure = figures(synthetic(tmp_path / "run", manifest={"problems": [INTERRUPTED]}, load={"duration": "11s"}))["t"]
    assert (figure["layout"]["xaxis"]["range"], list(marks(figure))) == ([0, 11], ["deadline"])


def test_each_call_has_its_own_requests_deadline_errors_and_lists(tmp_path):
    found = figures(paged_run(tmp_path / "run"))
    assert list(found) == ["t", "t/home", "t/feed", "t/similar"]
    deadlines = {name: marks(figure)["deadline"]["y0"] for name, figure in found.items() if marks(figure)}
    assert deadlines == {"t/feed": 100, "t/similar": 250}
    assert [sum(values(found[name], "late (408)")) for name in ("t/feed", "t/similar")] == [0, 10]
    assert values(found["t/feed"], "requests") == pytest.approx([20] * 20)
    assert values(found["t/feed"], "commonest list") == [0.02, 0.02, 1, 1]
    assert values(found["t/similar"], "commonest list") == [0.02] * 4
