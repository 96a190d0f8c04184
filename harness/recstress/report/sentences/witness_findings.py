"""What the witnesses showed, in words: the kind of harm, an example, and what a pass rules out."""

from collections.abc import Iterable, Iterator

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
    Kind.OTHER: "other lists than it gives without load",
}
PLANTED = {
    Planted.FALLBACK: "a fallback",
    Planted.CACHED_FALLBACK: "a cached fallback",
    Planted.MIX_UP: "a mix-up",
    Planted.LOST_ITEMS: "a lost part of the catalogue",
    Planted.ORDER: "items in the wrong order",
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


def kinds_in_words(witnesses: Iterable[WitnessSummary | None]) -> str:
    """Empty if no kind of harm was found."""
    return listed(list(dict.fromkeys(KINDS[kind] for each in witnesses if each for kind in each.kinds)))


def what_they_were(target: TargetSummary) -> str:
    """A sentence that follows the share of degraded lists."""
    kinds = kinds_in_words([target.witnesses])
    return f" Those requests got {kinds}." if kinds else ""


def example(target: TargetSummary) -> Iterator[str]:
    if not target.witnesses or not target.witnesses.example:
        return
    shown = target.witnesses.example
    sentence = f"for example, {_user(shown.user)} got {', '.join(shown.under_load)} at {secs(shown.due_s)}"
    if shown.request_id:
        sentence += f" (trace id {shown.request_id})"
    if other := shown.same_list:
        sentence += f". That list also went to {_user(other.user, 'another')} at {secs(other.due_s)}"
    later = f"got {', '.join(shown.in_calm)}" if shown.in_calm else "still got that"
    yield f"{sentence}. Asked again after the load, {_user(shown.user, 'the')} {later}."


def _user(name: str | None, article: str = "a") -> str:
    return f"the user {name}" if name else f"{article} user"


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


def _least_seen(witnesses: WitnessSummary) -> tuple[str, str] | None:
    """The main kinds of harm that it could see, and on what share. With none, the lists were not judged."""
    shares = {kind: witnesses.rules_out.get(kind) for kind in (Planted.FALLBACK, Planted.MIX_UP)}
    seen = {PLANTED[kind]: share for kind, share in shares.items() if share}
    return (listed(list(seen), "or"), percent(max(seen.values()))) if seen else None


def _blind_to(witnesses: WitnessSummary) -> str:
    return listed([PLANTED[kind] for kind, share in witnesses.rules_out.items() if share is None], "or")


def ruled_out(witnesses: WitnessSummary) -> str:
    if not (seen := _least_seen(witnesses)):
        return ""
    what, share = seen
    sentence = f"the test would have noticed {what} on {share} of requests or more"
    blind = _blind_to(witnesses)
    return f"{sentence}, but could not check for {blind}." if blind else f"{sentence}."


def not_ruled_out(witnesses: WitnessSummary) -> str:
    if not (seen := _least_seen(witnesses)):
        return ""
    what, share = seen
    sentence = f"{what} on under {share} of requests can slip through, since the test checks only a sample of lists."
    if blind := _blind_to(witnesses):
        sentence += f" It could not check for {blind}, because {witnesses.why_blind}."
    return sentence


def _sent_outside(target: TargetSummary) -> str:
    return listed([counted(number, kind.replace("_", " ")) for kind, number in target.outside.items()])


def outside_notes(targets: Targets) -> list[str]:
    """Targets that were sent the same share a note."""
    names_by_messages: dict[str, list[str]] = {}
    for name, target in targets.items():
        if target.witnesses_by_call and target.outside:
            names_by_messages.setdefault(_sent_outside(target), []).append(name)
    return [
        f"Outside the load, {listed(names)} {'were each' if len(names) > 1 else 'was'} sent {messages}, "
        "to learn what good lists look like. No other figure counts them."
        for messages, names in names_by_messages.items()
    ]
