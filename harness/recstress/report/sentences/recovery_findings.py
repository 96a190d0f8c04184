"""How a target came back after a fault or a rise in load, in words."""

from collections.abc import Iterator

from recstress.analyze.run.recovery import RISE, Recovery
from recstress.analyze.run.target import TargetSummary
from recstress.report.text import percent, secs, with_interval

_WORTH_A_WORD_S = 1


def event(each: Recovery) -> str:
    what = "load rose" if each.after == RISE else f"the fault {each.after} ended"
    return f"{what} at {secs(each.at_s)}"


def errors(target: TargetSummary) -> Iterator[str]:
    if never := [each for each in target.recoveries if each.errors_s is None]:
        yield f"did not recover after {event(never[0])}: errors stayed above the gate until the end."
    elif slow := [each for each in target.recoveries if (each.errors_s or 0) >= _WORTH_A_WORD_S]:
        slowest = max(slow, key=lambda each: each.errors_s or 0)
        yield f"took {secs(slowest.errors_s, 2)} to recover after {event(slowest)}."


def hits_lost(each: Recovery) -> str:
    return with_interval(each.hits_lost, each.hits_lost_interval, lambda share: percent(share and round(share, 3), 2))


def lists(target: TargetSummary) -> Iterator[str]:
    lingering = [each for each in target.recoveries if each.lists_s and each.after != RISE]
    if not lingering:
        return
    worst = max(lingering, key=lambda each: (each.stuck, each.lists_s))
    if worst.stuck:
        sentence = f"its lists did not recover after {event(worst)}: they stayed degraded until the end."
    else:
        least = "at least " if worst.at_least else ""
        sentence = f"its lists stayed degraded for {least}{secs(worst.lists_s, 2)} after {event(worst)}."
    if worst.hits_lost and worst.hits_lost > 0:
        sentence += f" That cost {hits_lost(worst)} of the run's hits."
    if worst.stuck:
        sentence += " Look for a breaker that never closes, or a connection that is not made again."
    yield sentence
