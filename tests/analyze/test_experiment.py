import json

import numpy as np
import pandas as pd
import pytest

from recstress import Refusal, compare_ctr
from recstress.analyze.live_experiments.experiment import assess
from recstress.analyze.live_experiments.significance import evidence, verdicts
from recstress.paper import peeking, published
from support.commands import cli


def table(setting, seed=0):
    requests, clicks = peeking.daily_counts(setting, 1, seed)
    rows = [(name, day + 1, requests[n, 0, day], clicks[n, 0, day]) for n, name in enumerate("AB") for day in range(70)]
    return pd.DataFrame(rows, columns=["system", "day", "requests", "clicks"]).query("requests > 0")


def test_the_papers_counts_through_the_command(tmp_path):
    rows = [
        f"{system},{period},{n},{c}\n"
        for period, systems in published.ONLINE.items()
        for system, (n, c) in systems.items()
    ]
    (tmp_path / "counts.csv").write_text("system,period,requests,clicks\n" + "".join(rows))
    words = ["ctr", "counts.csv", "--baseline", "recency", "--twins", "Recency", "Recency2"]
    found = json.loads(cli(*words, "--json").stdout)
    twins = [period["against_baseline"]["Recency2"] for period in found["periods"].values()]
    expected = {"Recency": 0.000122, "GeoRec": 0.000868, "Recency2": 0.6017, "RecencyRandom": 0.5808}
    assert found["between_periods"][0]["p_values"] == pytest.approx(expected, rel=0.005)
    assert [each["p_value"] for each in twins] == pytest.approx([0.3834, 0.000454], rel=0.005)
    assert (twins[1]["uneven_split"], round(twins[1]["split_chi_square"]), twins[1]["verdict"]) == (
        True,
        3208,
        "undecided",
    )
    assert found["periods"]["2016"]["against_baseline"]["GeoRec"]["discounted"] == 0
    assert "Uneven split: Recency2 got 398,162" in cli(*words, "--out", "out").stdout
    assert (tmp_path / "out" / "report.html").exists()


def test_the_verdict_holds_up_where_the_papers_test_does_not():
    plain, noisy, away, lifted = (peeking.calls(setting, 4000) for setting in peeking.SETTINGS.values())
    assert max(plain.verdict, noisy.verdict, away.verdict) <= 0.05
    assert (plain.paper, noisy.paper) == pytest.approx((0.22, 0.61), abs=0.03)
    assert away.paper > 0.9
    assert lifted.verdict >= 0.9


@pytest.mark.parametrize("sizes", [(30, 30), (200, 6400), (640_000, 6400)])
def test_it_holds_for_few_clicks_and_lopsided_splits(sizes):
    random = np.random.default_rng(1)
    requests = [np.full((3000, 70), size) for size in sizes]
    clicks = [random.binomial(n, 0.0085 * random.lognormal(0, 0.15, n.shape)) for n in requests]
    assert (verdicts(evidence(requests[0], clicks[0], requests[1], clicks[1]), 1) != "undecided").any(
        axis=1
    ).mean() <= 0.05


def test_more_systems_need_more_evidence():
    assert [verdicts(np.log([30.0]), comparisons)[0] for comparisons in (1, 2)] == ["better", "undecided"]


def test_a_row_for_each_day_on_the_counts_so_far():
    counts = table(peeking.Setting(lift=0.2))
    found = compare_ctr(counts.sample(frac=1, random_state=0).astype({"day": str}), baseline="A")
    assert found["day"].tolist() == list(range(1, 71))
    assert (found["verdict"].iloc[0], found["verdict"].iloc[-1]) == ("undecided", "better")
    assert compare_ctr(counts, baseline="B")["verdict"].iloc[-1] == "worse"
    pd.testing.assert_frame_equal(found[:20], compare_ctr(counts.query("day <= 20"), baseline="A"))
    summary = assess(counts, "A").periods[""].against_baseline["B"]
    assert (summary.significant_days, summary.tested_days) == ((found["p_value"][13:] < 0.05).sum(), 57)


def test_a_twin_that_is_away_is_compared_day_for_day():
    last = compare_ctr(table(peeking.Setting(away=True)), baseline="A").iloc[-1]
    assert (last["verdict"], last["uneven_split"], last["shared_days"]) == ("undecided", True, 63)
    assert last["p_value"] < 0.001
    assert abs(last["lift"]) < 0.08


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda counts: counts.drop(columns="clicks"), "no column clicks"),
        (lambda counts: counts.assign(clicks=10**6), "more clicks than requests"),
        (lambda counts: counts.assign(clicks=np.nan), "whole numbers"),
        (lambda counts: counts.assign(day=1), "a second row"),
        (lambda counts: counts.assign(system=counts["system"] + "x"), "no system 'A'"),
    ],
)
def test_bad_counts_are_refused(spoil, message):
    with pytest.raises(Refusal, match=message):
        compare_ctr(spoil(table(peeking.Setting())), baseline="A")
