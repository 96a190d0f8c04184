"""The findings about a target's lists, and about how they moved from a baseline's."""

from collections.abc import Iterator, Mapping
from itertools import islice

from recstress.analyze.comparing.differences import Comparison
from recstress.analyze.measures.degraded import LIMIT
from recstress.analyze.measures.measure import Estimate, TestedEstimate
from recstress.analyze.run.detail import FRESHNESS, DetailScore, FaultDetail, ScoredDetail
from recstress.analyze.run.target import RunScore, TargetSummary
from recstress.report.sentences import witness_findings
from recstress.report.text import number, percent, rounded_percent, secs
from recstress.verdict import Verdict

_LARGE_CHANGE = 0.2
_MEANWHILE = " while it lasted"
_MOST_FAULTS = 2  # with a finding of their own; a table has them all


def about(value: float | None, interval: list[float] | None) -> str:
    text = rounded_percent(value, decimals=3, digits=2)
    if not interval:
        return text
    low, high = (rounded_percent(end, decimals=2) for end in interval)
    return text if low == high else f"{text} (95% interval {low} to {high})"


def _clearly_over(found: Estimate, least: float) -> bool:
    return found.above_chance and (found.value or 0) > least


def _cost(score: DetailScore | RunScore | None, when: str = "") -> str:
    if not score:
        return ""
    lost = score.lost["degraded"]
    interval = score.lost_intervals["degraded"]
    if lost is None or not interval:
        return " There are too few hits to tell what that cost."
    least, most = interval
    if least <= 0:
        return f" No loss of hits is shown: it is at most {percent(max(round(most, 2), 0))}."
    return f" That cost {about(lost, interval)} of the hits{when}."


def _at_least(found: Estimate) -> str:
    return "at least " if isinstance(found, TestedEstimate) and found.at_least else ""


def _share(found: Estimate) -> str:
    return _at_least(found) + about(found.value, found.interval)


def rough_share(found: Estimate) -> str:
    return _at_least(found) + about(found.value, interval=None)


def is_degraded(target: TargetSummary) -> bool:
    return _clearly_over(target.measures["degraded"], LIMIT / 5)


def _known(groups: Mapping[str, ScoredDetail], measure: str) -> dict[str, float]:
    """The value of a measure of lists in each phase or fault that has one."""
    values = {name: figures.lists[measure] for name, figures in groups.items()}
    return {name: value for name, value in values.items() if value is not None}


def _worst_phase(target: TargetSummary, overall: float) -> str:
    shares = _known(target.phases, "degraded")
    worst = max(shares, key=lambda name: shares[name], default="")
    if shares.get(worst, 0) > 1.5 * overall:
        return f" In the phase {worst}, {percent(shares[worst], 2)} were degraded."
    return ""


def _clearly_lost_hits(score: DetailScore | None) -> bool:
    interval = score.lost_intervals["degraded"] if score else None
    if not interval:
        return False
    least, _ = interval
    return least > 0


def _harmful_faults(target: TargetSummary) -> dict[str, FaultDetail]:
    """The worst first."""
    harmful = {name: each for name, each in target.faults.items() if _clearly_over(each.measures["degraded"], LIMIT)}
    return {name: harmful[name] for name in sorted(harmful, key=lambda name: -(harmful[name].lists["degraded"] or 0))}


def degraded(target: TargetSummary) -> Iterator[str]:
    if is_degraded(target):
        found = target.measures["degraded"]
        sentence = f"{_share(found)} of its lists were degraded.{witness_findings.what_they_were(target)}"
        if not _harmful_faults(target):
            sentence += _worst_phase(target, found.value or 0)
        yield sentence + _cost(target.offline)


def under_faults(target: TargetSummary) -> Iterator[str]:
    """Lists that were as bad without a fault are not told of as its doing."""
    in_all = (target.lists["degraded"] or 0) if is_degraded(target) else 0
    were = "" if in_all else witness_findings.what_they_were(target)
    for name, figures in islice(_harmful_faults(target).items(), _MOST_FAULTS):
        if (figures.lists["degraded"] or 0) > in_all:
            share = _share(figures.measures["degraded"])
            cost = _cost(figures.offline, _MEANWHILE)
            yield f"under the fault {name}, {share} of its lists were degraded.{were}{cost}"
    for name, figures in target.faults.items():
        if figures.lists["degraded"] is None and _clearly_lost_hits(figures.offline):
            cost = _cost(figures.offline, _MEANWHILE)
            yield f"under the fault {name}, the lists that came were worse than without it.{cost}"


def one_list(target: TargetSummary) -> Iterator[str]:
    for gate in target.gates:
        if gate.name == "one_list" and gate.verdict is Verdict.FAIL and not gate.phase:
            yield (
                f"{percent(gate.value, 2)} of the users or items that asked got much the same list, as they do from a "
                "fallback. If one list for everyone is right for it, set personal = false on the target."
            )


def less_personal(target: TargetSummary) -> Iterator[str]:
    """From the records alone, for a target whose calm answers tell nothing."""
    if target.lists["degraded"] is not None:
        return
    if target.unfaulted:
        for name, figures in target.faults.items():
            yield from _drop(figures, f"under the fault {name}", target.unfaulted, "with no fault")
    by_phase = _known(target.phases, "personalisation")
    if len(by_phase) > 1:
        lowest, *_, highest = sorted(by_phase, key=lambda name: by_phase[name])
        yield from _drop(target.phases[lowest], f"in the phase {lowest}", target.phases[highest], f"in {highest}")


def _drop(figures: ScoredDetail, where: str, usual_figures: ScoredDetail, usually: str) -> Iterator[str]:
    low = figures.measures["personalisation"]
    high = usual_figures.measures["personalisation"]
    if not low.interval or not high.interval:
        return
    _, low_at_most = low.interval
    high_at_least, _ = high.interval
    if high_at_least - low_at_most > _LARGE_CHANGE:
        yield f"personalisation was {percent(low.value, 2)} {where}, against {percent(high.value, 2)} {usually}."


def stale(target: TargetSummary) -> Iterator[str]:
    titles = {measure.gate: measure.title for measure in FRESHNESS}
    for gate in target.gates:
        if gate.name in titles and gate.verdict is Verdict.FAIL:
            when = "too seldom to have a median" if gate.unbounded else f"{secs(gate.value, 2)} after it is told"
            where = f" in {gate.phase}" if gate.phase else ""
            yield f"{titles[gate.name]} {when}{where}."


def about_hits(comparison: Comparison) -> Iterator[str]:
    hits = comparison.measures.get("hits")
    if hits and hits.real and abs(hits.difference) > 0.05 * hits.baseline:
        yield (
            f"{comparison.target} has {'more' if hits.difference > 0 else 'fewer'} hits than {comparison.baseline}: "
            f"{number(hits.value)} per mille against {number(hits.baseline)}."
        )
