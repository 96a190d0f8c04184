"""What a verdict leaves open, in the words that stand in its own line."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from recstress.analyze.comparing.levels import Level
from recstress.analyze.measures import gated_by
from recstress.analyze.run.target import TargetSummary
from recstress.analyze.witnesses.judgement import WitnessSummary
from recstress.report.sentences import witness_findings
from recstress.report.sentences.gate_words import the_limit
from recstress.report.text import capitalised, listed

_MOST = 3  # sentences

Passes = Mapping[str, TargetSummary | Level | None]  # every target, with None for one that did not pass


def questions_of(gates: Iterable[str]) -> list[str]:
    """What these gates ask. Those of several calls that ask the same share a question."""
    calls_by_question: dict[str, list[str]] = {}
    for gate in dict.fromkeys(gates):
        name, _, call = gate.partition(" of ")
        calls = calls_by_question.setdefault(gated_by(name).question or the_limit(name), [])
        if call:
            calls.append(f'"{call}"')
    questions = []
    for words, calls in calls_by_question.items():
        noun = "calls" if len(calls) > 1 else "call"
        questions.append(f"{words}, in the {noun} {listed(calls)}" if calls else words)
    return questions


def gap_sentences(not_judged: Mapping[str, Mapping[str, str]]) -> list[str]:
    """`not_judged` has the reasons by target and gate. Gates with the same reason share a sentence."""
    gates_by_reason: dict[str, list[str]] = {}
    for reasons in not_judged.values():
        for gate, reason in reasons.items():
            gates_by_reason.setdefault(reason, []).append(gate)
    sentences = []
    for reason, gates in gates_by_reason.items():
        targets = [target for target, reasons in not_judged.items() if reason in reasons.values()]
        whose = "" if len(targets) == len(not_judged) else f" for {listed(targets)}"
        sentences.append(f"Not judged{whose}: {listed(questions_of(gates))}, because {reason}.")
    return sentences


def _witnesses(passes: Passes) -> dict[str, WitnessSummary]:
    """Those that found no harm, by the words that open a sentence about them."""
    named = {}
    for name, each in passes.items():
        if each:
            for call, found in each.witnesses_by_call.items():
                named[f"{name}/{call}" if call else name] = found
    several = len(passes) > 1 or len(named) > 1
    return {f"For {name}, " if several else "": found for name, found in named.items() if not found.kinds}


def _about_witnesses(passes: Passes, in_words: Callable[[WitnessSummary], str]) -> list[str]:
    return [capitalised(start + words) for start, found in _witnesses(passes).items() if (words := in_words(found))]


def sights(passes: Passes) -> list[str]:
    """What each pass rules out."""
    return _about_witnesses(passes, witness_findings.ruled_out)


def unseen(passes: Passes) -> list[str]:
    """What each pass does not rule out."""
    return _about_witnesses(passes, witness_findings.not_ruled_out)


def with_gaps(headline: str, passes: Passes, further: Sequence[str] = ()) -> str:
    not_judged = {name: each.not_judged if each else {} for name, each in passes.items()}
    sentences = [*gap_sentences(not_judged), *further]
    if len(sentences) > _MOST:
        sentences[_MOST:] = ["The report says what else was judged, and what was not."]
    return " ".join([headline, *sentences])
