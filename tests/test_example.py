import json
import shutil
from importlib.util import find_spec

import pytest

from support.commands import ROOT, cli, summary_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not find_spec("implicit") or not shutil.which("redis-server"),
        reason="needs the extra `example` and redis-server",
    ),
]
EXAMPLE = ROOT / "examples" / "als"


def test_only_the_version_with_a_fallback_survives_a_slow_redis_and_it_pays_in_hits(tmp_path):
    shown = cli("run", EXAMPLE / "scenario.toml", "--out", "run", status=1).stdout
    targets = summary_of(tmp_path / "run")["targets"]
    popular, als, falling_back = targets.values()
    assert [target["verdict"] for target in targets.values()] == ["pass", "fail", "pass"]
    assert als["faults"]["slow redis"]["error_rate"] > 0.9
    assert not any(target["foreign_catalogue"] or target["ctr"]["expected"] for target in targets.values())
    under, otherwise = falling_back["faults"]["slow redis"], falling_back["unfaulted"]
    assert under["lists"]["degraded"] > 0.8 > 0.1 > otherwise["lists"]["degraded"]
    assert under["lists"]["personalisation"] < 0.3 < otherwise["lists"]["personalisation"]
    hits = [target["offline"]["all"]["hits"] for target in (popular, falling_back, als)]
    assert hits == sorted(hits)
    # The version that waits for Redis shows what the lists would have earned.
    assert falling_back["offline"]["lost"]["degraded"] == pytest.approx(1 - hits[1] / hits[2], abs=0.15)
    assert "als has more hits than popular" in shown
    comparison = json.loads(cli("compare", "run", "--json").stdout)
    assert comparison["comparisons"][0]["measures"]["408"]["real"]


def test_offline_als_beats_popularity(tmp_path):
    replay = ["--replay", EXAMPLE / "today.csv", "--speed", 900]
    cli("run", EXAMPLE / "scenario.toml", *replay, "--target", "popular", "--target", "als", "--out", "run", status=1)
    popular, als = (target["offline"] for target in summary_of(tmp_path / "run")["targets"].values())
    assert als["all"]["hits"] > 2 * popular["all"]["hits"]
    assert als["within_deadline"]["all"]["hits"] < 0.8 * als["all"]["hits"]
