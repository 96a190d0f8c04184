"""The example shop, by its URL, held against its own log."""

import shutil
from importlib.util import find_spec

import pytest
from benchmarks.example import CASES, run_case

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not find_spec("implicit") or not shutil.which("redis-server") or not shutil.which("nginx"),
        reason="needs the extra `example`, redis-server and nginx",
    ),
]


def test_the_healthy_shop_passes_and_says_what_that_rules_out(tmp_path):
    run, truth = run_case(CASES["healthy"], tmp_path / "shop")
    assert run.verdict == "pass" and truth < 0.05
    assert "would have noticed a fallback or a mix-up on" in run.document.headline


@pytest.mark.parametrize(
    ("name", "verdict", "kind"),
    [
        ("mix-up", "fail", "other_users"),
        ("slow-redis", "pass", "popular_fallback"),
        ("overload", "fail", "popular_fallback"),
    ],
)
def test_its_trouble_gets_the_share_that_it_logged_and_a_cost_in_hits(tmp_path, name, verdict, kind):
    run, truth = run_case(CASES[name], tmp_path / "shop")
    found = run.summary["targets"]["shop"]
    assert (run.verdict, next(iter(found["witnesses"]["kinds"]))) == (verdict, kind)
    assert truth > 0.1 and found["lists"]["degraded"] == pytest.approx(truth, abs=0.07)
    least, _ = found["offline"]["lost_intervals"]["degraded"]
    assert max(least, 0) < found["offline"]["lost"]["degraded"] < truth + 0.15
    # The healthy shop earns only about 5% more hits than the one that mixes users up, too little to be sure of.
    assert least < 0.08 if name == "mix-up" else least > 0
    limit = {"slow-redis": "redis", "overload": "retrieval"}.get(name)
    assert not limit or found["bottleneck"]["name"] == limit
