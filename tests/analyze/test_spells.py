"""Two separate runs, on a machine whose slowness comes in spells."""

import numpy as np
import pytest

from recstress.analyze.comparing.compare import compare
from recstress.analyze.measures.measure import Margins
from support.synthetic import synthetic

SPELL = (3, 6)
RAMP = {"load": {"shape": "ramp", "rate": 100, "duration": "10s"}}


def timed(path, usual_ms, spell=(0, 0), **settings):
    noise = np.random.default_rng(len(path.name)).lognormal(0, 0.2, 1000)

    def latency(index, due):
        return {"latency_ms": noise[index] * (usual_ms + 40 * (spell[0] <= due < spell[1]))}

    return synthetic(path, 1000, latency, **settings)


@pytest.mark.parametrize(("spell", "settings"), [(SPELL, {}), ((4, 5), RAMP)])
def test_a_slow_spell_is_not_put_down_to_the_build(tmp_path, spell, settings):
    runs = [timed(tmp_path / "a", 5, **settings), timed(tmp_path / "bb", 5.5, spell, **settings)]
    found = compare(runs, None, Margins())
    assert found.verdict == "inconclusive"
    assert "only in part of the run" in found.comparisons[0].with_verdict(found.verdict)[0].reason


def test_a_slower_build_fails_though_each_run_had_a_spell(tmp_path):
    runs = [timed(tmp_path / "a", 5, (0, 1.5)), timed(tmp_path / "bb", 25, SPELL)]
    assert compare(runs, None, Margins()).verdict == "fail"


def test_a_build_that_is_slower_only_at_the_highest_rates_fails(tmp_path):
    runs = [timed(tmp_path / "a", 5, **RAMP), timed(tmp_path / "bb", 5, (7, 10), **RAMP)]
    assert compare(runs, None, Margins()).verdict == "fail"
