"""The schedule on which faults start and stop, on a clock that the test drives."""

import threading
from contextlib import ExitStack

import numpy as np
import pytest

from recstress.errors import Refusal
from recstress.plan.routing import Routing
from recstress.plan.rows import blank
from recstress.scenario.faults.down import Down
from recstress.scenario.model import Scenario
from recstress.supervise.faults.schedule import FaultSchedule

ORIGIN, LENGTH, PATIENCE = 1000, 10, 20


class Clock:
    """Leaps to each moment that is awaited, as far as the second at which the test ends the run."""

    def __init__(self, until):
        self.second, self._until = 0, until

    def now(self):
        return ORIGIN + self.second

    def wait_until(self, moment, ended):
        if moment - ORIGIN > self._until:
            self.rests.set()
            assert ended.wait(PATIENCE)
        else:
            self.second = max(self.second, moment - ORIGIN)


class Actor:
    deed = "it acted"

    def __init__(self, clock, faults, also=lambda verb, name: None):
        self.faults, self.done, self.broken = faults, [], None
        self._clock, self._also = clock, also

    def _do(self, verb, fault):
        self.done.append((self._clock.second, verb, fault.name))
        self._also(verb, fault.name)

    def start(self, fault):
        self._do("start", fault)

    def stop(self, fault):
        self._do("stop", fault)

    def trouble(self):
        return self.broken


def fault(name, start, until=None, every=None):
    window = {"from": start, "until": until, "every": every}
    given = {key: f"{seconds}s" for key, seconds in window.items() if seconds is not None}
    return Down.model_validate({"name": name, **given})


def begun(clock, *actors):
    """Returns once the schedule has done all that is due."""
    schedule, others = FaultSchedule(actors, LENGTH, clock), set(threading.enumerate())
    clock.rests = threading.Event()
    schedule.begin(ORIGIN)
    for thread in set(threading.enumerate()) - others:
        while thread.is_alive() and not clock.rests.is_set():
            thread.join(0.01)
    return schedule


def failing(*deeds):
    def also(verb, name):
        if (verb, name) in deeds:
            raise Refusal(f"cannot {verb} {name}")

    return also


def test_each_window_starts_and_stops_on_time_and_a_stop_comes_first():
    clock = Clock(until=LENGTH)
    actor = Actor(clock, [fault("b", 2, 3), fault("a", 1, 2, every=4), fault("never", 11)])
    schedule = begun(clock, actor)
    assert actor.done == [
        *[(1, "start", "a"), (2, "stop", "a"), (2, "start", "b"), (3, "stop", "b")],
        *[(5, "start", "a"), (6, "stop", "a"), (9, "start", "a")],
    ]
    clock.second = 12  # the last replies are in
    schedule.end()
    assert actor.done[7:] == [(12, "stop", "a")]
    assert schedule.problems() == []


def test_a_run_that_breaks_off_undoes_what_is_in_force_once_and_starts_no_more():
    clock = Clock(until=4)
    actor = Actor(clock, [fault("over", 1, 2), fault("on", 3, 8), fault("later", 5, 6)])
    with pytest.raises(KeyboardInterrupt), ExitStack() as stack:
        schedule = begun(clock, actor)
        stack.callback(schedule.end)
        raise KeyboardInterrupt
    schedule.end()
    assert [each[1:] for each in actor.done] == [("start", "over"), ("stop", "over"), ("start", "on"), ("stop", "on")]


def test_a_start_that_fails_is_told_and_undone_and_so_is_all_else():
    clock = Clock(until=LENGTH)
    actor = Actor(clock, [fault("a", 1), fault("b", 2), fault("c", 3)], failing(("start", "b"), ("stop", "a")))
    schedule = begun(clock, actor)
    schedule.end()
    assert [each[1:] for each in actor.done] == [("start", "a"), ("start", "b"), ("stop", "a"), ("stop", "b")]
    assert schedule.problems() == ["cannot start b", "cannot stop a"]
    actor.broken = "it died"
    assert schedule.problems() == ["it died"]


@pytest.mark.parametrize(("takes", "problems"), [(0.4, []), (0.8, ["it acted 0.8 s late"])])
def test_a_late_change_is_a_problem(takes, problems):
    def slowly(verb, name):
        clock.second += takes

    clock = Clock(until=LENGTH)
    schedule = begun(clock, Actor(clock, [fault("a", 1, 5)], slowly))
    schedule.end()
    assert schedule.problems() == problems


def test_an_actor_that_hangs_holds_up_neither_the_load_nor_another_actor():
    clock, hangs, released, acted = Clock(until=LENGTH), threading.Event(), threading.Event(), threading.Event()

    def hang(verb, name):
        hangs.set()
        released.wait(2 * PATIENCE)

    slow = Actor(clock, [fault("slow", 1, 2)], hang)
    quick = Actor(clock, [fault("quick", 3)], lambda verb, name: acted.set())
    schedule = FaultSchedule([slow, quick], LENGTH, clock)
    schedule.begin(ORIGIN)
    assert hangs.wait(PATIENCE) and acted.wait(PATIENCE)
    assert [each[1] for each in slow.done] == ["start"]
    released.set()
    schedule.end()
    assert [each[1] for each in slow.done] == ["start", "stop"]


def test_the_plan_marks_the_messages_that_are_due_while_the_schedule_has_the_fault_on():
    settings = {"targets": [{"algorithm": "recency"}], "load": {"duration": f"{LENGTH}s"}}
    faults = [{"kind": "down", "from": "1s", "until": "2500ms", "every": "3s"}]
    scenario, clock = Scenario.model_validate(settings | {"faults": faults}), Clock(until=LENGTH)
    actor = Actor(clock, scenario.faults)
    begun(clock, actor).end()
    rows = blank(4 * LENGTH)
    rows["due"] = np.arange(len(rows)) / 4
    on = [sum(second <= due for second, *_ in actor.done) % 2 for due in rows["due"]]
    assert Routing(scenario).assign(rows).tolist() == on
    assert [scenario.faults[0].is_on(due, LENGTH) for due in rows["due"]] == on
    assert sum(on) == 18
