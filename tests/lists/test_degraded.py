"""The share of degraded lists, on records and calm answers that are made to order, against the known truth."""

import random

import pytest
from benchmarks.planted import POPULAR, best

from recstress.api import Run
from recstress.records.calm import Answer, write_calm
from support.synthetic import synthetic

RECOMMEND = {"path": "/{user}", "items": "@"}
TOLD = {"impression": {"path": "/", "json": {"user": "{user}"}}}


def fixed(user, dice):
    return best(str(user))[:6]


def drawn(user, dice):
    return dice.sample(best(str(user)), 6)


def for_everyone(user, dice):
    return POPULAR


def drawn_for_everyone(user, dice):
    return dice.sample(best("all"), 6)


def anothers(user, dice):
    return best(str(user + 5000))[:6]


def reversed_order(user, dice):
    return fixed(user, dice)[::-1]


def made(
    path,
    own,
    spoil=None,
    when=lambda due, dice: dice.random() < 0.3,
    stages=None,
    seed=0,
    target=None,
    pages=50,
    **settings,
):
    """A run of 2,000 requests, of which 600 are asked again; and the share of its lists that are spoilt."""
    dice, spoilt = random.Random(seed), set()

    def change(index, due):
        if spoil and when(due, dice):
            spoilt.add(index)
        items = list(map(str, (spoil if index in spoilt else own)(index, dice)))
        return {"user": str(index), "item": str(index % pages), "items": items}

    targets = [{"name": "t", "url": "http://127.0.0.1:1", "protocol": "http", "recommend": RECOMMEND} | (target or {})]
    folder = synthetic(path, 2000, change, targets=targets, **settings)
    sample = dice.sample(range(2000), 600)
    sizes = {
        "before": 100,
        "after": 600,
        "again": 600,
        "later": 10,
        "control_start": 100,
        "control": 600,
        "control_end": 20,
    }
    stages = {"before": own, "after": own, "again": own, "later": own} | (stages or {})
    answers = [
        Answer("t", stage, seq, list(map(str, answer(seq, dice))))
        for stage, answer in stages.items()
        for seq in sample[: sizes[stage] if answer else 0]
    ]
    write_calm(path, answers)
    return Run(folder), len(spoilt) / 2000


def found(run):
    return run.summary["targets"]["t"]


@pytest.mark.parametrize(
    ("own", "spoil", "within"),
    [
        (fixed, for_everyone, 0.005),
        (fixed, anothers, 0.05),
        (fixed, reversed_order, 0.05),
        (drawn, for_everyone, 0.05),
        (drawn, anothers, 0.1),
        (for_everyone, fixed, 0.005),
        (drawn_for_everyone, lambda user, dice: list(range(900, 906)), 0.05),
    ],
)
def test_the_share_is_near_the_truth_and_fails_with_no_gate_set(tmp_path, own, spoil, within):
    run, truth = made(tmp_path / "run", own, spoil)
    assert found(run)["lists"]["degraded"] == pytest.approx(truth, abs=within)
    assert run.verdict == "fail"
    assert "of its lists were degraded" in run.findings[0]


@pytest.mark.parametrize("own", [fixed, drawn, for_everyone, drawn_for_everyone])
def test_a_healthy_target_raises_no_alarm(tmp_path, own):
    run, _ = made(tmp_path / "run", own)
    assert run.verdict == "pass"
    assert found(run)["measures"]["degraded"]["interval"][0] == 0
    assert "degraded" not in " ".join(run.findings)


@pytest.mark.parametrize(
    ("stages", "reason"),
    [
        ({"after": anothers, "again": anothers, "later": anothers}, "moved during the run"),
        ({"later": anothers}, "change with the clock"),
        ({"after": lambda user, dice: dice.sample(range(9000), 6)}, "nothing in common"),
        ({"after": None}, "too few calm requests"),
    ],
)
def test_drift_is_not_called_harm(tmp_path, stages, reason):
    run, _ = made(tmp_path / "run", fixed, anothers, stages=stages)
    assert (run.verdict, found(run)["lists"]["degraded"]) == ("pass", None)
    assert reason in found(run)["not_judged"]["degraded"]


def test_a_gate_that_the_user_set_does_not_pass_by_absence(tmp_path):
    assert (
        made(tmp_path / "run", fixed, stages={"later": anothers}, gates={"degraded": 0.5})[0].verdict == "inconclusive"
    )


@pytest.mark.parametrize(("start", "settled"), [(fixed, True), (anothers, False)])
def test_a_control_run_settles_a_target_that_learns_if_it_is_true_to_the_run(tmp_path, start, settled):
    stages = dict.fromkeys(("after", "again", "later", "control_end"), anothers) | {
        "control_start": start,
        "control": fixed,
    }
    run, truth = made(tmp_path / "run", fixed, for_everyone, stages=stages, target=TOLD)
    assert found(run)["lists"]["degraded"] == (pytest.approx(truth, abs=0.03) if settled else None)
    assert [gate["name"] for gate in found(run)["gates"] if gate["verdict"] == "fail"] == [
        "degraded" if settled else "collapsed"
    ]


def test_a_cached_fallback_is_no_clean_bill(tmp_path):
    def cached(user, dice):
        return POPULAR if user % 3 == 0 and user not in probed else fixed(user, dice)

    probed = set()
    run, _ = made(tmp_path / "run", cached, stages={"before": lambda user, dice: probed.add(user) or fixed(user, dice)})
    assert (run.verdict, found(run)["lists"]["degraded"]) == ("fail", None)
    assert "looks like a fallback" in run.findings[0]


@pytest.mark.parametrize(("pages", "verdict"), [(50, "fail"), (8, "pass")])
def test_a_cached_fallback_does_not_hide_behind_another_common_list(tmp_path, pages, verdict):
    """With 8 pages, all who get the new list read the same page, as when a story breaks."""

    def own(user, dice):
        return fixed(1 if user % 15 == 1 else user, dice)

    def cached(user, dice):
        return POPULAR if user % 8 == 0 and user not in probed else own(user, dice)

    probed = set()
    before = {"before": lambda user, dice: probed.add(user) or own(user, dice)}
    assert made(tmp_path / "run", cached, stages=before, pages=pages)[0].verdict == verdict


@pytest.mark.parametrize(("until", "verdict"), [(5.2, "pass"), (8, "fail")])
def test_only_a_fallback_that_outlasts_a_fault_on_a_link_fails(tmp_path, until, verdict):
    settings = {
        "services": [{"name": "db", "address": "127.0.0.1:1"}],
        "faults": [{"kind": "latency", "latency": "200ms", "link": "db", "from": "2s", "until": "5s"}],
    }
    run, truth = made(tmp_path / "run", fixed, for_everyone, lambda due, dice: 2 <= due < until, **settings)
    assert (run.verdict, found(run)["lists"]["degraded"]) == (verdict, pytest.approx(truth, abs=0.005))
    over_time = found(run)["intervals"]["lists"]
    shares = dict(zip(over_time["at_s"], over_time["values"]["commonest"], strict=True))
    assert {share == 1 for at, share in shares.items() if 2.3 < at < 4.7} == {True}
    assert max(share for at, share in shares.items() if at < 1.7) < 0.1
