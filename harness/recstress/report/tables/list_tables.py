"""The tables of what happened to the lists, and of what that cost in hits."""

from recstress.analyze.cost.hits_lost import CAUSES
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Estimate, Measure, TestedEstimate
from recstress.analyze.run.detail import FRESHNESS, OF_LISTS, Measured, Part
from recstress.analyze.run.summary import Targets
from recstress.analyze.run.target import TargetSummary
from recstress.report.document import Table
from recstress.report.text import NONE, count, number, percent, secs, with_interval
from recstress.taxonomy import TITLES

_COLUMNS = [*OF_LISTS, MEASURES["already_seen"]]
_DECIDING = [MEASURES[name].title for name in ("degraded", "personalisation")]


def _share(value: float | None) -> str:
    return percent(value and round(value, 3))


def _cell(measure: Measure, figures: Measured, intervals: bool) -> str:
    found = figures.measures.get(measure.name, Estimate(None if figures.lists["commonest"] is None else 0))
    text = with_interval(found.value, found.interval if intervals or measure.name == "degraded" else None, _share)
    return f"≥\xa0{text}" if isinstance(found, TestedEstimate) and found.at_least else text


def _parts(target: TargetSummary) -> dict[str, Part]:
    phases = {f"phase {name}": part for name, part in target.phases.items() if len(target.phases) > 1}
    faults = {f"fault {name}": part for name, part in target.faults.items() if part.requests}
    return phases | faults | ({"no fault": target.unfaulted} if faults and target.unfaulted else {})


def _labelled(target: TargetSummary) -> dict[str, Measured]:
    return {f"{label}={value}": each for label, values in target.labels.items() for value, each in values.items()}


def totals(targets: Targets) -> Table:
    listed = {name: target for name, target in targets.items() if target.lists["commonest"] is not None}
    rows = [[name, *(_cell(measure, target, False) for measure in _COLUMNS)] for name, target in listed.items()]
    missing: dict[tuple[str, str], list[str]] = {}
    for name, target in listed.items():
        for measure in OF_LISTS:
            if (reason := target.measures[measure.name].reason) and measure.gate not in target.not_judged:
                missing.setdefault((measure.title, reason), []).append(name)
    notes = [
        "A list is degraded if the load made it worse than the target's own answers in calm.",
        *(f"No figure for {title} of {', '.join(names)}: {reason}." for (title, reason), names in missing.items()),
    ]
    return Table(["target", *(measure.title for measure in _COLUMNS)], rows, note=" ".join(notes), deciding=_DECIDING)


def in_parts(targets: Targets) -> Table:
    rows = [
        [name, words, *(_cell(measure, part, True) for measure in _COLUMNS)]
        for name, target in targets.items()
        if target.lists["commonest"] is not None
        for words, part in {**_parts(target), **_labelled(target)}.items()
    ]
    header = ["target", "requests in", *(measure.title for measure in _COLUMNS)]
    note = "With 95% intervals. Coverage grows with the number of requests, so compare it only between like parts."
    return Table(
        header,
        rows,
        "By phase, fault and label",
        note,
        2,
        _DECIDING[:1] if any(row[2] != NONE for row in rows) else _DECIDING[1:],
    )


def freshness(targets: Targets) -> Table:
    def delay(found: Estimate) -> str:
        return "never" if found.reason == "never" else secs(found.value, 2)

    rows = [
        [name, words, *cells]
        for name, target in targets.items()
        for words, part in {"the whole run": target, **(target.phases if len(target.phases) > 1 else {})}.items()
        if set(cells := [delay(part.measures[measure.name]) for measure in FRESHNESS]) != {NONE}
    ]
    note = "From when it was told: for new items the median, and for the others the longest. It cannot exceed the run."
    return Table(
        ["target", "told in", *(measure.title for measure in FRESHNESS)],
        rows,
        "Freshness",
        note,
        2,
        [FRESHNESS[0].title],
    )


def hits_lost(targets: Targets, by_part: bool = False) -> Table:
    rows, reasons = [], dict[str | None, None]()
    for name, target in targets.items():
        scores = {words: part.offline for words, part in _parts(target).items()} if by_part else {"": target.offline}
        for words, score in scores.items():
            if score:
                lost = [with_interval(score.lost[cause], score.lost_intervals[cause], _share) for cause in CAUSES]
                in_time = score.within_deadline.all
                rows.append([name, *[words] * by_part, count(in_time.hits), number(in_time.per_mille), *lost])
                reasons[score.lost_reason] = None
    header = [
        "target",
        *["requests in"] * by_part,
        "hits in time",
        "per mille",
        *(f"lost to {TITLES.get(cause, cause).split()[0]}" for cause in CAUSES),
    ]
    notes = ["A loss is a share of the hits that there would have been with every list calm and in time."]
    notes += [f"Where it is missing, {reason}." for reason in reasons if reason]
    return Table(
        header,
        rows,
        "By phase and fault" if by_part else "Hits lost",
        " ".join(notes),
        1 + by_part,
        ["per mille", header[-1]],
    )
