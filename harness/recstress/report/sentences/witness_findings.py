"""What the witnesses showed, in words: the kind of harm, an example, and what a pass rules out."""

from collections.abc import Iterator, Mapping

from recstress.analyze.run.summary import Targets
from recstress.analyze.run.target import TargetSummary
from recstress.analyze.witnesses.aftermath import Lingering
from recstress.analyze.witnesses.judgement import WitnessSummary
from recstress.analyze.witnesses.kinds_of_harm import Kind
from recstress.analyze.witnesses.planting import Planted
from recstress.report.text import counted, listed, percent, secs

KINDS = {
    Kind.POPULAR: "a popular fallback",
    Kind.GROUP: "a fallback by group",
    Kind.MIXED_UP: "other users' lists",
    Kind.CUT: "cut lists",
    Kind.ORDER: "the right items in another order",
    Kind.LAG: "answers that seem to lag behind the views",
    Kind.SEEN: "lists that offer the item just viewed",
    Kind.PADDED: "lists that are padded with popular items",
    Kind.LOST_ITEMS: "lists without a part of the catalogue, as when a shard is lost",
    Kind.OTHER: "lists with other items than in calm",
}
PLANTED = {
    Planted.FALLBACK: "a fallback",
    Planted.CACHED_FALLBACK: "a fallback that a cache keeps",
    Planted.MIX_UP: "a mix-up",
    Planted.LOST_ITEMS: "a lost shard",
    Planted.ORDER: "a skipped ranker",
}
_OUTLASTS = {
    Lingering.FAILING: "once the load was over, {} of calm requests still failed or came late, as in a retry storm.",
    Lingering.STUCK: "once the load was over, {} of new visitors still got a fallback, "
    "as from a breaker that stays open.",
    Lingering.CACHED: "once the load was over, {} of the users who had come under it still got a fallback, "
    "as from a poisoned cache.",
    Lingering.CHANGED: "{} of its lists changed during a fault, and had not changed back once the load was over, "
    "as from a breaker that stays open.",
}


def what_they_were(target: TargetSummary) -> str:
    """A sentence that follows the share of degraded lists."""
    kinds = [KINDS[kind] for kind in target.witnesses.kinds] if target.witnesses else []
    return f" Those requests got {listed(kinds)}." if kinds else ""


def example(target: TargetSummary) -> Iterator[str]:
    if not target.witnesses or not target.witnesses.example:
        return
    shown = target.witnesses.example
    in_calm = f"got {', '.join(shown.in_calm)}" if shown.in_calm else "still got that"
    yield (
        f"for example, a user got {', '.join(shown.under_load)} at {secs(shown.due_s, 2)} into the load, "
        f"and {in_calm} when asked again in calm."
    )


def only_mixed_up(target: TargetSummary) -> bool:
    """Then the share of degraded lists is that of the leak."""
    return target.witnesses is not None and set(target.witnesses.kinds) == {Kind.MIXED_UP}


def leak(target: TargetSummary) -> Iterator[str]:
    found = target.measures["leaked"]
    if not found.above_chance:
        return
    if only_mixed_up(target) and target.measures["degraded"].above_chance:
        yield "a list that goes to another user is a leak. The gate leaked gives a lower bound of that share."
    else:
        yield f"at least {percent(found.value, 2)} of requests got another user's list, which is a leak."


def outlasting(target: TargetSummary) -> Iterator[str]:
    if target.witnesses and target.witnesses.outlasts:
        yield _OUTLASTS[target.witnesses.outlasts].format(percent(target.measures["outlasting"].value, 2))


def _ruled_out(witnesses: WitnessSummary) -> str:
    sights = witnesses.rules_out
    seen = {}
    for kind in (Planted.FALLBACK, Planted.MIX_UP):
        if share := sights.get(kind):
            seen[kind] = share
    if not seen:  # then the lists are among what was not judged
        return ""
    what = " or ".join(PLANTED[kind] for kind in seen)
    sentence = f"{what} on {percent(max(seen.values()))} of requests would have been seen"
    if blind := [PLANTED[kind] for kind, share in sights.items() if share is None]:
        return f"{sentence}, but the run was blind to {listed(blind)}."
    return f"{sentence}."


def sight_sentences(witnesses: Mapping[str, WitnessSummary], several: bool) -> list[str]:
    """For those that passed, by the name of their target or call."""
    sentences = []
    for name, each in witnesses.items():
        sentence = _ruled_out(each)
        if sentence and not each.kinds:
            sentences.append(f"For {name}, {sentence}" if several else sentence[0].upper() + sentence[1:])
    return sentences


def _sent_outside(target: TargetSummary) -> str:
    return listed([counted(number, kind.replace("_", " ")) for kind, number in target.outside.items()])


def outside_notes(targets: Targets) -> list[str]:
    return [
        f"Outside the load, {name} was sent {_sent_outside(target)}, which no other figure counts."
        for name, target in targets.items()
        if target.witnesses_by_call and target.outside
    ]
