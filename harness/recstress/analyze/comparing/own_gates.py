"""Which gates of the candidate's own run count against it in a comparison."""

from collections.abc import Sequence

from recstress.analyze.comparing.pairing import Side
from recstress.analyze.measures.measure import Measure, Subject
from recstress.analyze.run.gates import Gate
from recstress.analyze.run.target import TargetSummary
from recstress.scenario.gates import Gates
from recstress.verdict import Verdict

BUSIER = 0.15  # of the machine's time; less than this hardly moves a latency
_BEYOND_NOISE = 0.2  # of the requests; no busy machine excuses so many failures


def taken_by_others(side: Side) -> float | None:
    busy = side.folder.manifest.busy.get(side.target)
    return busy.others + busy.stolen if busy else None


def could_be_slowness(measure: Measure, target: TargetSummary) -> bool:
    if measure.subject is Subject.NOTIFICATIONS:
        sent = target.notifications.values()
        lost = sum(each.sent - each.delivered - each.injected for each in sent)
        return sum(each.reasons.get("late", 0) for each in sent) > lost / 2
    if measure.counts_late:
        return target.mostly_late
    return measure.timed


def own_failures(target: TargetSummary) -> float:
    """The share of its requests that failed, without those that a fault doomed."""
    return (target.failed - target.doomed) / max(target.requests - target.doomed, 1)


def same_gate(side: Side, gate: Gate) -> Gate | None:
    return next((each for each in side.summary.gates if each.title == gate.title), None)


def mirrored_excuse(gate: Gate, candidate: Side, peers: Sequence[Side]) -> str | None:
    """Why a gate that a mirrored candidate did not pass says nothing of the release, if that is so.

    The `peers` are the baseline and its twin.
    """
    if gate.verdict is Verdict.INCONCLUSIVE and not gate.reason:
        return "it was missed only through delays of the generator"
    if not gate.measure or not could_be_slowness(gate.measure, candidate.summary):
        return None
    is_default = gate.by_default or (gate.title == "error_rate" and gate.limit == Gates().error_rate)
    was_busy = (taken_by_others(candidate) or 0) > BUSIER
    if own_failures(candidate.summary) > _BEYOND_NOISE or not (is_default or was_busy):
        return None
    for peer in peers:
        if _about_as_bad(peer, gate, gate.measure):
            return f"it missed the limit, but {peer.label} did about as badly at the same time"
    return None


def _about_as_bad(peer: Side, gate: Gate, measure: Measure) -> bool:
    """Two shares on either side of a limit may be all but the same."""
    theirs = same_gate(peer, gate)
    if gate.unit != "share" or gate.value is None:
        return theirs is not None and theirs.verdict is not Verdict.PASS
    figure = theirs or peer.summary.measures.get(measure.name)  # a default gate that may be chance is not judged
    if figure is None or figure.value is None:
        return False
    if gate.at_least:
        return gate.limit - gate.value <= 2 * (1 - figure.value)
    return gate.value - gate.limit <= 2 * figure.value
