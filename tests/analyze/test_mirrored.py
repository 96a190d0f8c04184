"""The verdict of a mirrored run, on records that are made to order."""

import json
import re
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError

from recstress.analyze.comparing.compare import compare
from recstress.analyze.comparing.overlap import overlap_by_rank
from recstress.analyze.loading import user_subset
from recstress.analyze.measures.measure import Margins
from recstress.api import Run
from recstress.errors import Refusal
from recstress.records.manifest import Busy
from recstress.report.documents.comparison import compare_document
from recstress.report.renderers.markdown import markdown
from recstress.scenario.read import read_scenario
from recstress.scenario.tolerances import Tolerances
from support.commands import ROOT, cli
from support.synthetic import LATE, synthetic

REQUESTS = 400
CATALOGUE = pa.table({"item": list(map(str, range(600))), "added_ms": range(600)})


def healthy(user):
    return [(37 * user + 101 * place) % 600 for place in range(6)]


def mirrored(path, release=lambda seq: {}, main=lambda seq: {}, twin=None, others=0.0, **settings):
    """Each function gives the columns of that target's request that differ from the usual."""
    changes = {"main": main, "new": release} | ({"twin": twin} if twin else {})
    names = list(changes)

    def record(index, _):
        seq, place = divmod(index, len(names))
        row = {"target": names[place], "seq": seq, "due_s": 10 * seq / REQUESTS, "user": f"u{seq}", "item": "none"}
        row |= {"items": healthy(seq), "appeal": np.nan} | changes[names[place]](seq)
        return row | {"items": list(map(str, row["items"]))}

    targets = [
        {"name": name, "url": "http://127.0.0.1:1", "twin_of": "main" if name == "twin" else None} for name in names
    ]
    manifest = {"busy": dict.fromkeys(names, Busy(others, 0, None))}
    settings |= {"assignment": "mirror", "targets": targets, "world": {"catalogue": "items.csv"}}
    return synthetic(path / "run", REQUESTS * len(names), record, manifest=manifest, catalogue=CATALOGUE, **settings)


def outcome(folder):
    run = Run(folder)
    (comparison,) = run.summary["comparisons"]
    return run.verdict, [gate["name"] for gate in comparison["gates"] if gate["verdict"] != "pass"]


def noisy(seed, extra_ms=0):
    """The machine stalls for all targets now and then, and holds up each by itself at other times."""
    own = np.random.default_rng(seed).exponential(8, REQUESTS)

    def columns(seq):
        latency = 10 + extra_ms + own[seq] + 95 * (seq % 100 < 6)
        return {"latency_ms": latency, "reason": "late" if latency > 100 else "ok"}

    return columns


@pytest.mark.parametrize(("extra_ms", "expected"), [(0, "pass"), (20, "fail")])
def test_a_noisy_machine_neither_fails_a_release_nor_excuses_it(tmp_path, extra_ms, expected):
    run = Run(mirrored(tmp_path, noisy(1, extra_ms), noisy(2), others=0.5, gates={"p95": "50ms"}))
    assert [target["verdict"] for target in run.summary["targets"].values()] == ["fail", "fail"]
    assert run.verdict == run.document.verdict == expected
    assert run.summary["comparisons"][0]["changes"]["latency"]["found"]["difference"] == pytest.approx(
        extra_ms, abs=1.5
    )
    assert ("Not judged: its own gate error_rate" in run.document.headline) == (expected == "pass")


def test_a_gate_that_was_set_counts_on_a_quiet_machine_though_the_baseline_fails_it_too(tmp_path):
    assert outcome(mirrored(tmp_path, gates={"p95": "1ms"})) == ("fail", ["p95"])


def test_two_builds_that_are_both_broken_do_not_pass(tmp_path):
    assert outcome(mirrored(tmp_path, lambda _: LATE, lambda _: LATE)) == ("inconclusive", ["error_rate"])


def test_a_slow_tail_shows_request_by_request(tmp_path):
    folder = mirrored(tmp_path, lambda seq: {"latency_ms": 60.0} if seq % 25 == 0 else {})
    assert outcome(folder) == ("fail", ["much_slower_requests"])
    assert "answers 4% of the requests over 25 ms later than main" in Run(folder).document.headline


@pytest.mark.slow
@pytest.mark.parametrize(("latency_ms", "expected"), [(30.0, "pass"), (50.0, "fail")])
def test_mending_a_quick_fallback_is_no_slowdown(tmp_path, latency_ms, expected):
    def falls_back(seq):
        return {"items": healthy(0)} if seq % 3 else {"latency_ms": 30.0}

    assert Run(mirrored(tmp_path, lambda _: {"latency_ms": latency_ms}, falls_back)).verdict == expected


@pytest.mark.parametrize(("twin_ms", "expected"), [(2, "fail"), (8, "pass"), (16, "inconclusive")])
def test_the_twin_is_the_noise_floor(tmp_path, twin_ms, expected):
    def taking(latency_ms):
        return lambda seq: {"latency_ms": latency_ms + 0.0}

    (comparison,) = Run(mirrored(tmp_path, taking(16), twin=taking(twin_ms))).summary["comparisons"]
    assert {gate["name"]: gate["verdict"] for gate in comparison["gates"]}["latency"] == expected


def exploring(seed, items=healthy):
    strays = np.random.default_rng(seed).integers(600, size=REQUESTS)
    return lambda seq: {"items": list(dict.fromkeys([*items(seq)[:5], strays[seq], healthy(seq)[5]]))[:6]}


def test_overlap_is_weighted_by_rank():
    items = (1, 2, 3, 4, 5, 6)
    assert overlap_by_rank(items, items) == overlap_by_rank((1, 1, 2), (1, 1, 2)) == 1
    assert overlap_by_rank(items[::-1], items) == pytest.approx((2 / 4 + 4 / 5 + 1) / 6)
    assert overlap_by_rank((9, *items[1:]), items) < 0.6 < 0.97 < overlap_by_rank((*items[:5], 9), items)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("items", "twin", "expected"),
    [
        (healthy, exploring(3), ("pass", [])),
        (healthy, None, ("fail", ["overlap"])),
        (lambda user: healthy(user)[4::-1], exploring(3), ("fail", ["overlap"])),
    ],
)
def test_the_least_overlap_allows_for_what_the_twin_differs_by(tmp_path, items, twin, expected):
    folder = mirrored(tmp_path, exploring(1, items), exploring(2), twin, compare={"least_overlap": "99%"})
    assert outcome(folder) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kept", "words"),
    [(lambda item: item % 4, "of the items that main ranks high"), (lambda item: item < 540, "stale")],
)
def test_an_exploring_slot_does_not_hide_items_that_are_gone(tmp_path, kept, words):
    def from_a_smaller_index(user):
        return [item for item in ((37 * user + 101 * place) % 600 for place in range(14)) if kept(item)]

    folder = mirrored(tmp_path, exploring(1, from_a_smaller_index), exploring(2))
    run = Run(folder)
    assert run.verdict == "fail" and words in run.document.headline
    assert compare([folder], "new", Margins()).verdict == "pass"


def test_a_long_burst_of_errors_is_beyond_chance(tmp_path):
    def failing(is_failed):
        return lambda index, due: {"reason": "refused"} if is_failed(index, due) else {}

    before = synthetic(tmp_path / "a", 1000, failing(lambda index, _: index % 67 == 0))
    after = synthetic(tmp_path / "b", 1000, failing(lambda _, due: 4 <= due < 5.4))
    result = compare([before, after], None, Margins())
    assert result.comparisons[0].measures["error_rate"].real
    assert compare_document(result).headline == "b/t fails 14% of the requests, against 1.5% for a/t."


def test_bad_choices_are_refused(tmp_path):
    with pytest.raises(ValidationError, match="write a margin with its sign"):
        Tolerances.model_validate({"error_margin": 0.5})
    with pytest.raises(Refusal, match="--target: 'main' is not among"):
        compare([mirrored(tmp_path)], None, Margins(), targets=["main"])


@pytest.mark.slow
def test_an_option_goes_before_the_scenario(tmp_path):
    folder = mirrored(tmp_path, lambda seq: {"items": healthy(seq)[::-1]}, compare={"least_overlap": 0.9})
    assert "overlap 38% with those of main" in cli("report", folder.path, status=1).stdout
    found = json.loads(cli("compare", folder.path, "--least-overlap", "30%", "--json").stdout)
    assert found["comparisons"][0]["least_overlap"] == 0.3
    assert "more than all" in cli("compare", folder.path, "--least-overlap", 95, status=2).stderr


@pytest.mark.slow
def test_the_margins_that_the_advice_names_let_an_intended_change_pass(tmp_path):
    def release(seq):
        return {"latency_ms": 60.0} | ({"items": [1, 2, 3, 4, 5, 6]} if seq < 200 else {})

    run = Run(mirrored(tmp_path / "first", release))
    (advice,) = [line for line in markdown(run.document).splitlines() if "If the change is intended" in line]
    named = re.findall(r"`(\w+)`", advice)
    assert sorted(named) == ["change_margin", "latency_margin", "lists_margin"]
    wide = {key: "1s" if key == "latency_margin" else "100%" for key in named}
    assert Run(mirrored(tmp_path / "wide", release, compare=wide)).verdict == "pass"


@pytest.mark.slow
def test_a_long_run_is_judged_on_its_subset(tmp_path, monkeypatch):
    monkeypatch.setattr(user_subset, "MOST_MESSAGES", 350)
    run = Run(mirrored(tmp_path, lambda seq: {"latency_ms": 22.0, "items": healthy(seq % 2 * seq)}))
    (comparison,) = run.summary["comparisons"]
    assert run.summary["targets"]["new"]["sampled_one_in"] > 1
    assert comparison["changes"]["latency"]["found"]["difference"] == 20
    assert comparison["changes"]["common_lists"]["found"]["difference"] == pytest.approx(0.5, abs=0.15)
    assert [entry["item"] for entry in comparison["examples"][0]["candidate"]] == list(map(str, healthy(0)))


def test_the_scenario_of_the_ci_examples_is_mirrored():
    scenario = read_scenario(ROOT / "examples" / "ci" / "release.toml")
    assert scenario.mirrored and scenario.groups == [[0, 1]]


def test_each_target_of_the_ci_examples_starts_in_its_own_checkout(tmp_path):
    checkouts = [tmp_path / "main", tmp_path]
    checkouts[0].mkdir()
    for checkout in checkouts:
        (checkout / "serve.sh").write_text("#!/bin/sh\npwd\n")
        (checkout / "serve.sh").chmod(0o755)
    targets = read_scenario(ROOT / "examples" / "ci" / "release.toml").targets
    started_in = [subprocess.check_output(target.command, cwd=tmp_path, text=True).strip() for target in targets]
    assert started_in == list(map(str, checkouts))


def test_a_pass_with_the_very_same_lists_asks_whether_one_build_ran_twice(tmp_path):
    def retrained(seq):
        first, second, *others = healthy(seq)
        return {"items": [second, first, *others]}

    same, changed = (Run(mirrored(tmp_path / name, each)) for name, each in (("a", lambda _: {}), ("b", retrained)))
    assert same.verdict == changed.verdict == "pass"
    assert "runs its own build" in markdown(same.document) and "runs its own build" not in markdown(changed.document)


def test_a_baseline_that_turns_every_request_away_is_told_with_its_status(tmp_path):
    def turned_away(_):
        return {"reason": "http_status", "status": 401}

    document = Run(mirrored(tmp_path, turned_away, turned_away)).document
    assert document.verdict == "inconclusive" and "most with HTTP 401 Unauthorized. Check its" in document.headline
    assert "--seed" not in markdown(document).partition("Regression gates")[0]
