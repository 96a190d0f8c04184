"""`assignment = "mirror"`: what is planned."""

import tempfile
from collections import Counter

import numpy as np
import pytest

from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.scenario.model import Scenario
from recstress.taxonomy import REQUEST
from support.learner import IMPRESSION, RECOMMEND, write_views

SAME = ["due", "kind", "seq", "user", "item", "effects"]


def planned(assignment, names, worker=0, workers=1):
    calls = {"url": "http://127.0.0.1:1", "protocol": "http", "recommend": RECOMMEND, "impression": IMPRESSION}
    scenario = Scenario.model_validate(
        {
            "assignment": assignment,
            "load": {"log": write_views(users=1500), "rate": 300, "duration": "4s"},
            "targets": [{"name": name, **calls} for name in names],
            "faults": [{"kind": "reset", "share": 0.2}],
        }
    )
    with tempfile.TemporaryFile() as spool:
        scenario, inputs, _ = gather(scenario, spool, draw=1)
        plan = Plan(scenario, inputs, spool)
        return plan, plan.counts(), np.concatenate(list(plan.chunks(scenario.groups[0], worker, workers)))


@pytest.mark.parametrize("workers", [1, 2])
def test_each_target_gets_what_it_would_get_alone_and_none_is_always_first(workers):
    plan_alone, (count,), alone = planned("each", "a", 0, workers)
    plan, counts, rows = planned("mirror", "abc", 0, workers)
    assert counts == [count] * 3
    assert plan.inputs.witnesses == plan_alone.inputs.witnesses
    assert alone["effects"].any()
    for target in range(3):
        assert rows[rows["target"] == target][SAME].tolist() == alone[SAME].tolist()
    assert (np.diff(rows["due"]) >= 0).all()
    orders = Counter(map(tuple, rows["target"][rows["kind"] == REQUEST].reshape(-1, 3).tolist()))
    assert len(orders) == 6
    assert min(orders.values()) > orders.total() / 9
