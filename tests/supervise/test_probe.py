"""Whether a target serves, asked of a worker and on a clock that the test plays."""

import pytest

from recstress.drive.cluster.orders import Answer, Answers
from recstress.interruptions import Interruptions
from recstress.plan.plan import Plan
from recstress.plan.traffic.source import Inputs
from recstress.scenario.model import Scenario
from recstress.supervise.probing.probe import Probe
from recstress.supervise.probing.serving import Readiness, drains, why_dead
from recstress.supervise.workers import Heard
from recstress.taxonomy import ITEM_UPDATE, REQUEST


class World:
    """The clock and the workers. `status(second, kind)` is the target's reply, and `takes(second)` its latency."""

    def __init__(self, status=lambda second, kind: 200, takes=lambda second: 0):
        self._status, self._takes = status, takes
        self.now, self.asked, self.lost, self.failed = 0.0, [], set(), set()
        self.probe = Probe(self, Interruptions(), clock=self)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now = round(self.now + seconds, 6)

    def send(self, worker, order):
        self._order = order

    def turns(self, awaited):
        answers = [[self._answer(kind)] for kind in self._order.rows.unpack()["kind"].tolist()]
        yield Heard(0, Answers(answers, self._order.rows, {}))

    def _answer(self, kind):
        self.asked.append((self.now, kind))
        status, took = self._status(self.now, kind), self._takes(self.now)
        self.sleep(took)
        return Answer(0, "ok" if status == 200 else "http_status", status, took * 1000, [])


@pytest.fixture(scope="module")
def plan():
    target = {"name": "t", "command": ["serve", "{port}"], "ready_within": "1s"}
    return Plan(Scenario.model_validate({"targets": [target], "mix": {"recommendation_request": 1}}), Inputs())


def test_there_is_one_try_even_with_no_time_and_none_after_the_limit():
    world = World()
    assert list(world.probe.tries(0)) == [0] and world.now == 0
    assert list(world.probe.tries(0.25)) == pytest.approx([0.25, 0.15, 0.05])


def test_an_interruption_ends_the_tries_and_is_no_death(plan):
    def status(second, kind):
        world.probe.interruptions.note()
        return 500

    world = World(status)
    assert why_dead(world.probe, plan, 0, [0]) is None
    assert len(world.asked) == 1


@pytest.mark.parametrize(
    ("status", "reason", "seconds"), [(200, None, [0]), (429, None, [0]), (500, "http_status", [0, 0.1, 0.5, 1.5])]
)
def test_the_last_check_asks_until_there_is_a_sign_of_life(plan, status, reason, seconds):
    world = World(lambda second, kind: status)
    assert why_dead(world.probe, plan, 0, [0, 1]) == reason
    assert world.asked == [(second, REQUEST) for second in seconds]


@pytest.mark.parametrize("status", [200, 401])
def test_a_started_target_is_asked_until_waiting_can_change_nothing(plan, status):
    world = World(lambda second, kind: status if second >= 0.2 else 404)
    readiness = Readiness(world.probe, plan, 0)
    readiness.wait()
    readiness.wait()
    assert world.asked == [(0, REQUEST), (0.1, REQUEST), (0.2, REQUEST)]
    assert readiness.notes() == []


def test_a_target_with_no_list_yet_is_primed_and_both_waits_share_the_time(plan):
    world = World(lambda second, kind: 200 if kind == ITEM_UPDATE and second >= 0.5 else 503)
    readiness = Readiness(world.probe, plan, 0)
    readiness.wait_before_priming()
    assert world.asked[-2:] == [(0.5, REQUEST), (0.5, ITEM_UPDATE)]
    world.sleep(30)
    readiness.wait()
    assert world.now == 31
    assert "t served no request within 1 s of its start (HTTP 503 Service Unavailable)" in readiness.notes()[0]


@pytest.mark.parametrize(("busy_for", "drained", "asked"), [(0, True, 1), (5, True, 4), (99, False, 30)])
def test_a_target_has_drained_once_it_answers_quickly(plan, busy_for, drained, asked):
    world = World(takes=lambda second: 2 if second < busy_for else 0.01)
    assert (drains(world.probe, plan, 0), len(world.asked)) == (drained, asked)
