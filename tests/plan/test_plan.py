import numpy as np
import pytest

from recstress import Refusal
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.clicks import draw_clicks
from recstress.plan.flags import flag_lists, slots_of
from recstress.plan.plan import Plan
from recstress.plan.traffic.simulated_users import taste
from recstress.plan.traffic.source import Inputs
from recstress.scenario.model import Scenario
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, REQUEST
from recstress_targets.algorithms import Recency, View
from support.commands import within_chance


def plan_of(**settings):
    return Plan(Scenario.model_validate({"targets": [{"algorithm": "recency"}]} | settings), Inputs())


def slots(plan, requests, lists, answered_ms):
    return slots_of(plan.catalogue, requests, lists, keys_of([item for items in lists for item in items]), answered_ms)


def rows_of(plan, *share):
    return np.concatenate(list(plan.chunks(plan.scenario.groups[0], *share)))


def test_the_seed_decides_the_plan_for_any_number_of_workers():
    whole = rows_of(plan_of(seed=3)).tolist()
    shares = [row for worker in range(3) for row in rows_of(plan_of(seed=3), worker, 3).tolist()]
    assert sorted(shares, key=lambda row: row[0]) == whole != rows_of(plan_of(seed=4)).tolist()
    assert plan_of(seed=3).counts() == [len(whole)]


def test_the_world_has_the_scenarios_shares():
    rows = rows_of(plan_of(load={"rate": 5000, "duration": "20s"}))
    assert within_chance((rows["kind"] == REQUEST).sum(), len(rows) * 136 / 1001)
    assert (rows["user"] == 0).mean() == pytest.approx(0.224, abs=0.02)
    assert (rows["item"] == 0).mean() == pytest.approx(0.078, abs=0.01)
    assert (rows["publisher"] == 1677).mean() == pytest.approx(0.51, abs=0.02)
    assert (rows["read0"] >= 0).mean() > 0.5


def test_each_publisher_has_its_own_flow_and_its_own_pages_that_are_no_item():
    rows = rows_of(plan_of(load={"rate": 5000, "duration": "20s"}, mix={"impression": 1}))
    for publisher, distinct, no_item in ((1677, 45, 0), (596, 49, 0), (694, 38, 0.84)):
        own = rows[rows["publisher"] == publisher]
        hundreds = own["item"][~own["no_item"]][:1000].reshape(-1, 100)
        assert np.mean([len(set(items)) for items in hundreds]) == pytest.approx(distinct, abs=4)
        assert own["no_item"].mean() == pytest.approx(no_item, abs=0.03)


def test_a_figure_for_the_whole_world_replaces_those_of_the_default_publishers():
    assert not rows_of(plan_of(world={"no_item": 0}))["no_item"].any()


def test_articles_appear_and_age_and_a_burst_goes_to_one():
    load = {"shape": "diurnal", "rate": 2000, "days": 2, "bursts": [{"day": 2, "hour": 12, "factor": 5}]}
    rows = rows_of(plan_of(load=load))
    assert np.median(rows["item"][-2000:]) - np.median(rows["item"][:2000]) > 150
    burst = rows["item"][(rows["due"] > 7.5) & (rows["due"] < 7.5 + 10 / 48)].astype(int)
    assert np.unique(burst, return_counts=True)[1].max() / len(burst) == pytest.approx(0.8, abs=0.05)


def test_a_split_shares_requests_and_copies_notifications():
    targets = [
        {"name": "a", "algorithm": "recency"},
        {"name": "b", "algorithm": "recency", "first_day": 2, "away_days": [3]},
    ]
    plan = plan_of(assignment="split", targets=targets, load={"shape": "diurnal", "rate": 2000, "days": 4})
    rows = rows_of(plan)
    day, requests = plan.timeline.day(rows["time_ms"]), rows["kind"] == REQUEST
    assert set(day[rows["target"] == 1]) == {2, 4}
    assert len(set(rows["seq"][requests])) == requests.sum()
    shared = rows[day == 2]
    assert within_chance(shared["target"][shared["kind"] == REQUEST].sum(), (shared["kind"] == REQUEST).sum() / 2, 0.5)
    assert shared["target"][shared["kind"] == IMPRESSION].mean() == 0.5


def test_too_many_messages_are_refused():
    with pytest.raises(Refusal, match="at most 100,000,000 messages"):
        plan_of(load={"rate": 100_000, "duration": "1h"})


def test_jitter_across_the_deadline_dooms_its_share():
    plan = plan_of(load={"rate": 3000}, faults=[{"kind": "latency", "latency": "80ms", "jitter": "40ms"}])
    least = np.array([plan.routing.of(mask)[0].effect.least_ms for mask in rows_of(plan)["effects"].tolist()])
    assert (least >= 100).mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize(
    ("load", "weights"),
    [
        (
            {"shape": "steps", "steps": [{"rate": rate, "duration": "1s"} for rate in (100, 800, 0, 300)]},
            [100, 800, 0, 300],
        ),
        ({"shape": "ramp", "rate": 800, "duration": "4s"}, [100, 300, 500, 700]),
        ({"shape": "diurnal", "rate": 400, "duration": "6s", "hourly": [1, 4, 2, 9] * 6}, [25, 100, 50, 225] * 6),
    ],
    ids=["steps", "ramp", "diurnal"],
)
@pytest.mark.slow
def test_a_target_counts_arrivals_in_the_shape(run, mock, load, weights):
    server = mock()
    result = run(cold_start=True, deadline="5s", clicks={"base": 0}, load=load, targets=[{"url": server.url}])
    arrivals = np.sort([request.at for request in server.seen])[: len(result.records)]  # then comes the last check
    arrivals -= np.median(arrivals - np.sort(result.records["due_s"]))  # onto the run's clock
    counted = np.histogram(arrivals, len(weights), (0, 6 if len(weights) == 24 else 4))[0]
    assert all(within_chance(found, max(expected, 9)) for found, expected in zip(counted, weights, strict=True)), (
        counted
    )
    assert result.records["hour"].nunique() == (24 if len(weights) == 24 else 1)


def test_the_click_model_ranks_lists_by_their_worth():
    plan = plan_of(load={"rate": 1500})
    scenario, catalogue, recency, random = plan.scenario, plan.catalogue, Recency(), np.random.default_rng(0)
    rows = rows_of(plan)
    rows = rows[rows["kind"] != ITEM_UPDATE]
    lists = {"recency": [], "old": [], "oracle": []}
    for row in rows:
        recency.view(view := View(row["publisher"], row["item"], 0))
        if row["kind"] == REQUEST:
            codes = catalogue.at_start()[row["publisher_index"] :: 3]
            traits = catalogue.traits(codes, np.full(len(codes), row["time_ms"]))
            worth = (
                traits.freshness
                * taste(scenario.clicks, traits, row["interest"], row["region"])
                * (codes != row["article"])
            )
            lists["recency"].append(recency.recommend(view, 6) or [1])
            lists["old"].append(catalogue.ids(random.choice(codes[:48], 6, replace=False)).tolist())
            lists["oracle"].append(catalogue.ids(codes[np.argsort(-worth)[:6]]).tolist())
    requests = rows[rows["kind"] == REQUEST]
    ctr = {
        name: draw_clicks(scenario, slots(plan, requests, found, requests["time_ms"]), requests["due"], False)[0].mean()
        for name, found in lists.items()
    }
    assert 0.008 < ctr["recency"] < 0.0105
    assert ctr["old"] < ctr["recency"] / 3
    assert ctr["oracle"] > 2 * ctr["recency"]


def test_an_article_that_came_out_while_a_request_waited_is_known():
    plan = plan_of()
    request = rows_of(plan)[:1]
    newest = [
        plan.catalogue.ids(
            plan.catalogue.newest(request["publisher_index"], request["time_ms"] + 3_600_000, np.zeros(1))
        ).tolist()
    ]
    flagged = [
        flag_lists(slots(plan, request, newest, request["time_ms"] + wait))["unknown_item"][0]
        for wait in (0, 3_600_000)
    ]
    assert flagged == [True, False]
