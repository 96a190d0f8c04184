"""A plan on the user's own catalogue, users and log."""

import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.parquet as pq
import pytest

from recstress import Refusal
from recstress.logs.events import log
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.flags import flag_lists, slots_of
from recstress.plan.inputs import listing, spool
from recstress.plan.inputs.gather import gather
from recstress.plan.plan import Plan
from recstress.records.catalogue import write_catalogue
from recstress.records.history import write_history
from recstress.records.item_views import read_views, write_views
from recstress.scenario.read import read_scenario
from recstress.taxonomy import IMPRESSION, ITEM_UPDATE, REQUEST
from support.commands import scenario_file, within_chance
from support.logs import MS, write

REPLAY = {"shape": "replay", "log": "log.csv"}


@pytest.fixture
def plan_of(tmp_path):
    with ExitStack() as stack:

        def plan(**settings):
            file = stack.enter_context(tempfile.TemporaryFile())
            path = scenario_file(tmp_path, targets=[{"algorithm": "recency"}], **settings)
            scenario, inputs, notes = gather(read_scenario(path), file)
            made = Plan(scenario, inputs, file)
            made.notes, made.rows = notes, np.concatenate(list(made.chunks([0])))
            assert made.counts() == [len(made.rows)]
            return made

        yield plan


def flags_of(plan, items):
    request = plan.rows[:1]
    found = flag_lists(slots_of(plan.catalogue, request, [items], keys_of(items), request["time_ms"]))
    return {flag for flag, raised in found.items() if raised[0]} - {"short"}


def stored_catalogue(plan):
    write_catalogue(Path("catalogue.parquet"), plan)
    return pq.read_table("catalogue.parquet").to_pylist()


@pytest.mark.parametrize("ids", [[0, -5, 7], [0, 2**64 - 1, 7], ["é", "007", 7]], ids=["signed", "unsigned", "text"])
@pytest.mark.parametrize("mapped", [2**24, 0], ids=["small", "large"])
def test_own_items_and_users_are_sent_as_they_are(plan_of, monkeypatch, ids, mapped):
    monkeypatch.setattr(spool, "_MAPPED_BYTES", mapped)
    write("id\n" + "".join(f"{each}\n" * count for each, count in zip(ids, (1, 10, 100), strict=True)), "ids.csv")
    world = {"catalogue": "ids.csv", "users": "ids.csv", "anonymous": 0, "no_item": 0}
    plan = plan_of(world=world, load={"rate": 2000}, clicks={"popularity": 0, "interest": 1})
    items = Counter(plan.rows["item"].tolist())
    assert all(within_chance(items[each], len(plan.rows) * n / 111) for each, n in zip(ids, (1, 10, 100), strict=True))
    assert [user for user, _ in Counter(plan.rows["user"][~plan.rows["anonymous"]]).most_common()] == ids[::-1]
    assert not plan.rows["no_item"].any()
    assert plan.inputs.text_ids == ({"user", "item"} if "007" in ids else set())
    codes = plan.catalogue.locate(keys_of([*ids, 8, "x"]), plan.rows["time_ms"][:5])
    assert (codes >= 0).tolist() == [True] * 3 + [False] * 2


def test_a_replay_knows_the_catalogue_and_the_log(plan_of):
    write(f"time,user,item\n{MS},0,0\n{MS + 1},8,6\n", "log.csv")
    write("id,site,published\n6,a,2020-01-01\n11,b,unknown\n", "items.csv")
    assert flags_of(plan_of(load=REPLAY), [6, 11]) == {"unknown_item"}
    plan = plan_of(load=REPLAY, world={"catalogue": "items.csv"})
    assert [flags_of(plan, items) for items in ([6, 11], [12], [0])] == [set(), {"unknown_item"}, {"current_item"}]
    assert not (plan.rows["anonymous"] | plan.rows["no_item"]).any()
    added = {row["item"]: row["added_ms"] for row in stored_catalogue(plan)}
    assert added == {"0": MS, "6": 1_577_836_800_000, "11": None}


@pytest.mark.parametrize(("items", "flags"), [("item\n11\n", set()), ("item,site\n11,b\n", {"wrong_publisher"})])
def test_only_a_catalogue_with_publishers_says_who_carries_an_item(plan_of, items, flags):
    write(f"time,user,item,site\n{MS},7,5,a\n{MS},8,6,b\n", "log.csv")
    write(items, "items.csv")
    assert flags_of(plan_of(load=REPLAY, world={"catalogue": "items.csv"}), [11]) == flags


def test_a_log_with_no_item_at_all(plan_of):
    write(f"time,user,item\n{MS},7,\n{MS + 1},8,\n", "log.csv")
    plan = plan_of(load=REPLAY)
    assert plan.rows["no_item"].all()
    assert flags_of(plan, [1, 2]) == {"unknown_item"}
    assert stored_catalogue(plan) == []


def test_a_log_withdraws_and_restores_an_item(plan_of):
    updates = [
        f'{{"id": 4, "domainid": 9, "flag": {flag}, "timestamp": {MS + n}}}\n' for n, flag in enumerate([0, 1, 1, 0])
    ]
    write("".join(updates), "log.csv")
    assert stored_catalogue(plan_of(load=REPLAY)) == [
        {"item": "4", "publisher": "9", "added_ms": MS, "withdrawn_ms": [MS + 1, MS + 3]}
    ]


def test_equal_times_keep_the_order_of_the_log(plan_of):
    write(f"time,user,item\n{MS + 5},c,1\n{MS},b,2\n{MS},,3\n{MS},a,4\n", "log.csv")
    plan = plan_of(load=REPLAY | {"request_share": 0.5})
    write_views(Path("views.parquet"), plan)
    (views,) = read_views(Path("views.parquet"))
    assert views["user"].to_pylist() == ["b", "a", "c"]
    assert plan.rows["user"].tolist() == ["b", 0, "a", "c"]
    assert plan.rows["kind"].tolist() == [IMPRESSION, REQUEST] * 2


@pytest.mark.parametrize("key", ["users", "catalogue"])
@pytest.mark.parametrize("load", [{}, REPLAY], ids=["simulated", "replay"])
def test_an_earlier_log_is_the_history(plan_of, key, load):
    write(f"time,user,item\n{MS},7,5\n", "log.csv")
    write(f"time,user,item\n{MS - 1},0,6\n{MS - 2},0,6\n{MS - 3},,6\n", "earlier.csv")
    write_history(Path("history.parquet"), plan_of(load=load, world={key: "earlier.csv"}))
    assert pq.read_table("history.parquet").to_pylist() == [{"user": "0", "item": "6", "time_ms": MS - 2}]
    assert (plan_of(load=load, world={key: "log.csv"}).inputs.history is None) == bool(load)


def test_a_load_shape_keeps_only_the_part_of_a_log_that_it_reaches(plan_of, monkeypatch):
    monkeypatch.setattr(log, "BATCH", 100)
    write("time,user,item\n" + "".join(f"{MS + 60_000 * n},{n},5\n" for n in range(2000)), "log.csv")
    plan = plan_of(load={"log": "log.csv", "rate": 30})
    assert plan.rows["user"].tolist() == list(range(len(plan.rows)))
    assert len(plan.rows) + 5 < plan.inputs.span_ms / 60_000 < 1000


def test_a_duration_cuts_a_day_that_was_spread(plan_of):
    write("date,user,item\n" + "2024-03-01,7,5\n" * 8 + "2024-03-02,7,5\n", "log.csv")
    assert plan_of(load=REPLAY | {"speed": 3600, "duration": "12s"}).rows["due"].tolist() == [0, 3, 6, 9]


def test_a_catalogue_with_no_times_keeps_its_order(plan_of):
    write("sku,title\nb,x\nc,y\na,z\n", "items.csv")
    assert [row["item"] for row in stored_catalogue(plan_of(world={"catalogue": "items.csv"}))] == ["b", "c", "a"]


def test_the_warm_up_sends_only_the_most_popular_items(plan_of):
    write("item\n" + "".join(f"{item}\n" for item in [*range(500), 7, 7, 7, 9]), "items.csv")
    plan = plan_of(world={"catalogue": "items.csv", "warm_up_items": 50})
    rows = np.concatenate(list(plan.priming(0)))
    sent = rows["item"][rows["kind"] == ITEM_UPDATE].tolist()
    assert (len(sent), len(set(sent)), sent[-2:]) == (50, 50, [9, 7])
    assert "the 50 most popular of the 500 items" in plan.notes[0]


def test_a_publisher_brings_out_the_latest_items_of_its_catalogue_at_its_own_flow(plan_of):
    write("item,site,time\n" + "".join(f"{n},{'ab'[n % 2]},{MS + n}\n" for n in range(40)) * 2, "items.csv")
    publishers = [{"id": "a", "share": 1, "articles_per_day": 4, "no_item": 0}, {"id": "b", "share": 1, "no_item": 0.5}]
    load = {"shape": "diurnal", "rate": 2000, "duration": "8s", "hourly": [1] * 24}
    plan = plan_of(world={"catalogue": "items.csv", "publishers": publishers}, load=load, clicks={"popularity": 0})
    rows = plan.rows
    assert [int(rows["due"][rows["item"] == item].min()) for item in (30, 32, 34, 36, 38, 39)] == [0, 1, 3, 5, 7, 0]
    assert len(plan.catalogue.at_start()) == 36
    assert not rows["no_item"][rows["publisher"] == "a"].any()
    assert rows["no_item"][rows["publisher"] == "b"].mean() == pytest.approx(0.5, abs=0.04)


def test_too_many_items_are_refused(plan_of, monkeypatch):
    monkeypatch.setattr(listing, "MAX_ITEMS", 2)
    write("item\n1\n2\n3\n", "items.csv")
    with pytest.raises(Refusal, match="more than 2 different items"):
        plan_of(world={"catalogue": "items.csv"})


WORKER = """
import sys, msgspec
from recstress.plan.plan import Plan
from recstress.plan.traffic.source import Inputs
from recstress.scenario.model import Scenario
settings, inputs = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=tuple[dict, Inputs])
plan = Plan(Scenario.model_validate(settings), inputs, open(int(sys.argv[1]), "rb"))
print(sum(map(len, plan.chunks([0]))), *{"pandas", "duckdb"} & sys.modules.keys())
"""


def test_a_worker_replays_without_pandas_or_duckdb(plan_of):
    write(f"time,user,item\n{MS},ann,5\n{MS + 1},,\n", "log.csv")
    plan = plan_of(load=REPLAY)
    order, number = msgspec.msgpack.encode((plan.scenario.settings(), plan.inputs)), plan.spool.fileno()
    worker = subprocess.run(
        [sys.executable, "-c", WORKER, str(number)], input=order, capture_output=True, pass_fds=[number]
    )
    assert worker.stdout.split() == [b"2"], worker.stderr
