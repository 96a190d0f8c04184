"""The calls that recorded requests go to, over all the targets of a scenario."""

from typing import NamedTuple

from recstress.scenario.calls import Call
from recstress.scenario.load_shapes import Load
from recstress.scenario.match import Match, parse_match
from recstress.scenario.targets import Target
from recstress.taxonomy import KINDS, REQUEST


class Taker(NamedTuple):
    """A call that takes recorded requests."""

    match: Match
    kind: int
    choice: int  # its place among the target's calls; 0 for a notification
    as_recorded: bool  # or else the call describes what is sent in their place


class _Placed(NamedTuple):
    name: str
    call: Call
    kind: int
    choice: int


def _calls(target: Target) -> list[_Placed]:
    placed = []
    for choice, (name, request) in enumerate(target.requests.items()):
        placed.append(_Placed(f"calls.{name}" if name else "recommend", request, REQUEST, choice))
    return placed + [_Placed(KINDS[kind], call, kind, 0) for kind, call in target.notifications.items()]


def takers(targets: list[Target]) -> list[Taker]:
    """In the order in which they are tried."""
    found: dict[tuple[int, int], Taker] = {}
    for target in targets:
        for _, call, kind, choice in _calls(target):
            assert call.match
            if call.as_recorded or (kind, choice) not in found:
                found[kind, choice] = Taker(parse_match(call.match), kind, choice, call.as_recorded)
    return list(found.values())


def tells_of_views(load: Load, targets: list[Target]) -> bool:
    """Whether the traffic's file can show what users went on to view. Without that, no hit can be counted."""
    if load.requests:
        return any("item" in taker.match.fields for taker in takers(targets))
    return bool(load.log)


def check_matches(load: Load, targets: list[Target]) -> None:
    for target in targets:
        for name, call, *_ in _calls(target):
            if call.match and not load.requests:
                raise ValueError(f'{name}.match picks among recorded requests; set requests = "FILE" under [load]')
            if load.requests and not call.match:
                raise ValueError(
                    f'{name} needs a match, such as "GET /users/{{user}}/recs", to say which recorded requests are '
                    "its own; `recstress inspect FILE` lists their routes"
                )
    if not load.requests:
        return
    for target in targets:
        if not target.requests:
            raise ValueError(f'targets: for recorded requests, {target.name!r} needs protocol = "http" and a call')
        if target.pages or any(call.weight is not None for call in target.calls.values()):
            raise ValueError("recorded requests say which call is made when, so leave out pages and weights")
        for other in targets:
            if not _agree(target, other):
                raise ValueError(
                    f"targets: {target.name!r} and {other.name!r} get the same recorded requests, so their calls "
                    "need the same match, in the same order"
                )


def _agree(target: Target, other: Target) -> bool:
    """A target may leave out a kind of notification."""
    theirs = {(each.kind, each.choice): each.call.match for each in _calls(other)}
    same = all(theirs.get((kind, choice), call.match) == call.match for _, call, kind, choice in _calls(target))
    return same and len(target.requests) == len(other.requests)
