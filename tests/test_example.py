import json
import shutil
from importlib.util import find_spec

import pytest

from support.commands import ROOT, cli, summary_of

pytestmark = pytest.mark.skipif(
    not find_spec("implicit") or not shutil.which("redis-server"), reason="needs the extra `example` and redis-server"
)
EXAMPLE = ROOT / "examples" / "als"


@pytest.mark.slow
def test_only_the_version_with_a_fallback_survives_a_slow_redis(tmp_path):
    cli("run", EXAMPLE / "scenario.toml", "--out", "run", status=1)
    targets = summary_of(tmp_path / "run")["targets"]
    assert {name: target["verdict"] for name, target in targets.items()} == {
        "popular": "pass",
        "als": "fail",
        "als-with-fallback": "pass",
    }
    assert targets["als"]["faults"]["slow redis"]["error_rate"] > 0.9
    assert not any(target["foreign_catalogue"] for target in targets.values())
    comparison = json.loads(cli("compare", "run", "--json").stdout)
    assert comparison["comparisons"][0]["measures"]["408"]["real"]


@pytest.mark.slow
def test_offline_als_beats_popularity(tmp_path):
    targets = ["--target", "popular", "--target", "als"]
    cli(
        "run",
        EXAMPLE / "scenario.toml",
        "--replay",
        EXAMPLE / "today.csv",
        "--speed",
        900,
        *targets,
        "--out",
        "run",
        status=1,
    )
    popular, als = (target["offline"] for target in summary_of(tmp_path / "run")["targets"].values())
    assert als["all"]["hits"] > 2 * popular["all"]["hits"]
    assert als["within_deadline"]["all"]["hits"] < 0.8 * als["all"]["hits"]
