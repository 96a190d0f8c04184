"""What became of the requests during a deploy, or while a process was dead or paused."""

from collections import Counter
from collections.abc import Iterator

from recstress.analyze.run.detail import FaultDetail
from recstress.analyze.run.target import TargetSummary
from recstress.report.sentences.explanations import EXPLANATIONS
from recstress.report.sentences.statuses import failing
from recstress.report.text import counted, secs
from recstress.scenario.faults.fault import Window
from recstress.scenario.model import Scenario


def during_faults(target: TargetSummary, scenario: Scenario) -> Iterator[str]:
    """A sentence for each fault whose window the scenario does not tell."""
    if target.role != "target":
        return
    for fault in scenario.faults:
        figures = target.faults.get(fault.name)
        if fault.takes_time and figures and figures.windows:
            yield _outcome(figures, f"during the fault {fault.name} ({_when(figures.windows)})")


def _when(windows: list[Window]) -> str:
    first, *others = windows
    if others:
        return f"{len(windows):,} times, for {secs(sum(end - start for start, end in windows))} in all"
    return f"for {secs(first.end - first.start)}, from {secs(first.start)} into the run"


def _outcome(figures: FaultDetail, during: str) -> str:
    requests = counted(figures.requests, "request")
    if not figures.requests:
        return f"no request was due {during}."
    if not figures.failed:
        return f"none of {requests} failed {during}."
    reasons = Counter(figures.reasons)
    del reasons["http_status"]  # each status is named instead
    ways = [f"{count:,} {EXPLANATIONS[reason]}" for reason, count in reasons.most_common()]
    how = ", ".join(filter(None, [failing(figures.statuses), *ways]))
    return f"{figures.failed:,} of {requests} failed {during}: {how}."
