"""Each request's list, held against what its user viewed before and after it."""

from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recstress.analyze.lists.keys import NO_KEY, Keys
from recstress.analyze.lists.store import Lists, Places
from recstress.analyze.lists.viewed import Viewed, history_of, views_of
from recstress.logs.event import SLOTS
from recstress.records.folder import RunFolder


def log_time(folder: RunFolder, time_ms: NDArray[np.int64]) -> NDArray[np.int64]:
    """The time in the log itself, though it may have repeated."""
    start, span = folder.manifest.log_start_ms, folder.manifest.log_span_ms
    return time_ms if start is None or not span else start + (time_ms - start) % span


class Hindsight:
    """Requests go by their place in the frame that it is made from."""

    def __init__(self, folder: RunFolder, target: str, requests: pd.DataFrame, lists: Lists, pages_sent: bool) -> None:
        self._folder, self._lists, self._rows = folder, lists, requests["row"].to_numpy()
        self._users, self._pages = lists.users[self._rows], lists.pages[self._rows]
        self._viewed = Viewed(views_of(folder, target, pages_sent), self._users)
        time_ms, offline = log_time(folder, requests["time_ms"].to_numpy()), folder.scenario.offline
        self._time_ms = time_ms
        self._window_ms, self._slots = round(offline.window * 1000), offline.slots or SLOTS

    def seen_in_the_run(self) -> NDArray[np.bool_]:
        return self._seen(self._viewed)

    def seen_in_the_history(self) -> NDArray[np.bool_]:
        return self._seen(Viewed(history_of(self._folder), self._users))

    def _seen(self, viewed: Viewed) -> NDArray[np.bool_]:
        """The page being read does not count, as it has a flag of its own."""
        found = np.zeros(len(self._rows), bool)
        for part, slots in self._lists.in_parts(self._rows) if viewed else ():
            asked, items = slots.owner + part.start, self._lists.items[slots.codes]
            seen = viewed.seen(self._users[asked], items, self._moments(viewed, part)[slots.owner]) & (
                items != self._pages[asked]
            )
            found[asked[seen]] = True
        return np.asarray(found & (self._users != NO_KEY))

    def _moments(self, viewed: Viewed, asked: slice | Places) -> NDArray[np.int64]:
        return viewed.moments(self._users[asked], self._pages[asked], self._time_ms[asked])

    def hits(self) -> NDArray[np.float64]:
        """Of each list by itself. Unlike in the offline score, two lists can both foretell one view."""
        found = np.zeros(len(self._rows))
        for part, slots in self._lists.in_parts(self._rows):
            shown = slots.position < self._slots
            np.add.at(found, self._hit(slots.owner[shown] + part.start, self._lists.items[slots.codes[shown]]), 1)
        return found

    def hits_of(self, places: list[int], lists: list[tuple[int, ...]]) -> NDArray[np.int64]:
        """Had these requests, which are distinct, got those lists."""
        shown = [items[: self._slots] for items in lists]
        asked, items = (
            np.repeat(np.array(places, int), np.array(list(map(len, shown)), int)),
            np.fromiter(chain(*shown), np.uint64),
        )
        return np.bincount(self._hit(asked, items), minlength=len(self._rows))[places]

    def _hit(self, asked: Places, items: Keys) -> Places:
        viewed_ms = self._viewed.next_view_ms(self._users[asked], items, self._moments(self._viewed, asked))
        hit = (viewed_ms <= self._time_ms[asked] + self._window_ms) & (items != self._pages[asked])
        return pd.DataFrame({"asked": asked[hit], "item": items[hit]}).drop_duplicates()["asked"].to_numpy()
