"""Is it serving? The probe's three questions: has it started, has it drained, and has it outlived the load."""

from collections.abc import Collection
from itertools import cycle, repeat

import numpy as np

from recstress.drive.cluster.orders import Answer
from recstress.plan.plan import Plan
from recstress.plan.rows import Rows, blank
from recstress.supervise.probing.probe import Probe
from recstress.taxonomy import CODE_OF, GRPC_NAMES, GRPC_STATUS, REQUEST, TURNED_AWAY, UNSENT, status_name

DRAIN_SECONDS = 60
_QUICK_ENOUGH = 0.5  # seconds for a drained target, if the deadline is shorter
_LAST_PAUSES = (0.1, 0.4, 1.0)  # between the tries, so that a server has time to replace a process of its own
LAST_TRIES = len(_LAST_PAUSES) + 1
_LEAST_LAST_WAIT = 5.0
_GRPC_REJECTIONS = ("UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED")
_REJECTED = (401, 403, 405, 415, 422, *(GRPC_STATUS + GRPC_NAMES.index(name) for name in _GRPC_REJECTIONS))


def _ends_the_wait(answer: Answer) -> bool:
    """For a server that is starting. It has served the call, or has rejected it in a way that no wait will change."""
    served = answer.status // 100 == 2 and answer.reason != "unexpected"
    return served or answer.status in _REJECTED or answer.skipped


def _shows_life(answer: Answer) -> bool:
    """For a server that has served this call before. It is still there if it turns us away for a token or a quota."""
    return CODE_OF[answer.reason] in (0, 442) or answer.status in TURNED_AWAY


def _one_request_of_each(plan: Plan, index: int) -> Rows:
    rows = plan.one_of_each(index)
    return np.asarray(rows[rows["kind"] == REQUEST])


class Readiness:
    """Waits until a target that the run started serves. Many servers accept connections long before that."""

    def __init__(self, probe: Probe, plan: Plan, index: int) -> None:
        self._probe = probe
        self._plan = plan
        self._index = index
        self._target = target = plan.scenario.targets[index]
        self._awaited = bool(target.command) and not target.ready and not plan.scenario.cold_start
        self._left = target.ready_within  # for both waits together
        self._last_failure = "no reply"

    def wait_before_priming(self) -> None:
        """It may have no list yet, so it is enough if it takes the first message of the priming."""
        if not self._awaited:
            return
        for rows in self._plan.priming(self._index):
            if len(rows):
                self._wait(or_else=rows[:1])
                return

    def wait(self) -> None:
        """Until each of its calls is served."""
        if self._awaited:
            self._wait(or_else=None)

    def _wait(self, or_else: Rows | None) -> None:
        if self._left <= 0:
            return
        requests = _one_request_of_each(self._plan, self._index)
        limit = self._probe.clock.monotonic() + self._left
        for _ in self._probe.tries(self._left):
            if self._serves(requests):
                self._awaited = False
                break
            if or_else is not None and self._serves(or_else):
                break
        self._left = limit - self._probe.clock.monotonic()

    def _serves(self, rows: Rows) -> bool:
        failed = [answer for answer in self._probe.ask_in_turn(rows) if not _ends_the_wait(answer)]
        if failed:
            last = failed[-1]
            self._last_failure = status_name(last.status) if last.reason == "http_status" else last.reason
        return not failed

    def notes(self) -> list[str]:
        if not self._awaited:
            return []
        return [
            f"{self._target.name} served no request within {self._target.ready_within:g} s of its start "
            f"({self._last_failure}), and was tested all the same. If it takes longer to start, raise ready_within."
        ]


def drains(probe: Probe, plan: Plan, index: int) -> bool:
    """Waits until a target has worked off what an earlier run left it with. False if it has not in time."""
    requests = _one_request_of_each(plan, index)
    for _ in probe.tries(DRAIN_SECONDS, pauses=repeat(0)):
        took_s = sum(answer.latency_ms for answer in probe.ask_in_turn(requests)) / 1000
        if took_s < max(plan.scenario.deadline, _QUICK_ENOUGH):
            return True
    return False


def _first_served(plan: Plan, index: int, served: Collection[int]) -> Rows:
    for rows in plan.chunks([index]):
        found = rows[(rows["kind"] == REQUEST) & np.isin(rows["seq"], list(served))]
        if len(found):
            found["due"] = 0
            return np.asarray(found)
    return blank(0)


def why_dead(probe: Probe, plan: Plan, index: int, served: Collection[int]) -> str | None:
    """The reason for which a target no longer serves after the load, or None if it does.

    One that dies at the very end misses too few requests to fail a gate. It is asked some that it `served` in the run,
    given by seq, since it may rightly refuse others.
    """
    rows = _first_served(plan, index, served)
    if not len(rows):
        return None
    reason = "no_reply"
    places = cycle(range(len(rows)))
    for left in probe.tries(max(plan.scenario.give_up, _LEAST_LAST_WAIT), _LAST_PAUSES):
        (answers,), _ = probe.ask(rows[[next(places)]], left)
        sent = [answer for answer in answers if answer.reason not in UNSENT]
        if any(map(_shows_life, sent)):
            return None
        if sent:
            reason = sent[-1].reason
    return None if probe.cut_short else reason
