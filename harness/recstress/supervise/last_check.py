"""Whether targets still serve once the load is over. One that dies at the very end misses too few to fail a gate."""

import time

import numpy as np

from recstress.plan.contents import ABSENT
from recstress.plan.rows import Rows
from recstress.supervise.supervisor import Supervisor
from recstress.taxonomy import CODE_OF, REQUEST, SKIPPED

_PAUSES = (0, 0.1, 0.4, 1.0)  # before each try, so that a server has time to replace a process of its own
_LEAST_WAIT = 5.0


def _complete(rows: Rows, gaps: set[str]) -> Rows:
    """The requests that lack no id which the target needs."""
    for field in gaps:
        rows = rows[~rows[ABSENT[field]]]
    return np.asarray(rows[rows["kind"] == REQUEST])


def why_dead(supervisor: Supervisor, target: int) -> str | None:
    """The reason for which none of a few of the run's requests got a 2xx reply, or None if one did."""
    needs = supervisor.plan.contents.needs.get(target)
    requests = (_complete(rows, needs.gaps if needs else set()) for rows in supervisor.plan.chunks([target]))
    if (rows := next(filter(len, requests), None)) is None:
        return None
    workers, reason = supervisor.workers, "no_reply"
    end = time.monotonic() + max(supervisor.scenario.give_up, _LEAST_WAIT)
    for number, pause in enumerate(_PAUSES):
        time.sleep(pause)
        if (left := end - time.monotonic()) <= 0:
            break
        calls = supervisor.ask_calls(rows[[number % len(rows)]], left)
        for answer in (answer for each in calls for answer in each.values() if answer not in SKIPPED):
            if isinstance(answer, list) or CODE_OF[answer] in (0, 442):
                return None
            reason = answer
        if supervisor.interrupted or workers.lost or workers.failed:
            return None
    return reason
