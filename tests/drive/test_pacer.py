"""The pacer and the pool, on a clock and a transport that the test drives."""

import numpy as np
import pytest

from recstress.plan.rows import DETAIL, KIND
from recstress.taxonomy import ERROR_NOTICE, REASONS
from support.simulation import drive


def reasons(out):
    return np.array(REASONS)[out["reason"]]


def test_a_freeze_delays_exactly_the_requests_that_were_due_in_it():
    out, plan, transport = drive(lambda at, flight: 6 - at if 4 < at < 6 else 0.001, load={"rate": 200})
    frozen = (out["due"] > 4) & (out["due"] < 6)
    assert out["seq"].tolist() == list(range(plan.counts()[0]))
    assert out["latency_ms"] == pytest.approx(np.where(frozen, 6 - out["due"], 0.001) * 1000, abs=0.1)
    assert ((reasons(out) == "late") == (frozen & (out["due"] < 5.9))).all()
    notices = [flight.row[DETAIL] for flight in transport.sent if flight.row[KIND] == ERROR_NOTICE]
    assert notices == [408] * (reasons(out) == "late").sum()


def test_a_wait_for_a_connection_counts_from_the_due_time():
    out, _, transport = drive(
        lambda at, flight: 0.02,
        connections=1,
        error_notices=False,
        clicks={"base": 0},
        load={"rate": 100, "duration": "2s"},
    )
    free_at, expected = 0, []
    for due in out["due"]:
        free_at = max(free_at, due) + 0.02
        expected.append((free_at - due) * 1000)
    assert transport.most_open == 1
    assert out["latency_ms"][5:] == pytest.approx(expected[5:], abs=1)
    assert out["service_ms"] == pytest.approx(20, abs=0.01)


def test_a_reply_that_never_comes_is_given_up_on():
    out, *_ = drive(lambda at, flight: 1e6, give_up="3s", load={"rate": 50, "duration": "5s"})
    assert set(reasons(out)) == {"no_reply"}
    assert out["latency_ms"] == pytest.approx(3015, abs=20)
