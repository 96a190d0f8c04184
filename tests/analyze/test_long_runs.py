"""A long run is analysed as bundles and a subset. Here a short one is, and is held against its own exact figures."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recstress
from recstress.analyze.lists.store import Lists
from recstress.analyze.loading import bundles, user_subset
from recstress.analyze.statistics import times
from recstress.analyze.statistics.times import Values
from support.commands import cli
from support.shop import Shop
from support.synthetic import synthetic

_ROUNDED = {"mean": None, "sd": None}
EXACT = ("requests", "ok", "errors", "injected", "reasons", "own_reasons", "statuses")


@pytest.fixture
def as_if_long(monkeypatch):
    def summary(path, most):
        monkeypatch.setattr(user_subset, "MOST_MESSAGES", most)
        monkeypatch.setattr(user_subset, "_FEWEST_USERS", 20)
        monkeypatch.setattr(bundles, "_ROWS_AT_ONCE", most // 3)
        monkeypatch.setattr(times, "_AT_ONCE", 200)
        return recstress.load_run(path).summary

    return summary


def split_records(path, rows):
    """Into files of so many rows."""
    first = path / "records" / "part-000000.parquet"
    table = pq.read_table(first)
    for number, start in enumerate(range(0, len(table), rows)):
        pq.write_table(table.slice(start, rows), first.with_name(f"part-{number:06}.parquet"))


def assert_same(found, exact):
    assert {key: found[key] for key in EXACT} == {key: exact[key] for key in EXACT}
    for key in ("latency_ms", "ok_latency_ms"):
        assert found[key] | _ROUNDED == exact[key] | _ROUNDED
        assert [found[key][each] for each in _ROUNDED] == pytest.approx([exact[key][each] for each in _ROUNDED])
    assert found["ctr"]["relative_loss"] == pytest.approx(exact["ctr"]["relative_loss"], rel=0.01)


@given(st.lists(st.floats(0, 1e7) | st.sampled_from([0.0, 2.5, 2.5000001]), min_size=1), st.floats(0, 100))
def test_a_percentile_in_two_passes_is_that_of_the_sorted_values(numbers, point):
    arrays = np.array_split(np.array(numbers), 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(times, "_AT_ONCE", 0)
        found = Values(len(numbers), lambda: arrays).percentiles([point])
    assert found == [np.quantile(numbers, max(point / 100 - 1e-12, 0), method="inverted_cdf")]


def test_counts_and_percentiles_stay_exact(tmp_path, as_if_long):
    dice = np.random.default_rng(1)

    def change(index, due):
        user = int(dice.integers(3000))
        latency = dice.lognormal(3, 0.8)
        hit = 2 <= due < 4 and index % 3 == 0
        failed = (4 <= due < 5 and index % 2) or index % 997 == 0
        row = {
            "user": str(user),
            "publisher": str(user % 70),
            "latency_ms": latency,
            "appeal": dice.random() / 50,
            "reason": "late" if latency > 100 else "ok",
            "effects": int(hit),
            "lag_ms": 20.0 if index % 5 == 0 else 0.0,
            "send_lag_ms": dice.random(),
            "short": index % 11 == 0,
            "items": ["1", "2"] if index % 4 == 0 else [str(user + 5), "2"],
            "day": 2 if due > 7 else 1,
        }
        if hit or failed:
            row["reason"] = "reset"
        if index % 13 == 0:
            row["kind"] = "impression"
        return row

    faults = [{"kind": "reset", "share": 0.33, "from": "2s", "until": "4s"}]
    path = synthetic(tmp_path / "run", 30_000, change, faults=faults, gates={"p99": "90ms"}, warm_up="1s").path
    split_records(path, rows=3000)
    exact = recstress.load_run(path).summary["targets"]["t"]
    summary = as_if_long(path, 10_000)
    found = summary["targets"]["t"]
    assert (exact["sampled_one_in"], found["sampled_one_in"]) == (1, 8)
    assert any("one user in 8" in note for note in summary["notes"])
    assert_same(found, exact)
    for group in ("faults", "phases", "days", "publishers"):
        for name in found[group].keys() & exact[group].keys():
            assert_same(found[group][name], exact[group][name])
    for key in ("verdict", "gates", "recorded", "flags", "distribution"):
        assert found[key] == exact[key], key
    assert found["intervals"] | {"lists": None} == exact["intervals"] | {"lists": None}
    assert found["generator"]["errors_in_doubt"] == exact["generator"]["errors_in_doubt"] > 0
    assert found["notifications"]["impression"]["reasons"] == exact["notifications"]["impression"]["reasons"]
    assert found["faults"]["reset"]["observed_share"] == exact["faults"]["reset"]["observed_share"]
    assert found["lists"]["commonest"] == pytest.approx(exact["lists"]["commonest"], abs=0.03)
    assert found["ctr"]["expected"] == pytest.approx(exact["ctr"]["expected"], rel=0.002)
    assert found["recoveries"][0]["seconds"] == pytest.approx(exact["recoveries"][0]["seconds"], rel=0.15)


def test_pages_labels_and_calm_answers_in_a_long_run(run, mock, as_if_long):
    calls = {
        "first": {"path": "/feed/{user}", "items": "items[].id", "keep": {"next": "next"}, "labels": {"next": "next"}},
        "more": {"path": "/feed/{user}", "query": {"cursor": "{first.next}"}, "items": "items[].id"},
    }
    target = {"name": "t", "url": mock(Shop()).url, "protocol": "http", "calls": calls}
    target["pages"] = {"feed": {"calls": list(calls)}}
    faults = [{"kind": "down", "share": 0.1}]
    result = run(targets=[target], faults=faults, deadline="2s", load={"rate": 300, "duration": "2s"})
    assert len(list((result.path / "records").iterdir())) == 1  # though it was saved every two seconds
    split_records(result.path, rows=101)
    exact = result.summary["targets"]["t"]
    found = as_if_long(result.path, 900)["targets"]["t"]
    assert_same(found, exact)
    assert_same(found["pages"]["feed"], exact["pages"]["feed"])
    assert (found["skipped"], found["recorded"], found["verdict"]) == (exact["skipped"], exact["recorded"], "pass")
    assert found["calls"]["first"]["lists"]["degraded"] == 0
    by_value = found["calls"]["first"]["labels"]["next"].values()
    assert sum(each["requests"] for each in by_value) == exact["calls"]["first"]["requests"]


def test_an_export_holds_only_some_users_at_a_time(tmp_path, monkeypatch):
    def columns(index, due):
        return {"user": str(index % 50), "item": str(index // 50), "time_ms": index, "items": [str(index % 7 * 9)]}

    folder = synthetic(tmp_path / "run", 3000, columns)
    cli("export", folder.path, "--csv", "whole.csv")
    held = []
    read = Lists.__init__

    def read_and_count(lists, *given):
        read(lists, *given)
        held.append(len(lists.users))

    monkeypatch.setattr(Lists, "__init__", read_and_count)
    monkeypatch.setattr(user_subset, "MOST_MESSAGES", 500)
    cli("export", folder.path, "--csv", "in-passes.csv")
    assert max(held) < 1500
    assert (tmp_path / "in-passes.csv").read_text() == (tmp_path / "whole.csv").read_text()
    seen = [index // 50 > index % 7 * 9 for index in range(3000)]
    assert pd.read_csv("in-passes.csv")["already_seen"].tolist() == seen
