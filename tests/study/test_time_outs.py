"""The time-out that `explore` reads from the waits for a silent service."""

from types import SimpleNamespace

import numpy as np
import pytest

from recstress.analyze.exploring.readings import Latency, Waits
from recstress.analyze.exploring.services import SILENCE, Injection, Tried, _time_out

AT_ONCE = Latency(median_ms=7, p95_ms=12)


@pytest.mark.parametrize(
    "waits_ms",
    [
        pytest.param([47, 48, 47, 47, 49, 47, 48, 47, 47, 48], id="calm"),
        pytest.param([62, 76, 67, 64, 57, 58, 53, 53, 65, 65], id="a busy machine lengthens most waits"),
        pytest.param([47, 6, 25, 47, 49, 7, 48, 47, 47, 48], id="a slow reply from a cache is no wait"),
    ],
)
def test_a_time_out_of_40_ms_is_read(waits_ms):
    waits = Waits(AT_ONCE, np.array(waits_ms, float), np.zeros(len(waits_ms), bool), 1300)
    tried = Tried("store", [SILENCE], {Injection(SILENCE): SimpleNamespace(waits=waits, harms=True)})
    assert _time_out(tried, AT_ONCE).after_ms == pytest.approx(40, rel=0.25)
