"""The clock that tells the generator's own pauses from the target's. It runs on gevent's real loop."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

from recstress.transport.loop_clock import LoopClock

# So long that a busy machine adds no stall of its own.
HICCUP, STALL = 0.3, 0.6

STOPPED_WHILE_WAITING = f"""
from recstress.transport.loop_clock import LoopClock
clock = LoopClock({HICCUP})
clock.loop.run_callback(lambda: print(flush=True))
clock.sleep_until(clock.now() + {2 * STALL})
print(clock.stalled)
"""


@pytest.fixture
def clock():
    with closing(LoopClock(HICCUP)) as made:
        turn(made)
        yield made


def turn(clock):
    clock.sleep_until(0)


def test_a_stall_is_counted_once_and_dates_what_was_read_after_it(clock):
    began = clock.now()
    time.sleep(STALL)
    turn(clock)
    counted = clock.stalled
    assert STALL <= counted <= clock.now() - began + HICCUP
    assert clock.heard <= clock.now() - STALL
    assert clock.idle < HICCUP
    turn(clock)
    assert clock.stalled == counted
    assert clock.heard >= began + STALL


def test_stalls_add_up_wherever_they_happen(clock):
    time.sleep(STALL)
    turn(clock)
    clock.loop.run_callback(time.sleep, STALL)
    turn(clock)
    turn(clock)
    assert clock.stalled >= 2 * STALL


def test_short_pauses_are_no_stall_however_many(clock):
    for _ in range(30):
        time.sleep(STALL / 30)
        turn(clock)
        assert clock.heard <= clock.now() - STALL / 30
    assert clock.stalled == 0


@pytest.mark.parametrize("wait", [LoopClock.sleep_until, LoopClock.await_event])
def test_a_long_wait_is_idle_time_and_no_stall(clock, wait):
    until = clock.now() + STALL
    while clock.now() < until:
        wait(clock, until)
    assert clock.stalled == 0
    assert clock.idle > STALL - HICCUP
    assert clock.heard > until - HICCUP


def test_a_process_that_is_stopped_while_it_waits_has_stalled():
    with subprocess.Popen([sys.executable, "-c", STOPPED_WHILE_WAITING], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(STALL / 6)
        os.kill(child.pid, signal.SIGSTOP)
        time.sleep(3 * STALL)
        os.kill(child.pid, signal.SIGCONT)
        assert float(child.stdout.read()) >= STALL


def test_waiting_for_an_event_ends_when_a_connection_is_served(clock):
    reading, writing = os.pipe()
    served = []
    with clock.loop.io(reading, 1) as watcher:
        watcher.start(lambda: served.append(os.read(reading, 1)))
        os.write(writing, b".")
        until = clock.now() + 30
        clock.await_event(until)
        watcher.stop()
    os.close(reading)
    os.close(writing)
    assert served == [b"."]
    assert clock.now() < until
