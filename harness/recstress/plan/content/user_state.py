"""What is known of each user as the plan goes on: their session, and what they have viewed."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from recstress.ids import Id
from recstress.plan.rows import Rows
from recstress.taxonomy import ITEM_UPDATE

T = TypeVar("T")
MOST_USERS = 500_000
_SESSION_GAP_MS = 30 * 60_000


class Latest(Generic[T]):
    """A value for each user. Beyond MOST_USERS, the one who was away the longest is forgotten."""

    def __init__(self) -> None:
        self._values: OrderedDict[object, T] = OrderedDict()
        self.get = self._values.get

    def put(self, user: object, value: T) -> None:
        self._values[user] = value
        self._values.move_to_end(user)
        if len(self._values) > MOST_USERS:
            self._values.popitem(last=False)


def _each(rows: Rows, *fields: str) -> Iterator[tuple[Any, ...]]:
    """These fields of each row, several times as quickly as numpy gives them."""
    return zip(*(rows[field].tolist() for field in fields), strict=True)


class LogSessions:
    """A pause of half an hour ends a session. An event with no user is a session of its own."""

    def __init__(self) -> None:
        self._last_ms_and_session = Latest[tuple[int, int]]()

    def assign(self, rows: Rows) -> None:
        sessions = []
        for user, anonymous, time_ms, session in _each(rows, "user", "anonymous", "time_ms", "seq"):
            if not anonymous:
                if last := self._last_ms_and_session.get(user):
                    last_ms, last_session = last
                    if time_ms - last_ms < _SESSION_GAP_MS:
                        session = last_session
                self._last_ms_and_session.put(user, (time_ms, session))
            sessions.append(session)
        rows["session"] = sessions


class RunViews:
    """The simulated views so far. A user with no id has those of their session."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._viewed = Latest[tuple[Id, ...]]()

    def before(self, rows: Rows) -> dict[int, tuple[Id, ...]]:
        """By `seq`. It must be given all of the plan's rows, in order."""
        found = {}
        fields = ["seq", "user", "anonymous", "session", "item", "no_item"]
        for seq, user, anonymous, session, item, no_item in _each(rows[rows["kind"] != ITEM_UPDATE], *fields):
            key = (session,) if anonymous else user  # a tuple, so that no user's id can equal it
            viewed = self._viewed.get(key) or ()
            found[seq] = viewed
            if not no_item:
                self._viewed.put(key, (*viewed, item)[-self._most :])
        return found
