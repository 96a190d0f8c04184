"""What a verdict leaves open, in the words that stand in its own line."""

from collections.abc import Mapping

from recstress.analyze.comparing.levels import Level
from recstress.analyze.measures import gated_by
from recstress.analyze.run.target import TargetSummary
from recstress.report.sentences.gate_words import the_limit
from recstress.report.sentences.witness_findings import sight_sentences
from recstress.report.text import listed

_MOST = 3  # sentences


def question_of(gate: str) -> str:
    name, _, part = gate.partition(" of ")
    words = gated_by(name).question or the_limit(name)
    return f"{words}, in the call {part}" if part else words


def gap_sentences(not_judged: Mapping[str, Mapping[str, str]]) -> list[str]:
    """`not_judged` has the reasons by target and gate. Gates with the same reason share a sentence."""
    gates_by_reason: dict[str, list[str]] = {}
    for reasons in not_judged.values():
        for gate, reason in reasons.items():
            gates_by_reason.setdefault(reason, []).append(question_of(gate))
    sentences = []
    for reason, gates in gates_by_reason.items():
        targets = [target for target, reasons in not_judged.items() if reason in reasons.values()]
        whose = "" if len(targets) == len(not_judged) else f" for {listed(targets)}"
        sentences.append(f"Not judged{whose}: {listed(list(dict.fromkeys(gates)))}, because {reason}.")
    return sentences


def sights(passes: Mapping[str, TargetSummary | Level | None]) -> list[str]:
    """What each pass rules out. `passes` has every target, with None for one that did not pass."""
    witnesses = {}
    for name, each in passes.items():
        if each:
            for call, found in each.witnesses_by_call.items():
                witnesses[f"{name}/{call}" if call else name] = found
    return sight_sentences(witnesses, several=len(passes) > 1 or len(witnesses) > 1)


def with_gaps(headline: str, passes: Mapping[str, TargetSummary | Level | None]) -> str:
    not_judged = {name: each.not_judged if each else {} for name, each in passes.items()}
    sentences = gap_sentences(not_judged) + sights(passes)
    if len(sentences) > _MOST:
        sentences[_MOST:] = ["The report says what else was judged, and what was not."]
    return " ".join([headline, *sentences])
