"""Who the witnesses are, and what their visits do to the plan."""

import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.plan.witnesses.visits import Group
from recstress.scenario.read import read_scenario
from recstress.taxonomy import IMPRESSION, REQUEST
from support.commands import scenario_file, within_chance
from support.learner import IMPRESSION as VIEW
from support.learner import RECOMMEND, write_views

TARGET = {"name": "t", "url": "http://127.0.0.1:1", "protocol": "http", "recommend": RECOMMEND, "impression": VIEW}
LOAD = {"rate": 150, "duration": "10s"}


@pytest.fixture
def planned(tmp_path):
    with ExitStack() as stack:

        def plan(draw=1, **settings):
            spool = stack.enter_context(tempfile.TemporaryFile())
            file = scenario_file(tmp_path, **{"targets": [TARGET], "calm_rate": None} | settings)
            scenario, inputs, notes = gather(read_scenario(file), spool, draw=draw)
            made = Plan(scenario, inputs, spool)
            made.rows, made.notes, made.witnesses = (
                np.concatenate(list(made.chunks([0]))),
                " ".join(notes),
                inputs.witnesses,
            )
            assert len(made.rows) == made.counts()[0] and (np.diff(made.rows["due"]) >= 0).all()
            return made

        yield plan


def assert_each_visits_once(plan):
    """No witness is in the other traffic, and a loaded one tells its views and then asks once."""
    visits, theirs = plan.witnesses.visits, plan.rows["seq"] >= plan.first_witness
    assert len({visit.user for visit in visits}) == len(visits) >= 80
    assert not {visit.user for visit in visits} & set(plan.rows["user"][~theirs])
    for visit in plan.witnesses.of(Group.LOADED):
        kinds = plan.rows["kind"][plan.rows["user"] == visit.user].tolist()
        assert kinds == [IMPRESSION] * min(plan.witnesses.told, len(visit.items)) + [REQUEST]


@pytest.mark.parametrize(("users", "taken"), [(3000, False), (500, True)])
def test_a_log_spares_users_that_the_run_would_not_reach_and_the_rate_stays(planned, users, taken):
    plan = planned(load=LOAD | {"log": write_views(users=users)})
    assert_each_visits_once(plan)
    assert ("were taken out of the traffic" in plan.notes) == taken
    assert within_chance((plan.rows["kind"] == REQUEST).sum(), 1500)


def test_another_file_spares_a_replay_its_users(planned):
    Path("users.csv").write_text("user\n" + "".join(f"other-{number}\n" for number in range(900)))
    replay = {"shape": "replay", "log": write_views(), "speed": 300}
    plan = planned(load=replay, world={"users": "users.csv"})
    assert_each_visits_once(plan)
    assert ((plan.rows["seq"] < plan.first_witness) & (plan.rows["kind"] == REQUEST)).sum() == 2000
    assert "taken" not in plan.notes


def test_a_small_log_is_replayed_whole(planned):
    plan = planned(load={"shape": "replay", "log": write_views(users=100), "speed": 300})
    assert not plan.witnesses.apart and Counter(plan.rows["kind"].tolist()) == {REQUEST: 500, IMPRESSION: 500}


def test_simulated_witnesses_change_neither_the_rate_nor_the_mix(planned):
    plan = planned(load=LOAD | {"rate": 400}, mix={"recommendation_request": 1, "impression": 1})
    assert_each_visits_once(plan)
    assert all(within_chance((plan.rows["kind"] == kind).sum(), 2000) for kind in (REQUEST, IMPRESSION))


def test_each_run_draws_other_witnesses_for_the_same_traffic(planned):
    first, second = (planned(draw, load=LOAD | {"log": write_views(users=3000)}) for draw in (1, 2))
    ordinary = [plan.rows[plan.rows["seq"] < plan.first_witness][["due", "user", "item"]] for plan in (first, second)]
    assert ordinary[0].tolist() == ordinary[1].tolist()
    assert first.inputs.fingerprints == second.inputs.fingerprints
    users = [{visit.user for visit in plan.witnesses.of(Group.LOADED)} for plan in (first, second)]
    assert len(users[0] & users[1]) < len(users[0]) / 3


def test_a_short_fault_gets_more_than_its_share(planned):
    fault = {"kind": "latency", "latency": "50ms", "from": "10s", "until": "10.6s"}
    plan = planned(load={"rate": 300, "duration": "30s", "log": write_views(users=4000)}, faults=[fault])
    witnesses = plan.loaded_witnesses(plan.rows)
    assert (witnesses["effects"] != 0).mean() > 4 * 0.6 / 30
