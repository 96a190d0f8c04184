"""`inspect`, `init --from` and a run, on logs as people have them."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from recstress.cli.arguments import parser
from recstress.export import write_world
from recstress.logs.events.log import open_log
from recstress.plan.traffic.fit import fit_world
from recstress.plan.traffic.source import Inputs
from recstress.scenario.log_options import Reading
from recstress.scenario.model import Scenario
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import read_scenario
from recstress.scenario.world import World
from support.commands import cli, scenario_file
from support.logs import MS, write

SHOP = f"ts;Kunde;sku;event\n{MS};jörg;0;view\n{MS + 500};ann;6;cart\n{MS + 900};ann;6;scroll\n{MS + 1500};bo;7;click\n"
SHOP_OPTIONS = ["--column", "user=2", "--kind", "scroll=ignore", "--encoding", "cp1252"]
# By file: its options, and its events, span, users and items.
PUBLIC = {
    "cart-removal.csv": ([], 6, 300, 3, 4),
    "shop-kinds.csv": ([], 6, 240, 3, 4),
    "clicks-only.csv": ([], 6, 600, 4, 4),
    "signed-ids.csv": ([], 5, 600, 4, 4),
    "sparse-years.csv": ([], 6, 100_036_000, 4, 4),
    "dates-only.csv": (["time=t_dat"], 6, 172_800, 4, 4),
    "mostly-anonymous.csv": ([], 6, 172_800, 4, 4),
    "typed-header.inter": ([], 6, 600, 4, 4),
    "no-header.data": (["user=1", "item=2", "time=4"], 6, 600, 4, 4),
    "sessions-nested.jsonl": (["item=aid"], 7, 300, 5, 4),
    "web-access.log": (["item=/p/{item}"], 5, 120, 3, 4),
}


def public(data, name):
    return [data.parent / "logs" / name, *(word for column in PUBLIC[name][0] for word in ("--column", column))]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_shape_of_a_public_data_set(data, name):
    found = json.loads(cli("inspect", *public(data, name), "--json").stdout)
    events, span_s, users, items = PUBLIC[name][1:]
    assert list(found.values()) == [events, span_s, users, items, {"view": events}, 0]


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_data_set_replays_and_gives_a_scenario(data, name):
    events, span_s = PUBLIC[name][1:3]
    speed = min(span_s, 10**7)
    cli("run", "--target", "recency", "--out", "run", "--speed", speed, "--replay", *public(data, name), status=None)
    assert json.loads(Path("run/summary.json").read_text())["targets"]["recency"]["requests"] == events
    cli("init", "like.toml", "--from", *public(data, name))
    cli("check", "like.toml")


def test_inspect_shows_what_was_read():
    log = write(SHOP.replace("cart", "\x1b[2J").encode("cp1252"))
    assert json.loads(cli("inspect", log, *SHOP_OPTIONS, "--json").stdout) == {
        "events": 3,
        "span_s": 1.5,
        "users": 3,
        "items": 3,
        "kinds": {"view": 3},
        "damaged": 0,
    }
    shown = " ".join(cli("inspect", log, *SHOP_OPTIONS).stdout.split())
    for part in ("user Kunde", "item sku", "click view 1", "scroll ignore 1", "ignored kind: 1", r"\x1b[2J view"):
        assert part in shown


def test_inspect_points_out_ids_that_may_be_one():
    assert "Ann and ann differ" in cli("inspect", write(f"ts,user,item\n{MS},ann,5\n{MS},Ann,5\n"), "--json").stderr


def test_init_keeps_how_the_log_is_read():
    cli("init", "like.toml", "--from", write(SHOP.encode("cp1252")), *SHOP_OPTIONS, "--kind", 'a "b"\n=request')
    kinds = {"scroll": "ignore", 'a "b"\n': "request"}
    assert read_scenario("like.toml").reading == Reading({"user": "2"}, kinds, "cp1252")


@pytest.mark.parametrize(
    ("times", "why"),
    [([10**9 + n * 20_003_600 for n in range(6)], "too few events"), ([20240301, 20240305] * 200, "no times of day")],
)
def test_init_assumes_a_curve_that_the_log_cannot_give(times, why):
    log = write("time,user,item\n" + "".join(f"{time},7,5\n" for time in times))
    assert why in cli("init", "like.toml", "--from", log).stdout
    assert min(read_scenario("like.toml").load.hourly) > 0


def test_init_keeps_the_curve_of_a_thin_log_over_years():
    log = write("time,user,item\n" + "".join(f"{86400 * (10**4 + 9 * n) + 3600 * (n % 2)},7,5\n" for n in range(300)))
    cli("init", "like.toml", "--from", log)
    assert np.flatnonzero(tomllib.loads(Path("like.toml").read_text())["load"]["hourly"]).tolist() == [0, 1]


def test_a_few_wrong_clocks_are_named_and_do_not_bend_the_fit():
    rows = "".join(f"{MS + n * 600_001},{n % 9},{n // 6}\n" for n in range(720))  # 24 new items a day
    log = write(f"time,user,item\n2001-01-01,1,1\n{rows}2037-01-01,1,1\n")
    cli("init", "like.toml", "--from", log)
    assert read_scenario("like.toml").world.publishers[0].articles_per_day == pytest.approx(24, rel=0.05)
    cause = "far from the others: 2. The others run from 2024-03-31 14:05 to 2024-04-05"
    assert cause in cli("inspect", log, "--json").stderr
    assert cause in cli("run", "--replay", log, "--speed", 1000, "--target", "recency", status=2).stderr


@pytest.mark.parametrize(
    ("load", "margin"),
    [({"shape": "diurnal", "days": 6, "duration": "10s", "rate": 1200}, 0.15), ({"duration": "2s", "rate": 2000}, 0.5)],
    ids=["counted", "inferred"],
)
def test_the_fit_finds_the_world_that_made_the_log(load, margin):
    truth = [
        {"id": 1, "share": 2, "articles_per_day": 60, "no_item": 0.0},
        {"id": 2, "share": 1, "articles_per_day": 10, "no_item": 0.4},
    ]
    settings = {"targets": [{"algorithm": "recency"}], "cold_start": True, "load": load, "world": {"publishers": truth}}
    with Path("world.log").open("w") as file:
        write_world(Scenario.model_validate(settings), Inputs(), file)
    with open_log(Path("world.log"), Reading()) as log:
        for fitted, true in zip(fit_world(log).publishers, truth, strict=True):
            assert fitted.articles_per_day == pytest.approx(true["articles_per_day"], rel=margin)
            assert fitted.no_item == pytest.approx(true["no_item"], abs=0.05)


def test_the_default_world_is_the_one_fitted_to_the_real_log(real_log):
    with open_log(real_log, Reading()) as log:
        for fitted, default in zip(fit_world(log).publishers, World().publishers, strict=True):
            assert fitted.id == default.id
            assert fitted.articles_per_day == pytest.approx(default.articles_per_day, abs=1)
            assert fitted.no_item == pytest.approx(default.no_item, abs=0.01)


def test_a_run_that_lost_part_of_its_log_does_not_pass(run, mock):
    rows = [f"{'soon' if n % 10 == 3 else MS + 10 * n},{-n},{2**63 + n}\n" for n in range(30)]
    server = mock()
    load = {"shape": "replay", "log": str(write("time,user,item\n" + "".join(rows)))}
    result = run(load=load, deadline="5s", targets=[{"url": server.url}])
    assert result.verdict == "inconclusive"
    assert "3 of the 30 rows of export could not be read" in result.findings[0]
    assert f"%2225%22%3A+{2**63 + 1}%2C+%2257%22%3A+-1%2C".encode() in server.seen[1].body


@pytest.mark.parametrize(("text", "address"), [("[::1]:80", ("::1", 80)), ("[::]", ("::", 5557)), ("a:1", ("a", 1))])
def test_an_address_for_workers(text, address):
    assert (
        parser().parse_args(["worker", text]).master == parser().parse_args(["run", "--listen", text]).listen == address
    )


def test_a_target_that_is_left_out_takes_its_faults_with_it(tmp_path):
    faults = [{"kind": "reset", "target": "georec"}, {"kind": "reset", "target": "recency"}, {"kind": "reset"}]
    path = scenario_file(tmp_path, targets=[{"algorithm": "recency"}, {"algorithm": "georec"}], faults=faults)
    assert [fault.target for fault in read_scenario(path, Overrides(["recency"])).faults] == ["recency", None]
