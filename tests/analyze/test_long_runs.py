"""A long run is analysed as cells and a sample. Here a short one is, and is held against its own exact figures."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recstress
from recstress.analyze.lists.store import Lists
from recstress.analyze.loading import bundles as cells
from recstress.analyze.loading import user_subset as sample
from recstress.analyze.statistics import times as values
from recstress.analyze.statistics.times import Values
from support.commands import cli
from support.shop import Shop
from support.synthetic import synthetic

_ROUNDED = {"mean": None, "sd": None}
EXACT = ("requests", "ok", "errors", "injected", "reasons", "own_reasons", "statuses")


@pytest.fixture
def as_if_long(monkeypatch):
    def summary(path, most):
        monkeypatch.setattr(sample, "MOST_MESSAGES", most)
        monkeypatch.setattr(sample, "_FEWEST_USERS", 20)
        monkeypatch.setattr(cells, "_ROWS_AT_ONCE", most // 3)
        monkeypatch.setattr(values, "_AT_ONCE", 200)
        return recstress.load_run(path).summary

    return summary


def assert_same(found, exact):
    assert {key: found[key] for key in EXACT} == {key: exact[key] for key in EXACT}
    for key in ("latency_ms", "ok_latency_ms"):
        assert found[key] | _ROUNDED == exact[key] | _ROUNDED
        assert [found[key][each] for each in _ROUNDED] == pytest.approx([exact[key][each] for each in _ROUNDED])
    assert found["ctr"]["relative_loss"] == pytest.approx(exact["ctr"]["relative_loss"], rel=0.01)


@given(st.lists(st.floats(0, 1e7) | st.sampled_from([0.0, 2.5, 2.5000001]), min_size=1), st.floats(0, 100))
def test_a_percentile_in_two_passes_is_that_of_the_sorted_values(numbers, point):
    parts = np.array_split(np.array(numbers), 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(values, "_AT_ONCE", 0)
        found = Values(len(numbers), lambda: parts).percentiles([point])
    assert found == [np.quantile(numbers, max(point / 100 - 1e-12, 0), method="inverted_cdf")]


def test_counts_and_percentiles_stay_exact(tmp_path, as_if_long):
    dice = np.random.default_rng(1)

    def change(index, due):
        hit, user, latency = 2 <= due < 4 and index % 3 == 0, int(dice.integers(3000)), dice.lognormal(3, 0.8)
        failed = (4 <= due < 5 and index % 2) or index % 997 == 0
        return {
            **{"user": str(user), "publisher": str(user % 70), "latency_ms": latency, "appeal": dice.random() / 50},
            **{"reason": "reset" if hit or failed else "late" if latency > 100 else "ok", "effects": int(hit)},
            **{"lag_ms": 20.0 * (index % 5 == 0), "send_lag_ms": dice.random(), "short": index % 11 == 0},
            **{"items": ["1", "2"] if index % 4 == 0 else [str(user + 5), "2"], "day": 1 + int(due > 7)},
            **({"kind": "impression"} if index % 13 == 0 else {}),
        }

    faults = [{"kind": "reset", "share": 0.33, "from": "2s", "until": "4s"}]
    path = synthetic(tmp_path / "run", 30_000, change, faults=faults, gates={"p99": "90ms"}, warm_up="1s").path
    table = pq.read_table(part := path / "records" / "part-000000.parquet")
    for number in range(10):
        pq.write_table(table.slice(3000 * number, 3000), part.with_name(f"part-{number:06}.parquet"))
    exact, summary = recstress.load_run(path).summary["targets"]["t"], as_if_long(path, 10_000)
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
    table = pq.read_table(part := result.path / "records" / "part-000000.parquet")
    assert len(list(part.parent.iterdir())) == 1  # though it was saved every two seconds
    for number, start in enumerate(range(0, len(table), 101)):
        pq.write_table(table.slice(start, 101), part.with_name(f"part-{number:06}.parquet"))
    exact, found = result.summary["targets"]["t"], as_if_long(result.path, 900)["targets"]["t"]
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
    held, read = [], Lists.__init__
    monkeypatch.setattr(Lists, "__init__", lambda lists, *given: read(lists, *given) or held.append(len(lists.users)))
    monkeypatch.setattr(sample, "MOST_MESSAGES", 500)
    cli("export", folder.path, "--csv", "in-parts.csv")
    assert max(held) < 1500
    assert (tmp_path / "in-parts.csv").read_text() == (tmp_path / "whole.csv").read_text()
    seen = [index // 50 > index % 7 * 9 for index in range(3000)]
    assert pd.read_csv("in-parts.csv")["already_seen"].tolist() == seen
