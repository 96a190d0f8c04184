"""Releases of recommenders that learn and explore, mirrored on the virtual clock."""

import pytest
from benchmarks.moving.releases import RELEASES, Release, mirrored
from benchmarks.moving.shop import ITEMS, number_of

from recstress.analyze.comparing.compare import compare
from recstress.analyze.measures.measure import Margins
from recstress.records.folder import RunFolder


def failed(comparison):
    return [gate["name"] for gate in comparison["gates"] if gate["verdict"] != "pass"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["thompson", "segments"])
def test_each_kind_of_change_fails_its_gate_and_a_retrain_passes(tmp_path, kind):
    names = ["retrained", "partial", "cut"]
    run = mirrored(kind, names, 3, tmp_path)
    retrained, partial, cut = map(failed, run.summary["comparisons"])
    assert (retrained, cut) == ([], ["short_lists"])
    assert "lost_items" in partial
    assert compare([RunFolder.open(run.path)], "partial", Margins(), targets=["main"]).verdict == "pass"


@pytest.mark.slow
def test_an_exploring_slot_is_allowed_for_without_a_twin(tmp_path):
    changes = {"calm": True, "calm_budget": "10s", "compare": {"least_overlap": 0.9}}
    same, retrained = mirrored("explores", ["same", "retrained"], 3, tmp_path, **changes).summary["comparisons"]
    assert same["movement"]["by_rank"] < 0.85 and same["movement"]["floor_source"] == "repeats"
    assert (failed(same), failed(retrained)) == ([], ["overlap"])


@pytest.mark.slow
def test_the_page_names_the_group_and_shows_its_lists_with_titles(tmp_path, monkeypatch):
    monkeypatch.setitem(RELEASES, "new", Release("", popular_share=0.2))
    users = [f"c3-{number}" for number in range(3000)]
    on_tv = {user: number_of(f"release of {user}") % 1000 < 200 for user in users}
    (tmp_path / "users.csv").write_text(
        "user,platform\n" + "".join(f"{u},{'tv' if on_tv[u] else 'web'}\n" for u in users)
    )
    (tmp_path / "items.csv").write_text("item,title\n" + "".join(f"sku-{n},<b>Film</b> {n}\n" for n in range(ITEMS)))
    world = {"limit": 8, "users": str(tmp_path / "users.csv"), "catalogue": str(tmp_path / "items.csv")}
    run = mirrored("explores", ["new"], 3, tmp_path, world=world)
    run.write_reports()
    assert "popular items in place of their own list, mostly users with platform = tv" in run.document.headline
    (comparison,) = run.summary["comparisons"]
    requests = run.records[run.records["usable"]]
    truth = requests["user"].drop_duplicates().map(on_tv).mean()
    assert comparison["changes"]["common_lists"]["found"]["difference"] == pytest.approx(truth, abs=0.02)
    assert [on_tv[example["user"]] for example in comparison["examples"]] == [True] * 3
    assert "&lt;b&gt;Film&lt;/b&gt; 0 |" in (run.path / "report.md").read_text()
