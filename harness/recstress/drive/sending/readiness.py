"""Waiting until a started target serves. Many servers accept connections long before that."""

from collections.abc import Callable
from time import monotonic

import gevent

from recstress.drive.sending.closed_loop import ClosedLoop
from recstress.plan.plan import Plan
from recstress.plan.rows import Rows
from recstress.taxonomy import GRPC_NAMES, GRPC_STATUS, REQUEST, SKIPPED, status_name
from recstress.transport.flight import Flight

_PAUSE = 0.1
# The server is up and does not take this request, which no wait will change.
_REJECTED = (
    401,
    403,
    405,
    415,
    422,
    *(GRPC_STATUS + GRPC_NAMES.index(name) for name in ("UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED")),
)


def _is_served(flight: Flight) -> bool:
    answered = flight.status // 100 == 2 and flight.reason != "unexpected"
    return answered or flight.status in _REJECTED or flight.reason in SKIPPED


class Readiness:
    def __init__(self, plan: Plan, index: int, in_turn: ClosedLoop, stopping: Callable[[], bool]) -> None:
        self._target = target = plan.scenario.targets[index]
        self._in_turn, self._stopping, self._patience = in_turn, stopping, plan.scenario.give_up
        self._awaited = bool(target.command) and not target.ready and not plan.scenario.cold_start
        self._examples = plan.one_of_each(index) if self._awaited else None
        self._left = target.ready_within
        self._last = "no reply"

    def wait(self, or_else: Rows | None = None) -> None:
        """Until each of its calls is served. Before its warm-up it may have no list yet, so `or_else` will do too."""
        limit = monotonic() + self._left
        while self._awaited and self._examples is not None and monotonic() < limit and not self._stopping():
            self._awaited = not self._serves(self._examples[self._examples["kind"] == REQUEST])
            if not self._awaited or (or_else is not None and self._serves(or_else)):
                break
            gevent.sleep(_PAUSE)
        self._left = limit - monotonic()

    def _serves(self, rows: Rows) -> bool:
        unserved = [flight for flight in self._in_turn.send(rows, 1, self._patience) if not _is_served(flight)]
        for flight in unserved:
            self._last = status_name(flight.status) if flight.reason == "http_status" else flight.reason
        return not unserved

    def notes(self) -> list[str]:
        if not self._awaited:
            return []
        return [
            f"{self._target.name} served no request within {self._target.ready_within:g} s of its start "
            f"({self._last}), and was tested all the same. If it takes longer to start, raise ready_within."
        ]
