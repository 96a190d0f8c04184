import tempfile

import numpy as np
import pytest

from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import read_scenario
from recstress.taxonomy import REQUEST
from support.commands import scenario_file, within_chance

REQUESTS_ALONE = {"url": "http://127.0.0.1:1", "protocol": "http", "recommend": {"path": "/", "items": "@"}}


@pytest.fixture
def planned(tmp_path):
    rows = [f"{1_700_000_000 + 60 * n},u{n},i{n % 7},{'view' if n % 2 else 'request'}\n" for n in range(500)]
    (tmp_path / "log.csv").write_text("time,user,item,kind\n" + "".join(rows))

    def plan(overrides=None, **settings):
        with tempfile.TemporaryFile() as spool:
            scenario, inputs, _ = gather(read_scenario(scenario_file(tmp_path, **settings), overrides), spool)
            made = Plan(scenario, inputs, spool)
            rows = np.concatenate(list(made.chunks([0])))
            assert made.counts()[0] == len(rows)
            return rows

    return plan


def test_the_log_says_what_is_sent_and_the_shape_says_when(planned):
    steps = [{"rate": 100, "duration": "2s"}, {"rate": 1000, "duration": "2s"}]
    rows = planned(load={"shape": "steps", "steps": steps, "log": "log.csv"})
    assert rows["user"].tolist() == [f"u{n % 500}" for n in range(len(rows))]
    assert within_chance((rows["due"] < 2).sum(), 200)
    assert within_chance((rows["due"] >= 2).sum(), 2000)
    assert (np.diff(rows["time_ms"]) > 0).all()


@pytest.mark.parametrize("load", [{}, {"log": "log.csv"}], ids=["simulated", "logged"])
def test_the_rate_is_what_is_sent(planned, load):
    rows = planned(load={"rate": 100, "duration": "10s"} | load, targets=[REQUESTS_ALONE])
    assert within_chance(len(rows), 1000)
    assert set(rows["kind"]) == {REQUEST}


def test_a_rate_on_the_command_line_paces_a_replay(planned):
    assert within_chance(len(planned(Overrides(replay="log.csv", rate=30), load={"duration": "4s"})), 120)
