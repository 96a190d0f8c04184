"""The price of harm, held against the hits that the same traffic earns without it."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from benchmarks.moving.kinds import NO_DEFECT, server_of, settings
from benchmarks.moving.virtual import virtual_run

from recstress.analyze.cost.hit_matching import Asked, Rules, View, score
from recstress.api import Run
from support.synthetic import LATE, synthetic

_USERS, _LISTS = 600, 3
_EMPTY = {"reason": "empty_list", "items": []}


@pytest.mark.parametrize(("kind", "defect"), [("learns", "popular"), ("learns", "poisoned"), ("explores", "category")])
def test_a_fallback_costs_what_the_healthy_server_earns_more(log, tmp_path, kind, defect):
    healthy, harmed = (
        virtual_run(settings(log, "http://127.0.0.1:1", 1), server_of(kind, each, 1), tmp_path / each)[0]
        for each in (NO_DEFECT, defect)
    )
    before, after = (run.summary["targets"]["t"]["offline"] for run in (healthy, harmed))
    truth = 1 - after["all"]["hits"] / before["all"]["hits"]
    low, high = after["lost_intervals"]["degraded"]
    assert low < truth < high < low + 0.16


@pytest.mark.parametrize(("code", "failure"), [("408", LATE), ("442", _EMPTY)])
@pytest.mark.parametrize("pattern", ["scattered", "an outage", "certain users"])
def test_a_failed_request_loses_no_hit_that_another_list_of_its_user_earns(tmp_path, code, failure, pattern):
    """Each user gets one list three times, and then views its first item."""
    dice = random.Random(1)
    requests = range(_USERS * _LISTS)
    failed = {
        "scattered": {index for index in requests if dice.random() < 0.3},
        "an outage": set(requests[600:1140]),
        "certain users": {index for index in requests if index // _LISTS % 10 < 3},
    }[pattern]

    def record(index, _):
        user = index // _LISTS
        items = [str(user % 50 + place) for place in range(6)]
        row = {"user": str(user), "item": "70", "time_ms": 1000 * index, "items": items}
        return row | failure if index in failed else row

    folder = synthetic(tmp_path / "run", len(requests), record, calm=False, load={"log": "views.csv"})
    views = [
        {"time_ms": 1000 * _LISTS * user + 5000, "publisher": "1", "user": str(user), "item": str(user % 50)}
        for user in range(_USERS)
    ]
    pq.write_table(pa.Table.from_pylist(views), folder.path / "views.parquet")
    found = Run(folder).summary["targets"]["t"]["offline"]
    assert found["lost"][code] == pytest.approx(1 - found["within_deadline"]["all"]["hits"] / _USERS, abs=0.03)


@pytest.mark.parametrize(("views", "offers"), [(1, [3]), (2, [1, 2]), (3, [1, 1, 1])])
def test_a_list_that_earns_a_later_view_of_the_item_was_not_spare(views, offers):
    asked = [Asked(second, "1", "u", "other", 1, ["a"], day=0) for second in range(3)]
    scored = score(asked, [View(10 + second, "1", "u", "a") for second in range(views)], Rules(100))
    assert list(scored.offers) == offers
