"""One line of a log, whatever its format."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from recstress.ids import Id

SLOTS = 6  # the usual length of an ORP list, and the one that NewsREEL scores


class Event(NamedTuple):
    time_ms: int
    kind: int
    publisher: Id
    user: Id
    item: Id
    limit: int = 0  # 0 where the log does not say
    recommendable: bool = True
    body: str = ""  # the ORP message itself, if the log has it


class View(NamedTuple):
    """What offline scoring needs of an event."""

    time_ms: int
    publisher: Id
    user: Id
    item: Id


def views_in(events: Iterable[Event]) -> Iterator[View]:
    """Every line is a view of its page, but one without a reader or an item can earn no hit."""
    return (
        View(event.time_ms, event.publisher, event.user, event.item) for event in events if event.user and event.item
    )
