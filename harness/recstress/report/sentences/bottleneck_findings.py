"""What held a target back, in plain sentences."""

from collections.abc import Iterator

from recstress.analyze.run.bottleneck import DEGRADED, SLOW, Bottleneck
from recstress.analyze.run.target import TargetSummary
from recstress.report.sentences.gate_words import the_limit
from recstress.report.text import ms, percent

_WHEN = {DEGRADED: "When lists were degraded", SLOW: "When latency rose"}


def about_bottleneck(found: Bottleneck, usually: str) -> str:
    """It starts in lower case. `usually` says what the troubled requests were held against."""
    evidence = list(_evidence(found, usually))
    when = _WHEN.get(found.trouble) or f"When requests missed {the_limit(found.trouble)}"
    opening = f"the bottleneck was {found.name}." if found.name else "it cut its work short."
    return f"{opening} {when}, {'. Meanwhile '.join(evidence)}."


def _evidence(found: Bottleneck, usually: str) -> Iterator[str]:
    grown, left_out = found.grown, found.left_out
    if grown:
        clause = f"the Server-Timing header gave that step {ms(grown.ms)}, against {ms(grown.usual_ms)} {usually}"
        if left_out:
            share = percent(left_out.share, 2)
            clause += f". For {share} of those replies the step did not run at all, as when a circuit breaker is open"
        yield clause
    elif left_out:
        yield (
            f"{percent(left_out.share, 2)} of the replies lacked {left_out.step} in their Server-Timing, against "
            f"{percent(left_out.usual_share, 2)} {usually}. "
            "That happens if its breaker is open, or if the step before it fails"
        )
    for each in found.out_of_cpu:
        clause = f"{each.process} could get no more CPU: it used {each.percent:.0f}% of a core"
        if each.usual_percent is not None:
            clause += f", against {each.usual_percent:.0f}% {usually}"
        yield clause


def bottleneck(target: TargetSummary) -> Iterator[str]:
    if target.bottleneck:
        yield about_bottleneck(target.bottleneck, usually="otherwise")
