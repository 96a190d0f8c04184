"""What is known of each visitor as the plan goes on: their session, and what they have viewed."""

from collections import OrderedDict
from typing import IO, Any, Generic, TypeVar

import numpy as np

from recstress.ids import Id
from recstress.plan.catalogue.keys import keys_of
from recstress.plan.inputs.spool import Keyed, StoredIds, mapped
from recstress.plan.rows import Codes, Rows
from recstress.taxonomy import ITEM_UPDATE

T = TypeVar("T")
MOST_VISITORS = 500_000
_SESSION_GAP_MS = 30 * 60_000


class Latest(Generic[T]):
    """A value for each visitor. Beyond MOST_VISITORS, the one who was away the longest is forgotten."""

    def __init__(self) -> None:
        self._values: OrderedDict[object, T] = OrderedDict()
        self.get = self._values.get

    def put(self, visitor: object, value: T) -> None:
        self._values[visitor] = value
        self._values.move_to_end(visitor)
        if len(self._values) > MOST_VISITORS:
            self._values.popitem(last=False)


class LogSessions:
    """A pause of half an hour ends a session. An event with no user is a session of its own."""

    def __init__(self) -> None:
        self._last = Latest[tuple[int, int]]()

    def assign(self, rows: Rows) -> None:
        sessions = []
        for user, anonymous, time_ms, session in rows[["user", "anonymous", "time_ms", "seq"]].tolist():
            if not anonymous:
                last = self._last.get(user)
                session = last[1] if last and time_ms - last[0] < _SESSION_GAP_MS else session
                self._last.put(user, (time_ms, session))
            sessions.append(session)
        rows["session"] = sessions


class RunViews:
    """The simulated views so far. A visitor with no id has those of their session."""

    def __init__(self, most: int) -> None:
        self._most, self._viewed = most, Latest[tuple[Id, ...]]()

    def before(self, rows: Rows) -> dict[int, tuple[Id, ...]]:
        """By `seq`. It must be given all of the plan's rows, in order."""
        found = {}
        fields = ["seq", "user", "anonymous", "session", "item", "no_item"]
        for seq, user, anonymous, session, item, no_item in rows[rows["kind"] != ITEM_UPDATE][fields].tolist():
            visitor = (session,) if anonymous else user
            found[seq] = viewed = self._viewed.get(visitor) or ()
            if not no_item:
                self._viewed.put(visitor, (*viewed, item)[-self._most :])
        return found


class Lookup:
    def __init__(self, spool: IO[bytes], keyed: Keyed) -> None:
        self._keys, self._times = mapped(spool, keyed.keys), mapped(spool, keyed.times)
        self._values = StoredIds(spool, keyed.values)

    def latest(self, ids: list[Id], most: int, before_ms: Codes | None = None) -> list[list[Any]]:
        """The last values of each id, oldest first."""
        keys = keys_of(ids)
        starts, ends = (np.searchsorted(self._keys, keys, side=side) for side in ("left", "right"))
        if before_ms is not None:
            spans = zip(starts.tolist(), ends.tolist(), before_ms.tolist(), strict=True)
            ends = starts + np.array([self._times[start:end].searchsorted(ms) for start, end, ms in spans], np.int64)
        lengths = np.minimum(ends - starts, most)
        stops = np.cumsum(lengths)
        values = self._values.take(np.repeat(ends - stops, lengths) + np.arange(lengths.sum())).tolist()
        return [values[stop - length : stop] for stop, length in zip(stops.tolist(), lengths.tolist(), strict=True)]
