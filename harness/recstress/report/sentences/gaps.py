"""What a verdict leaves open, in the words that stand in its own line."""

from collections.abc import Mapping

from recstress.analyze.comparing.levels import Level
from recstress.analyze.run.target import TargetSummary
from recstress.report.sentences.witness_findings import sight_sentences
from recstress.report.text import listed

_IN_WORDS = {
    "degraded": "whether the lists degrade under load",
    "leaked": "whether users get each other's lists",
    "one_list": "whether the lists are personal",
}
_MOST = 3  # sentences


def _in_words(gate: str) -> str:
    name, _, part = gate.partition(" of ")
    words = _IN_WORDS.get(name, f"the gate {name}")
    return f"{words}, in the call {part}" if part else words


def gap_sentences(not_judged: Mapping[str, Mapping[str, str]]) -> list[str]:
    """`not_judged` has the reasons by target and gate. Gates with the same reason share a sentence."""
    by_reason: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for target, reasons in not_judged.items():
        for gate, reason in reasons.items():
            gates, targets = by_reason.setdefault(reason, ({}, {}))
            gates[_in_words(gate)] = targets[target] = None
    sentences = []
    for reason, (gates, targets) in by_reason.items():
        whose = "" if len(targets) == len(not_judged) else f" for {listed(list(targets))}"
        sentences.append(f"Not judged{whose}: {listed(list(gates))}, because {reason}.")
    return sentences


def with_gaps(headline: str, passes: Mapping[str, TargetSummary | Level | None]) -> str:
    """`passes` has every target, with None for one that did not pass."""
    not_judged = {name: each.not_judged if each else {} for name, each in passes.items()}
    witnesses = {
        f"{name}/{call}" if call else name: found
        for name, each in passes.items()
        if each
        for call, found in each.witnesses_by_call.items()
    }
    sentences = gap_sentences(not_judged) + sight_sentences(witnesses, several=len(passes) > 1 or len(witnesses) > 1)
    if len(sentences) > _MOST:
        sentences[_MOST:] = ["The report says what else was judged, and what was not."]
    return " ".join([headline, *sentences])
