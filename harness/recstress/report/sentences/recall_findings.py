"""The finding about how much of their ideals the lists held."""

from collections.abc import Iterator

from recstress.analyze.run.target import TargetSummary
from recstress.report.text import percent, with_interval

_LOWER = 0.02  # than in the whole run, for a phase or a fault to be named


def recall(target: TargetSummary) -> Iterator[str]:
    found = target.measures["recall"]
    if found.value is None:
        return
    sentence = (
        f"its recall was {with_interval(found.value, found.interval)}: its lists held that share of their ideals."
    )
    covered = target.measures["with_an_ideal"].value
    if covered != 1:
        sentence += f" That is for the {percent(covered, 2)} of requests that have an ideal."
    if target.failed:
        sentence += " A request that failed counts as 0."
    parts = {f"in the phase {name}": figures for name, figures in target.phases.items()}
    parts |= {f"under the fault {name}": figures for name, figures in target.faults.items()}
    known = {words: value for words, figures in parts.items() if (value := figures.lists["recall"]) is not None}
    lowest = min(known, key=lambda words: known[words], default=None)
    if lowest and known[lowest] < found.value - _LOWER:
        sentence += f" It was lowest {lowest}, at {percent(known[lowest])}."
    yield sentence
