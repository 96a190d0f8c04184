"""What a failed gate of a comparison means for users, and what to do about it."""

from typing import NamedTuple

from recstress.analyze.comparing.changes import Change, Kind
from recstress.analyze.comparing.movement import Group, Movement
from recstress.analyze.comparing.regression import GatedComparison, RegressionGate
from recstress.analyze.measures import MEASURES
from recstress.analyze.run.gates import Gate
from recstress.report.sentences import gate_words
from recstress.report.sentences.explanations import EXPLANATIONS
from recstress.report.sentences.harms import limit_in_words, miss_in_words
from recstress.report.text import BY_UNIT, capitalised, counted, listed, ms, percent
from recstress.verdict import Verdict

_PROFILE = "Profile the new build."
# By its key under [compare], the gates that a margin scales.
_MARGINS = {
    "change_margin": (Kind.COMMON_LISTS, Kind.SHORT_LISTS, Kind.LOST_ITEMS, Kind.LOST_NEW_ITEMS),
    "lists_margin": ("hits", "group_hits", "coverage", "personalisation", "recall", "new_items"),
    "latency_margin": (Kind.LATENCY, Kind.SLOWER_REQUESTS, Kind.MUCH_SLOWER_REQUESTS, "p50", "p95", "p99"),
    "error_margin": ("error_rate",),
    "ctr_margin": ("ctr",),
}


class Effect(NamedTuple):
    clause: str  # follows the candidate's name, as in "is 20 ms slower"
    advice: str
    detail: str = ""  # further sentences


def whole_percent(share: float | None) -> str:
    return percent(share, 2)


def _who(change: Change) -> str:
    return f", mostly {change.group}" if change.group else ""


def _common_lists(change: Change, baseline: str) -> Effect:
    share = whole_percent(change.found.difference)
    what = "the same few popular items" if change.popular else "a list that many others get too"
    whose = change.group or "these users"
    return Effect(
        f"gives {share} of the users {what} in place of their own list{_who(change)}",
        f"Find out why {whose} reach a fallback: look for a missing feature or a call that fails.",
    )


def _short_lists(change: Change, baseline: str) -> Effect:
    return Effect(
        f"gives {whole_percent(change.found.difference)} of the users a shorter list than {baseline}{_who(change)}",
        "Look for a new filter, or for too few candidates before one.",
    )


def _lost_items(change: Change, baseline: str) -> Effect:
    return Effect(
        f"no longer recommends {change.lost:,} of the items that {baseline} ranks high",
        "Check that the index holds the whole catalogue, and that no new filter drops these items.",
        f"They fill {whole_percent(change.found.value)} of the first half of {baseline}'s lists, and include "
        f"{listed(change.examples)}.",
    )


def _lost_new_items(change: Change, baseline: str) -> Effect:
    return Effect(
        f"no longer recommends the {change.lost:,} newest of the items that {baseline} does, as with a stale index",
        "Rebuild the index, or the model, from today's catalogue.",
        f"They fill {whole_percent(change.found.value)} of {baseline}'s lists, and include {listed(change.examples)}.",
    )


def _latency(change: Change, baseline: str) -> Effect:
    found = change.found
    return Effect(
        f"answers a typical request {ms(found.difference, 2)} later than {baseline}, which takes "
        f"{ms(found.baseline, 2)}",
        _PROFILE,
    )


def _slower_requests(change: Change, baseline: str) -> Effect:
    share = whole_percent(change.found.difference)
    return Effect(
        f"answers {share} of the requests over {ms(change.slower_ms)} later than {baseline}{_who(change)}", _PROFILE
    )


_OF_KIND = {
    Kind.COMMON_LISTS: _common_lists,
    Kind.SHORT_LISTS: _short_lists,
    Kind.LOST_ITEMS: _lost_items,
    Kind.LOST_NEW_ITEMS: _lost_new_items,
    Kind.LATENCY: _latency,
    Kind.SLOWER_REQUESTS: _slower_requests,
    Kind.MUCH_SLOWER_REQUESTS: _slower_requests,
}


def overlap_clause(moved: Movement, baseline: str) -> str:
    return f"has lists that overlap {whole_percent(moved.kept)} with those of {baseline}, weighted by rank"


def allowance(moved: Movement, baseline: str) -> str:
    """What the overlap allows for."""
    if moved.by_rank == 1:
        return ""
    if moved.floor is None:
        return f"Some of the difference may be chance; a twin of {baseline} would measure how much."
    if moved.floor > 0.995:
        return ""
    other = "its twin's" if moved.floor_source == "twin" else "its own when it is asked again"
    start = "That says little" if moved.baseline_is_erratic else "That allows for chance"
    return f"{start}: the lists of {baseline} overlap {whole_percent(moved.floor)} with {other}."


def _overlap(comparison: GatedComparison, moved: Movement) -> Effect:
    return Effect(
        f"{overlap_clause(moved, comparison.baseline)}, where at least {percent(comparison.least_overlap)} is asked",
        "Look at the settings of the index and the runtime. If the lists are meant to change, drop `least_overlap`.",
        allowance(moved, comparison.baseline),
    )


def group_effect(group: Group, baseline: str) -> Effect:
    who = f"the {group.pattern}" if group.pattern else counted(group.users, "user")
    return Effect(
        f"gives {who} ({whole_percent(group.share)} of all) lists that have little in common with those of {baseline}",
        "Look at the lists of these users, and at what the new build knows of them.",
        f"Theirs share {whole_percent(round(group.overlap, 2))} of their items, and other users' "
        f"{whole_percent(group.others_overlap)}. Among them are {listed(group.examples)}.",
    )


def _of_measure(comparison: GatedComparison, name: str) -> Effect:
    measure = MEASURES[name]
    found = comparison.measures[name]
    show = BY_UNIT[measure.unit]
    against = f"against {show(found.baseline)} for {comparison.baseline}"
    if name == "error_rate":
        return Effect(
            f"fails {show(found.value)} of the requests, {against}", "See the tables of errors for the reasons."
        )
    if measure.timed:
        what = gate_words.topic_of(name) if measure.unit == "ms" else f"its {measure.title}"
        return Effect(f"is slower: {what} is {show(found.value)}, {against}", _PROFILE)
    advice = "Look at the lists side by side, and at what changed in the model and its filters."
    if measure.counts_seen_items:
        return Effect(
            f"offers an item that the user has already seen in {show(found.value)} of its lists, {against}", advice
        )
    if name == "hits":
        fewer = whole_percent(-found.difference / found.baseline)
        return Effect(f"recommends worse than {comparison.baseline}: its lists get {fewer} fewer hits", advice)
    if name in EXPLANATIONS:
        return Effect(f"gave lists of which {show(found.value)} {EXPLANATIONS[name]}, {against}", advice)
    direction = "lower" if measure.higher_is_better else "higher"
    return Effect(f"is {direction} in {measure.title}: {show(found.value)}, {against}", advice)


def _of_own_gate(name: str, gate: Gate, reason: str | None, kinds: str) -> Effect:
    clause = miss_in_words(gate, kinds) + gate_words.in_its_phase(gate)
    if gate.part:
        clause += f" in {gate.part}"
    advice = gate_words.words_for(gate.name).advice.format(name=name)
    return Effect(clause, advice, f"{capitalised(limit_in_words(gate))}, and {reason}.")


def effect_of(comparison: GatedComparison, gate: RegressionGate, kinds: str) -> Effect:
    """For a gate that failed. `kinds` says what the lists were that the load degraded, if it did."""
    moved = comparison.movement
    if gate.own:
        return _of_own_gate(comparison.target, gate.own, gate.reason, kinds)
    if gate.name in comparison.changes:
        return _OF_KIND[Kind(gate.name)](comparison.changes[gate.name], comparison.baseline)
    if gate.name in comparison.measures:
        return _of_measure(comparison, gate.name)
    assert moved
    if gate.name == "group_hits" and moved.group:
        return group_effect(moved.group, comparison.baseline)
    return _overlap(comparison, moved)


def if_intended(comparison: GatedComparison) -> str:
    """The margins of all failed gates, also of those that are only effects of another. Empty if none would help."""
    if any(gate.own and not gate.baseline_failed for gate in comparison.with_verdict(Verdict.FAIL)):
        return ""
    keys = []
    others = []
    for gate in comparison.with_verdict(Verdict.FAIL):
        key = next((key for key, gates in _MARGINS.items() if gate.name in gates), None)
        if key and not gate.own:
            keys.append(f"`{key}`")
        else:
            others.append(f"`{gate.name}`")
    if not keys:
        return ""
    sentence = f"If the change is intended, raise {listed(list(dict.fromkeys(keys)))} under [compare] in the scenario."
    return f"{sentence} The release would then still fail on {listed(others)}." if others else sentence
