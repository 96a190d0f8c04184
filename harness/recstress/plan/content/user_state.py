"""What is known of each user as the plan goes on: their session, and what they have viewed."""

from collections import OrderedDict
from typing import IO, Any, Generic, TypeVar

import numpy as np

from recstress.ids import Id
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.inputs.spool import Keyed, StoredIds, mapped
from recstress.plan.rows import Codes, Rows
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


class LogSessions:
    """A pause of half an hour ends a session. An event with no user is a session of its own."""

    def __init__(self) -> None:
        self._last_ms_and_session = Latest[tuple[int, int]]()

    def assign(self, rows: Rows) -> None:
        sessions = []
        for user, anonymous, time_ms, session in rows[["user", "anonymous", "time_ms", "seq"]].tolist():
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
        for seq, user, anonymous, session, item, no_item in rows[rows["kind"] != ITEM_UPDATE][fields].tolist():
            key = (session,) if anonymous else user  # a tuple, so that no user's id can equal it
            viewed = self._viewed.get(key) or ()
            found[seq] = viewed
            if not no_item:
                self._viewed.put(key, (*viewed, item)[-self._most :])
        return found


class Lookup:
    """Values from the user's files, by id."""

    def __init__(self, spool: IO[bytes], keyed: Keyed) -> None:
        self._keys = mapped(spool, keyed.keys)
        self._times = mapped(spool, keyed.times)
        self._values = StoredIds(spool, keyed.values)

    def latest(self, ids: list[Id], most: int, before_ms: Codes | None = None) -> list[list[Any]]:
        """The last values of each id, oldest first."""
        keys = keys_of(ids)
        starts = np.searchsorted(self._keys, keys, side="left")
        ends = np.searchsorted(self._keys, keys, side="right")
        if before_ms is not None:
            spans = zip(starts.tolist(), ends.tolist(), before_ms.tolist(), strict=True)
            ends = starts + np.array([self._times[start:end].searchsorted(ms) for start, end, ms in spans], np.int64)
        lengths = np.minimum(ends - starts, most)
        stops = np.cumsum(lengths)
        values = self._values.take(np.repeat(ends - stops, lengths) + np.arange(lengths.sum())).tolist()
        return [values[stop - length : stop] for stop, length in zip(stops.tolist(), lengths.tolist(), strict=True)]
