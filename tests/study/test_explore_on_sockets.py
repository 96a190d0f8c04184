"""`explore` against real servers whose time-outs are known."""

import json
import shutil
from importlib.util import find_spec

import pytest
from benchmarks.example import running_shop

from support import ranked_shop
from support.commands import cli, scenario_file

pytestmark = pytest.mark.slow


def services_in(folder):
    return {each["name"]: each for each in json.loads((folder / "explore.json").read_text())["services"]}


def test_a_skipped_ranker_is_mapped_with_its_time_out_and_a_kill(tmp_path):
    program = ["{python}", ranked_shop.__file__, "{port}"]
    recommend = {"path": "/{user}", "items": "@"}
    file = scenario_file(
        tmp_path,
        calm_rate=None,
        deadline="200ms",
        load={"rate": 100},
        mix={"recommendation_request": 1},
        world={"limit": 8},
        services=[{"name": "ranker", "command": program}],
        targets=[{"name": "t", "command": [*program, "{ranker}"], "protocol": "http", "recommend": recommend}],
    )
    cli("explore", file, "--out", "out", timeout=280)
    ranker = services_in(tmp_path / "out")["ranker"]
    assert ranker["timeout_ms"] == pytest.approx(1000 * ranked_shop.TIMEOUT_S, rel=0.25)
    assert ranker["degrades_from_ms"] < ranker["timeout_ms"] * 1.1 and ranker["fallbacks"] == ["order"]
    outcomes = {cell["fault"]: cell["outcome"] for cell in ranker["cells"]}
    assert outcomes == dict.fromkeys(["latency", "reset", "blackhole", "down", "kill"], "degrades")


@pytest.mark.skipif(
    not find_spec("implicit") or not shutil.which("redis-server") or not shutil.which("nginx"),
    reason="needs the extra `example`, redis-server and nginx",
)
def test_the_fragile_shop_shows_its_time_outs_the_call_with_none_and_its_stuck_breaker(tmp_path):
    with running_shop(tmp_path / "shop", "--build", "fragile", "--links", "redis", "features", "retrieval"):
        shown = cli("explore", tmp_path / "shop" / "explore.toml", "--out", "out", status=1, timeout=500)
    found = services_in(tmp_path / "out")
    assert found["redis"]["timeout_ms"] == pytest.approx(40, rel=0.25)
    assert found["retrieval"]["timeout_ms"] == pytest.approx(50, rel=0.25)
    assert "No time-out guards the call to features" in shown.stdout
    assert {cell["fault"] for cell in found["retrieval"]["cells"] if cell["outcome"] == "stuck"} >= {"latency", "down"}
