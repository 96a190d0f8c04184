"""Each request's list, held against what its user had viewed before."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.lists.store import Lists, Places
from recstress.analyze.lists.viewed import Viewed, history_of, log_time, views_of
from recstress.records.folder import RunFolder


class AlreadySeen:
    """Requests go by their place in the frame that it is made from."""

    def __init__(self, folder: RunFolder, target: str, requests: pd.DataFrame, lists: Lists, pages_sent: bool) -> None:
        self._folder, self._lists, self._rows = folder, lists, requests["row"].to_numpy()
        self._users, self._current_items = lists.users[self._rows], lists.current_items[self._rows]
        self._viewed = Viewed(views_of(folder, target, pages_sent), self._users)
        self._time_ms = log_time(folder, requests["time_ms"].to_numpy())

    def in_the_run(self) -> NDArray[np.bool_]:
        return self._seen(self._viewed)

    def in_the_history(self) -> NDArray[np.bool_]:
        return self._seen(Viewed(history_of(self._folder), self._users))

    def _seen(self, viewed: Viewed) -> NDArray[np.bool_]:
        """The current item does not count, as it has a flag of its own."""
        found = np.zeros(len(self._rows), bool)
        for part, slots in self._lists.in_parts(self._rows) if viewed else ():
            asked, items = slots.owner + part.start, self._lists.items[slots.codes]
            seen = viewed.seen(self._users[asked], items, self._moments(viewed, part)[slots.owner]) & (
                items != self._current_items[asked]
            )
            found[asked[seen]] = True
        return np.asarray(found & (self._users != NO_KEY))

    def _moments(self, viewed: Viewed, asked: slice | Places) -> NDArray[np.int64]:
        return viewed.moments(self._users[asked], self._current_items[asked], self._time_ms[asked])
