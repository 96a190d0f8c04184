import json

import pytest

from recstress.analyze.cost.hit_matching import Asked, Rules, View, score
from recstress.records.folder import as_builtins
from support.commands import cli, scenario_file, summary_of
from support.servers import http, recs


def tally(figures):
    return figures["hits"], figures["misses"], figures["invalid"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("recent", [(2, 340, 0), (0, 24, 0), (2, 448, 0), (4, 812, 0)]),
        ("broken", [(3, 237, 17), (0, 18, 1), (0, 228, 37), (3, 483, 55)]),
        ("echo", [(0, 342, 0), (0, 24, 0), (0, 450, 0), (0, 816, 0)]),
    ],
)
def test_the_official_figures_without_the_echo_hole(data, real_log, name, expected):
    found = json.loads(cli("score", data / f"predictions-{name}.tsv", "--log", real_log, "--json").stdout)
    assert list(map(tally, [*(found["publishers"][key] for key in ("596", "694", "1677")), found["all"]])) == expected
    assert found["latency_ms"] == pytest.approx({"mean": 11.044, "min": 0, "max": 22, "sd": 6.625}, abs=0.001)


def asked(items, time_ms=0, user=1, current_item=9, took=1):
    return Asked(time_ms, "1", user, current_item, took, items, day=0)


@pytest.mark.parametrize(
    ("predictions", "views", "lenient", "strict"),
    [
        ([asked([5])], [View(300_000, "1", 1, 5)], (1, 5, 0), None),
        ([asked([5])], [View(300_001, "1", 1, 5)], (0, 6, 0), None),
        ([asked([5], 10)], [View(9, "1", 1, 5), View(11, "2", 1, 5), View(12, "1", 2, 5)], (0, 6, 0), None),
        ([asked([5, 5]), asked([5], 1)], [View(2, "1", 1, 5)], (1, 11, 0), None),
        ([asked([1, 2, 3, 4, 6, 7, 5])], [View(1, "1", 1, 5)], (0, 6, 0), None),
        ([asked([5], user=None), asked([None], 1)], [View(2, "1", 1, 5)], (0, 12, 0), None),
        ([asked([0], user=0)], [View(2, "1", 0, 0)], (1, 5, 0), None),
        # The view came before the request's own line.
        ([asked([5])], [View(0, "1", 1, 5), View(0, "1", 1, 9)], (0, 6, 0), None),
        ([asked([5])], [View(0, "1", 1, 9), View(0, "1", 1, 5)], (1, 5, 0), None),
        ([asked([5]), asked([5], 7, current_item=5)], [View(7, "1", 1, 5), View(8, "1", 1, 5)], (1, 11, 0), None),
        ([asked(None), asked([], 1)], [], (0, 6, 1), None),
        ([asked([5], took=101), asked([5], 1)], [View(2, "1", 1, 5)], (1, 11, 0), (1, 5, 1)),
    ],
)
def test_the_rules(predictions, views, lenient, strict):
    found = as_builtins(score(predictions, views, Rules(100)).score)
    assert (tally(found["all"]), tally(found["within_deadline"]["all"])) == (lenient, strict or lenient)


@pytest.mark.slow
def test_one_world_online_and_offline(tmp_path):
    load = {"shape": "diurnal", "rate": 1000, "duration": "2s", "days": 2}
    cli(
        "run",
        scenario_file(
            tmp_path, deadline="2s", load=load, mix={"preset": "orp-2016"}, targets=[{"algorithm": "recency"}]
        ),
        "--out",
        "online",
    )
    cli("export", "online", "--log", "world.log.gz")
    cli("run", "--replay", "world.log.gz", "--speed", 86400, "--target", "recency", "--out", "offline", status=None)
    cli("export", "offline", "--predictions", "predictions.tsv")
    online, offline = (summary_of(tmp_path / name)["targets"]["recency"] for name in ("online", "offline"))
    assert offline["requests"] == online["requests"]
    assert offline["offline"]["all"]["hits"] > 5
    assert len(offline["offline"]["days"]) == 2
    again = json.loads(cli("score", "predictions.tsv", "--log", "world.log.gz", "--json").stdout)
    assert all(again[key] == offline["offline"][key] for key in ("publishers", "days", "all", "within_deadline"))


def test_views_count_even_if_the_target_is_not_sent_them(run, mock, tmp_path):
    (tmp_path / "log.csv").write_text(
        "time,user,item,kind\n2024-01-01 10:00:00,ann,1,request\n2024-01-01 10:00:30,ann,2,view\n"
    )
    target = {
        "url": mock(lambda request: http(recs([2]))).url,
        "protocol": "http",
        "recommend": {"path": "/", "items": 'recs.ints."3"'},
    }
    found = run(deadline="2s", load={"shape": "replay", "log": "log.csv", "speed": 100}, targets=[target]).summary[
        "targets"
    ]["target"]
    assert (found["recorded"], tally(found["offline"]["all"])) == (1, (1, 5, 0))


def test_the_wrong_log_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text("time,user,item\n2024-01-01,1,1\n")
    (tmp_path / "p.tsv").write_text("prediction\t1\t1404165600000\t3\t1\t1\t1\t{}\n")
    assert "give the log that it answers" in cli("score", "p.tsv", "--log", "log.csv", status=2).stderr
