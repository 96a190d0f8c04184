"""The example's vector index, over a socket, held against an exact search."""

import pytest

from support.commands import cli


@pytest.mark.slow
def test_recall_agrees_with_an_exact_search_and_a_lower_setting_fails_compare(tmp_path):
    pytest.importorskip("faiss")
    from benchmarks.recall import SETTINGS, measure_recall

    careful, quick = (measure_recall(setting, tmp_path / str(setting)) for setting in SETTINGS)
    assert careful.exact > 0.95 > 0.9 > quick.exact
    for each in (careful, quick):
        assert each.reported == pytest.approx(each.exact, abs=0.01)
    assert (careful.run.verdict, quick.run.verdict) == ("pass", "fail")
    assert "recall" in cli("compare", careful.run.path, quick.run.path, status=1).stdout.splitlines()[-2]
