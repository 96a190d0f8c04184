"""Many runs over time."""

import json

import numpy as np
import pytest

from recstress.analyze.statistics.change_points import steps
from support.commands import cli
from support.synthetic import nights

P50 = "the time in which 50% of requests are answered"


def found_in(values):
    return [
        step.at for step in steps(np.array(values), np.zeros(len(values)), lambda a, b: abs(b / a - 1) > 0.1, 0.002)
    ]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([20] * 12, []),
        ([20] * 7 + [24] * 5, [7]),
        ([20] * 10 + [24] * 2, [10]),
        ([20] * 11 + [40], []),
        ([20] * 4 + [60] + [20] * 7, []),
        ([20, 60, 20, 20, 20, 20, 20] + [24] * 5, [7]),
        ([20] * 10 + [26] * 8 + [20] * 10, [10, 18]),
    ],
)
def test_steps_among_noise_and_wild_nights(levels, expected):
    dice = np.random.default_rng(0)
    assert sum(found_in(levels * dice.lognormal(0, 0.015, len(levels))) == expected for _ in range(40)) >= 38


def test_noisy_nights_show_no_step():
    dice = np.random.default_rng(0)
    assert sum(bool(found_in(dice.lognormal(3, 0.15, 12))) for _ in range(300)) <= 3


def test_the_run_at_which_latency_rose_is_named_with_its_tags(tmp_path):
    rising, level = nights(tmp_path / "a", [20] * 7 + [24] * 5), nights(tmp_path / "b", [20] * 12)
    said = cli("trend", *rising[::-1], "--out", "up").stdout
    assert f"From the run night-8 (commit=c8) on, t got worse: {P50} rose from 20" in said
    changes = json.loads((tmp_path / "up" / "trend.json").read_text())["changes"]
    assert {(each["run"], each["worse"]) for each in changes} == {("night-8", True)}
    assert json.loads(cli("trend", *level, "--json").stdout)["changes"] == []
    assert "2 to 1,000 run folders" in cli("trend", level[0], level[0], status=2).stderr


@pytest.mark.parametrize("earlier", [1, 8])
def test_a_newest_run_that_is_far_slower_is_named(tmp_path, earlier):
    line = cli("trend", *nights(tmp_path / "a", [2] * earlier + [60])).stdout.splitlines()[-2]
    assert f"In the newest run, night-{earlier + 1}" in line and f"{P50} rose from" in line


def test_a_damaged_folder_is_left_out(tmp_path):
    folders = nights(tmp_path / "a", [20] * 5)
    (folders[1] / "manifest.json").write_text("{")
    next(folders[2].glob("records/*")).write_bytes(b"PAR1")
    found = json.loads(cli("trend", *folders, "--json").stdout)
    assert [run["name"] for run in found["runs"]] == ["night-1", "night-4", "night-5"]
    assert sum("is left out" in note for note in found["notes"]) == 2
