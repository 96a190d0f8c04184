"""What a run's harm cost: in hits with a log, and else in simulated clicks."""

from collections.abc import Iterator

from recstress.analyze.comparing.differences import Comparison
from recstress.analyze.run.target import RunScore, TargetSummary
from recstress.report.sentences.findings import falls_short_of_its_twin, lost_to_errors
from recstress.report.sentences.list_findings import about, is_degraded
from recstress.report.text import percent
from recstress.verdict import Verdict

_THROUGH = {"errors": "its failed requests", "latency": "its slower answers", "lists": "its worse lists"}


def costs(name: str, target: TargetSummary, comparisons: list[Comparison]) -> list[str]:
    """Empty if it has no harm that has a price."""
    if target.calls or target.role == "page":  # each call has its own
        return []
    if target.offline:
        return list(_in_hits(name, target, target.offline))
    for comparison in comparisons:
        if comparison.target == name and falls_short_of_its_twin(comparison):
            return [_against_its_twin(comparison)]
    return list(_in_clicks(name, target))


def _in_hits(name: str, target: TargetSummary, score: RunScore) -> Iterator[str]:
    if target.leftover:
        yield f"That could not be measured: {name} remembers an earlier run. Set `reset` to a command that clears that."
        return
    if score.lost["408"] is None and target.requests:
        remedy = f" {score.few_hits}" if score.few_hits and target.ok else ""
        yield f"That is not known for {name}: its lists had too few hits to tell.{remedy}"
        return
    if target.failed:
        lost = percent(lost_to_errors(score), 2)
        yield f"Failed requests cost {name} {lost} of the run's hits{_with_the_doomed(target)}."
    if is_degraded(target):
        yield _of_worse_lists(name, score)


def _of_worse_lists(name: str, score: RunScore) -> str:
    lost, interval = score.lost["degraded"], score.lost_intervals["degraded"]
    if lost is None or not interval:
        return f"There are too few hits to tell what the worse lists cost {name}."
    least, most = interval
    if most < 0.005:
        return f"The worse lists cost {name} no hits, as far as the log can tell."
    if least <= 0:
        return f"The worse lists cost {name} at most {percent(round(most, 2))} of the hits, and perhaps none."
    return f"The worse lists cost {name} {about(lost, interval)} of the run's hits."


def _with_the_doomed(target: TargetSummary) -> str:
    return ", counting what injected faults did" if target.doomed else ""


def _against_its_twin(comparison: Comparison) -> str:
    """A twin has the same build, so it shows what the target's users would have had."""
    assert comparison.cause
    ctr = comparison.measures["ctr"]
    lost = -ctr.difference / ctr.baseline
    interval = sorted(-end / ctr.baseline for end in ctr.interval)
    return (
        f"Through {_THROUGH[comparison.cause]}, {comparison.target} earned {about(lost, interval)} fewer simulated "
        f"clicks than {comparison.baseline}, which runs the same algorithm."
    )


def _in_clicks(name: str, target: TargetSummary) -> Iterator[str]:
    is_slow = any(gate.unit == "ms" and gate.verdict is Verdict.FAIL for gate in target.gates)
    if (target.failed or is_slow) and target.ctr.relative_loss is not None:
        lost = percent(target.ctr.relative_loss)
        yield f"Failures and waiting cost {name} {lost} of its simulated clicks{_with_the_doomed(target)}."
    if is_degraded(target):
        yield f"What the worse lists cost {name} is not known. Replay a log of your users' views to have them priced."
