"""Whether targets still serve once the load is over. One that dies at the very end misses too few to fail a gate."""

import time
from collections.abc import Collection

import numpy as np

from recstress.plan.rows import Rows
from recstress.supervise.supervisor import Supervisor
from recstress.taxonomy import REQUEST

_PAUSES = (0, 0.1, 0.4, 1.0)  # before each try, so that a server has time to replace a process of its own
_LEAST_WAIT = 5.0
TRIES = len(_PAUSES)


def _first_rows(supervisor: Supervisor, target: int, served: Collection[int]) -> Rows | None:
    for rows in supervisor.plan.chunks([target]):
        found = rows[(rows["kind"] == REQUEST) & np.isin(rows["seq"], list(served))]
        if len(found):
            found["due"] = 0
            return np.asarray(found)
    return None


def why_dead(supervisor: Supervisor, target: int, served: Collection[int]) -> str | None:
    """The reason for which a target no longer serves, or None if it does.

    It is asked some requests that it `served` in the run, since it may rightly refuse others.
    """
    if (rows := _first_rows(supervisor, target, served)) is None:
        return None
    workers, reason = supervisor.workers, "no_reply"
    end = time.monotonic() + max(supervisor.scenario.give_up, _LEAST_WAIT)
    for number, pause in enumerate(_PAUSES):
        time.sleep(pause)
        if (left := end - time.monotonic()) <= 0:
            break
        for page in supervisor.ask(rows[[number % len(rows)]], left)[0]:
            sent = [answer for answer in page if not answer.skipped]
            if any(answer.shows_life for answer in sent):
                return None
            reason = sent[-1].reason if sent else reason
        if supervisor.interrupted or workers.lost or workers.failed:
            return None
    return reason
