"""`assignment = "mirror"` against servers on sockets."""

import time
from statistics import median

import pytest

from support.learner import Learner, target_at, write_views


class Timed(Learner):
    def __init__(self):
        super().__init__()
        self.moments = []

    def __call__(self, request):
        self.moments.append(time.monotonic())
        return super().__call__(request)


@pytest.mark.slow
def test_both_targets_hear_the_same_at_the_same_time_in_the_load_and_in_calm(run, mock):
    first, second = Timed(), Timed()
    result = run(
        assignment="mirror",
        deadline="2s",
        calm_budget="4s",
        calm_rate=100,
        load={"log": write_views(users=1000), "rate": 100, "duration": "2s"},
        targets=[target_at(mock(first), name="main"), target_at(mock(second), name="candidate")],
        workers=2,
    )
    assert sorted(first.heard) == sorted(second.heard)
    assert median(abs(a - b) for a, b in zip(first.moments, second.moments, strict=True)) < 0.05
    main, candidate = result.summary["targets"].values()
    assert main["outside"] == candidate["outside"]
    assert main["outside"]["recommendation_request"] > 100
    assert main["measures"]["degraded"]["value"] is not None
    assert result.verdict == "pass"
