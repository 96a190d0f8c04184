"""The tables of what happened to the lists, and of what that cost in hits."""

from collections.abc import Sequence

from recstress.analyze.cost.hits_lost import CAUSES
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Estimate, Measure, TestedEstimate
from recstress.analyze.measures.recall import NO_IDEAL
from recstress.analyze.run.detail import FRESHNESS, OF_LISTS, DetailScore, Measured, ScoredDetail
from recstress.analyze.run.summary import Targets
from recstress.analyze.run.target import RunScore, TargetSummary
from recstress.report.document import Table
from recstress.report.text import NONE, count, number, rounded_percent, secs, with_interval
from recstress.taxonomy import TITLES

_SEEN = MEASURES["already_seen"]
_RECALL = MEASURES["recall"].title
_DEGRADED = MEASURES["degraded"].title
_PERSONALISATION = MEASURES["personalisation"].title


def _share(value: float | None) -> str:
    return rounded_percent(value, 3)


def _has_lists(figures: Measured) -> bool:
    return figures.lists["commonest"] is not None


def _cell(measure: Measure, figures: Measured, intervals: bool) -> str:
    absent = Estimate(0 if _has_lists(figures) else None)
    found = figures.measures.get(measure.name, absent)
    interval = found.interval if intervals or isinstance(found, TestedEstimate) else None
    text = with_interval(found.value, interval, _share)
    return f"≥\xa0{text}" if isinstance(found, TestedEstimate) and found.at_least else text


def _cells(columns: list[Measure], figures: Measured, intervals: bool) -> list[str]:
    return [_cell(measure, figures, intervals) for measure in columns]


def _of_lists(targets: Targets) -> list[Measure]:
    """Without a measure that needs an ideal, if no call has one."""
    with_lists = [target for target in targets.values() if _has_lists(target)]
    return [each for each in OF_LISTS if any(one.measures[each.name].reason != NO_IDEAL.reason for one in with_lists)]


def _by_phase_and_fault(target: TargetSummary) -> dict[str, ScoredDetail]:
    groups: dict[str, ScoredDetail] = {}
    if len(target.phases) > 1:
        groups |= {f"phase {name}": figures for name, figures in target.phases.items()}
    faults = {f"fault {name}": figures for name, figures in target.faults.items() if figures.requests}
    groups |= faults
    if faults and target.unfaulted:
        groups["no fault"] = target.unfaulted
    return groups


def _by_label(target: TargetSummary) -> dict[str, Measured]:
    return {f"{label}={value}": each for label, values in target.labels.items() for value, each in values.items()}


def totals(targets: Targets) -> Table:
    with_lists = {name: target for name, target in targets.items() if _has_lists(target)}
    of_lists = _of_lists(targets)
    columns = [*of_lists, _SEEN]
    rows = [[name, *_cells(columns, target, intervals=False)] for name, target in with_lists.items()]
    missing: dict[tuple[str, str], list[str]] = {}
    for name, target in with_lists.items():
        for measure in of_lists:
            reason = target.measures[measure.name].reason
            if reason and measure.gate not in target.not_judged:
                missing.setdefault((measure.title, reason), []).append(name)
    note = "A list is degraded if the load made it worse than the target's own answers in calm."
    for (title, reason), names in missing.items():
        note += f" No figure for {title} of {', '.join(names)}: {reason}."
    header = ["target", *(measure.title for measure in columns)]
    return Table(header, rows, note=note, deciding=[_DEGRADED, _PERSONALISATION, _RECALL])


def in_detail(targets: Targets) -> Table:
    columns = [*_of_lists(targets), _SEEN]
    header = ["target", "requests in", *(measure.title for measure in columns)]
    rows = []
    for name, target in targets.items():
        if _has_lists(target):
            for words, figures in {**_by_phase_and_fault(target), **_by_label(target)}.items():
                rows.append([name, words, *_cells(columns, figures, intervals=True)])
    knows_degraded = any(row[header.index(_DEGRADED)] != NONE for row in rows)
    return Table(
        header,
        rows,
        title="By phase, fault and label",
        note="With 95% intervals. Coverage grows with the number of requests, so compare it only between like parts.",
        labels=2,
        deciding=[_DEGRADED if knows_degraded else _PERSONALISATION, _RECALL],
    )


def _delay(found: Estimate) -> str:
    return "never" if found.reason == "never" else secs(found.value, 2)


def freshness(targets: Targets) -> Table:
    rows = []
    for name, target in targets.items():
        spans: dict[str, Measured] = {"the whole run": target}
        if len(target.phases) > 1:
            spans |= target.phases
        for words, figures in spans.items():
            cells = [_delay(figures.measures[measure.name]) for measure in FRESHNESS]
            if any(cell != NONE for cell in cells):
                rows.append([name, words, *cells])
    titles = [measure.title for measure in FRESHNESS]
    note = "From when it was told: for new items the median, and for the others the longest. It cannot exceed the run."
    return Table(["target", "told in", *titles], rows, title="Freshness", note=note, labels=2, deciding=titles[:1])


def hits_lost(targets: Targets) -> Table:
    scores = [([name], target.offline) for name, target in targets.items() if target.offline]
    return _hits_lost(scores, ["target"], title="Hits lost")


def hits_lost_in_detail(targets: Targets) -> Table:
    scores = []
    for name, target in targets.items():
        for words, figures in _by_phase_and_fault(target).items():
            if figures.offline:
                scores.append(([name, words], figures.offline))
    return _hits_lost(scores, ["target", "requests in"], title="By phase and fault")


def _hits_lost(scores: Sequence[tuple[list[str], DetailScore | RunScore]], labels: list[str], title: str) -> Table:
    losses = [f"lost to {TITLES.get(cause, cause).split()[0]}" for cause in CAUSES]
    header = [*labels, "hits in time", "per mille", *losses]
    rows = []
    for words, score in scores:
        in_time = score.within_deadline.all
        lost = [with_interval(score.lost[cause], score.lost_intervals[cause], _share) for cause in CAUSES]
        rows.append([*words, count(in_time.hits), number(in_time.per_mille), *lost])
    note = "A loss is a share of the hits that there would have been with every list calm and in time."
    for reason in dict.fromkeys(score.lost_reason for _, score in scores):
        if reason:
            note += f" Where it is missing, {reason}."
    return Table(header, rows, title=title, note=note, labels=len(labels), deciding=["per mille", header[-1]])
