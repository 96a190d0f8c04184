"""The findings about a target's lists, and about how they moved from a baseline's."""

from collections.abc import Iterator

from recstress.analyze.comparing.differences import Comparison
from recstress.analyze.comparing.movement import Movement
from recstress.analyze.measures.degraded import LIMIT
from recstress.analyze.measures.measure import Estimate, TestedEstimate
from recstress.analyze.run.detail import FRESHNESS, Part, PartScore
from recstress.analyze.run.target import RunScore, TargetSummary
from recstress.report.sentences import witness_findings
from recstress.report.text import counted, number, percent, secs
from recstress.verdict import Verdict

_LARGE_CHANGE = 0.2


def _about(value: float | None, interval: list[float] | None) -> str:
    low, high = (percent(round(end, 2)) for end in interval or (0, 0))
    return percent(value and round(value, 3), 2) + (f" (95% interval {low} to {high})" if low != high else "")


def _clearly_over(found: Estimate, least: float) -> bool:
    return found.above_chance and (found.value or 0) > least


def _cost(score: PartScore | RunScore | None) -> str:
    if not score:
        return ""
    lost, interval = score.lost["degraded"], score.lost_intervals["degraded"]
    if lost is None or not interval:
        return " There are too few hits to tell what that cost."
    if interval[0] <= 0:
        return f" No loss of hits is shown: it is at most {percent(max(round(interval[1], 2), 0))}."
    return f" That cost {_about(lost, interval)} of the hits."


def _share(found: Estimate) -> str:
    if isinstance(found, TestedEstimate) and found.at_least:
        return f"at least {_about(found.value, found.interval)}"
    return _about(found.value, found.interval)


def degraded(target: TargetSummary) -> Iterator[str]:
    found, were = target.measures["degraded"], witness_findings.what_they_were(target)
    hit = {name: part for name, part in target.faults.items() if _clearly_over(part.measures["degraded"], LIMIT)}
    if _clearly_over(found, LIMIT / 5):
        phases = {name: share for name, part in target.phases.items() if (share := part.lists["degraded"]) is not None}
        worst = max(phases, key=lambda name: phases[name], default="")
        sentence = f"{_share(found)} of its lists were degraded.{were}"
        if not hit and phases.get(worst, 0) > 1.5 * (found.value or 0):
            sentence += f" In the phase {worst}, {percent(phases[worst], 2)} were degraded."
        yield sentence + _cost(target.offline)
        were = ""
    for name, part in hit.items():
        under = _share(part.measures["degraded"])
        yield f"under the fault {name}, {under} of its lists were degraded.{were}{_cost(part.offline)}"
    for name, part in target.faults.items():
        lost = part.offline.lost_intervals["degraded"] if part.offline else None
        if part.lists["degraded"] is None and lost and lost[0] > 0:
            yield f"under the fault {name}, the lists that came were worse than without it.{_cost(part.offline)}"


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
    pairs: list[tuple[str, Part, str, Part]] = [
        (f"under the fault {name}", part, "with no fault", target.unfaulted)
        for name, part in target.faults.items()
        if target.unfaulted
    ]
    known = {name: part for name, part in target.phases.items() if part.lists["personalisation"] is not None}
    if len(ranked := sorted(known, key=lambda name: known[name].lists["personalisation"] or 0)) > 1:
        pairs.append((f"in the phase {ranked[0]}", known[ranked[0]], f"in {ranked[-1]}", known[ranked[-1]]))
    for where, part, usually, other in pairs:
        low, high = part.measures["personalisation"], other.measures["personalisation"]
        if low.interval and high.interval and high.interval[0] - low.interval[1] > _LARGE_CHANGE:
            yield f"personalisation was {percent(low.value, 2)} {where}, against {percent(high.value, 2)} {usually}."


def stale(target: TargetSummary) -> Iterator[str]:
    titles = {measure.gate: measure.title for measure in FRESHNESS}
    for gate in target.gates:
        if gate.name in titles and gate.verdict is Verdict.FAIL:
            when = "too seldom to have a median" if gate.unbounded else f"{secs(gate.value, 2)} after it is told"
            yield f"{titles[gate.name]} {when}{f' in {gate.phase}' if gate.phase else ''}."


def about_hits(comparison: Comparison) -> Iterator[str]:
    if (hits := comparison.measures.get("hits")) and hits.real and abs(hits.difference) > 0.05 * hits.baseline:
        yield (
            f"{comparison.target} has {'more' if hits.difference > 0 else 'fewer'} hits than {comparison.baseline}: "
            f"{number(hits.value)} per mille against {number(hits.baseline)}."
        )


def about_movement(target: str, baseline: str, moved: Movement) -> Iterator[str]:
    if group := moved.group:
        who = f"those with {group.pattern}, such as" if group.pattern else "such as"
        hits = f" They had {group.hits[1]:,} hits, against {group.hits[0]:,}." if group.hits else ""
        yield (
            f"{target}: {counted(group.users, 'user')} ({percent(group.share, 2)}), {who} {', '.join(group.examples)}, "
            f"get lists that share only {percent(round(group.overlap, 2))} with those of {baseline}. "
            f"Other users' lists share {percent(group.others_overlap, 2)}.{hits}"
        )
    yield (
        f"{target}: over {counted(moved.pairs, 'request')}, a list shares {_about(moved.overlap, moved.interval)} "
        f"of its items with that of {baseline}, and {percent(round(moved.identical, 3))} of lists are the same."
    )
