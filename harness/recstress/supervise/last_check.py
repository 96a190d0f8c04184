"""Whether targets still serve once the load is over. One that dies at the very end misses too few to fail a gate."""

import time

from recstress.supervise.supervisor import Supervisor
from recstress.taxonomy import CODE_OF, REQUEST

_PAUSES = (0, 0.1, 0.4, 1.0)  # before each try, so that a server has time to replace a process of its own
_LEAST_WAIT = 5.0


def why_dead(supervisor: Supervisor, target: int) -> str | None:
    """The reason for which none of a few of the run's requests got a 2xx reply, or None if one did."""
    requests = (rows[rows["kind"] == REQUEST] for rows in supervisor.plan.chunks([target]))
    rows, workers, reason = next(filter(len, requests)), supervisor.workers, "no_reply"
    end = time.monotonic() + max(supervisor.scenario.give_up, _LEAST_WAIT)
    for number, pause in enumerate(_PAUSES):
        time.sleep(pause)
        if (left := end - time.monotonic()) <= 0:
            break
        for answer in supervisor.ask(rows[[number % len(rows)]], left):
            if isinstance(answer, list) or CODE_OF[answer] == 442:
                return None
            reason = answer
        if supervisor.interrupted or workers.lost or workers.failed:
            return None
    return reason
