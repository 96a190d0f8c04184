"""Two runs of one log against a target that is never reset, on the virtual clock."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from benchmarks.moving.defects import Sound
from benchmarks.moving.healthy import Learns
from benchmarks.moving.kinds import settings
from benchmarks.moving.shop import ITEMS, LIMIT, write_log
from benchmarks.moving.virtual import virtual_run

from recstress.analyze.comparing.compare import compare
from recstress.analyze.comparing.trend import trend
from recstress.analyze.measures.measure import Margins
from recstress.api import Run
from recstress.logs.events.event import VIEWS
from recstress.records.folder import RunFolder
from recstress.study.trials import Trial
from support.synthetic import synthetic


class RecentlyViewed(Learns):
    def finish(self, now, user, items):
        recent = list(dict.fromkeys(item for _, item in reversed(self.views[user])))
        return (recent[1:4] + items)[:LIMIT]


class Worse(Learns):
    def scores(self, now, user, seen):
        return super().scores(now, user, seen) + self.noise.normal(0, 0.3, ITEMS)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "views.csv"
    write_log(path, seed=1, users=1500)
    return path


def run_on(recommender, log, out, duration="5s"):
    for views in recommender.views.values():  # each run's clock starts anew
        views[:] = [(-np.inf, item) for _, item in views]
    scenario = settings(log, "http://127.0.0.1:1", seed=1)
    scenario["load"]["duration"] = duration
    run, _, _ = virtual_run(scenario, Sound(recommender, 1), out)
    return run


def hits_gates(baseline, other):
    compared = compare([RunFolder.open(run.path) for run in (baseline, other)], None, Margins())
    return compared.verdict, [gate.verdict for gate in compared.comparisons[0].gates if gate.name == "hits"]


def test_views_that_a_shorter_run_left_behind_are_noticed(log, tmp_path):
    recommender = Learns(1)
    run_on(recommender, log, tmp_path / "first", "3s")
    run = run_on(recommender, log, tmp_path / "again")
    assert run.summary["targets"]["t"]["leftover"]["effect"] == "drops"
    assert run.summary["targets"]["t"]["measures"]["hits"]["value"] is None
    assert any("already knew the views" in note and "`reset`" in note for note in run.summary["notes"])


def test_a_fallback_at_the_end_of_the_load_is_not_taken_for_a_memory(tmp_path):
    """Each user views their item 10 s after their request, so the last tenth of the views is never sent."""

    def request(index, due):
        items = [f"own-{index}"] if index < 750 else ["popular"]
        return {"user": f"u{index}", "item": "home", "time_ms": 100 * index, "items": items}

    load = {"log": "views.csv", "rate": 100, "duration": "10s"}
    folder = synthetic(tmp_path / "run", 1000, request, manifest={"log_start_ms": 0}, load=load)
    views = [{"time_ms": 100 * n + 10_000, "publisher": "1", "user": f"u{n}", "item": f"own-{n}"} for n in range(1000)]
    pq.write_table(pa.Table.from_pylist(views, VIEWS), folder.path / "views.parquet")
    found = Run(folder).summary["targets"]["t"]
    assert found["leftover"] is None and found["measures"]["hits"]["value"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "effect"), [(Learns, "drops"), (RecentlyViewed, "favours")])
def test_a_build_is_not_judged_on_hits_against_its_own_earlier_run(log, tmp_path, kind, effect):
    recommender = kind(1)
    first, again = (run_on(recommender, log, tmp_path / name) for name in ("first", "again"))
    assert first.summary["targets"]["t"]["leftover"] is None
    assert again.summary["targets"]["t"]["leftover"]["effect"] == effect
    assert hits_gates(first, again) == ("inconclusive", ["inconclusive"])
    assert hits_gates(again, first) == ("pass", [])
    found = trend([first.path, again.path], print)
    assert not [change for change in found.changes if change.measure == "hits"]
    assert "The hits of t are left out for again" in found.notes[0]
    baseline, other = (Trial.of(RunFolder.open(run.path)) for run in (first, again))
    assert other.against(baseline, "t").hits_change().value is None


@pytest.mark.slow
def test_a_release_whose_hits_really_fell_is_not_excused(log, tmp_path):
    baseline, worse = (run_on(kind(1), log, tmp_path / kind.__name__) for kind in (Learns, Worse))
    assert worse.summary["targets"]["t"]["leftover"] is None
    assert hits_gates(baseline, worse) == ("fail", ["fail"])
