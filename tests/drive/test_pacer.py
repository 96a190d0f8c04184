"""The pacer and the pool, on a clock and a transport that the test drives."""

import numpy as np
import pytest

from recstress.plan.rows import CONTENT, KIND, USER
from recstress.taxonomy import ERROR_NOTICE, REASONS, REQUEST
from recstress.transport.sockets import Route, Sockets
from support.simulation import FakeClock, FakeTransport, drive


def reasons(out):
    return np.array(REASONS)[out["reason"]]


def test_a_freeze_delays_exactly_the_requests_that_were_due_in_it():
    out, plan, transport = drive(lambda at, flight: 6 - at if 4 < at < 6 else 0.001, load={"rate": 200})
    frozen = (out["due"] > 4) & (out["due"] < 6)
    assert out["seq"].tolist() == list(range(plan.counts()[0]))
    assert out["latency_ms"] == pytest.approx(np.where(frozen, 6 - out["due"], 0.001) * 1000, abs=0.1)
    assert ((reasons(out) == "late") == (frozen & (out["due"] < 5.9))).all()
    notices = [flight.row[CONTENT]["error_code"] for flight in transport.sent if flight.row[KIND] == ERROR_NOTICE]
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


BRISK = {"deadline": "500ms", "clicks": {"base": 0}, "load": {"rate": 3000, "duration": "2s"}}


def test_our_cap_never_makes_a_healthy_target_late():
    out, _, transport = drive(lambda at, flight: 0.4, **BRISK)
    assert set(reasons(out)) == {"ok"}
    assert out["latency_ms"].max() < 410
    assert 1200 < transport.most_open < 2000


def test_a_few_requests_that_hang_hold_up_no_others():
    out, *_ = drive(lambda at, flight: 1e6 if flight.row[USER] % 3 == 1 else 0.001, error_notices=False, **BRISK)
    assert set(reasons(out)) == {"ok", "no_reply"}
    assert (reasons(out) == "no_reply").sum() > 1100


@pytest.mark.parametrize("limit", [{}, {"connections": 20}, {"files": 60}], ids=str)
def test_notifications_that_hang_hold_up_no_request(limit):
    mix = {"recommendation_request": 1, "impression": 3}
    out, *_ = drive(lambda at, flight: 1e6 if flight.row[KIND] else 0.001, mix=mix, give_up="3s", **BRISK, **limit)
    assert out[out["kind"] == REQUEST]["latency_ms"].max() < 5


@pytest.mark.parametrize("limit", [{"connections": 10}, {"files": 10}], ids=str)
def test_a_cap_that_binds_is_the_harnesss_doing(limit):
    settings = {"deadline": "500ms", "give_up": "2s", "error_notices": False, "load": {"rate": 100, "duration": "6s"}}
    out, _, transport = drive(lambda at, flight: 0.4, **settings, **limit)
    failed = out[reasons(out) != "ok"]
    assert len(failed) > 400
    assert failed["disturbed"].mean() > 0.99
    assert transport.sockets.held_up >= failed["disturbed"].sum()


@pytest.mark.parametrize("limit", [{}, {"connections": 10}, {"files": 10}], ids=str)
def test_a_target_that_hangs_is_to_blame_whatever_the_cap(limit):
    out, _, transport = drive(
        lambda at, flight: 1e6, give_up="2s", error_notices=False, load={"rate": 1500, "duration": "3s"}, **limit
    )
    assert set(reasons(out)) <= {"no_reply", "not_sent"}
    assert not out["disturbed"].any()
    assert out["lag_ms"].max() < 5
    assert transport.most_open < 1500


def test_the_queue_behind_a_freeze_is_the_targets_doing():
    out, *_ = drive(lambda at, flight: 6 - at if 4 < at < 6 else 0.001, connections=10, load={"rate": 200})
    late = out[reasons(out) == "late"]
    assert len(late) > 300
    assert late["disturbed"].mean() < 0.1


@pytest.mark.parametrize(("idle", "resting"), [(0, 3), (2, 3), (2, 0)])
def test_one_connection_of_the_warm_up_is_kept_even_if_it_still_rests(idle, resting):
    route = Route(Sockets(FakeTransport(FakeClock(), None), 100), [None])
    for shelf, count in ((route.idle, idle), (route.resting, resting)):
        shelf.extend(route.sockets.transport.connect(None, None) for _ in range(count))
    route.close_idle(keep=1)
    assert (len(route.idle), len(route.resting)) == ((1, 0) if idle else (0, 1))
