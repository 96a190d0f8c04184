"""Each request's list, held against what its user had viewed before."""

import numpy as np
import pandas as pd

from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.lists.reference import Marks
from recstress.analyze.lists.store import Lists
from recstress.analyze.lists.view_history import Viewed, history_of, log_time, views_of
from recstress.records.folder import RunFolder
from recstress.scenario.targets import Target


class AlreadySeen:
    """Requests go by their place in the frame that it is made from."""

    def __init__(self, folder: RunFolder, target: Target, requests: pd.DataFrame, lists: Lists) -> None:
        self._folder = folder
        self._target = target
        self._lists = lists
        self._rows = requests["row"].to_numpy()
        self._users = lists.users[self._rows]
        self._current_items = lists.current_items[self._rows]
        self._time_ms = log_time(folder, requests["time_ms"].to_numpy())

    def in_the_run(self) -> Marks:
        views = views_of(self._folder, self._target.name, requests_are_views=self._target.asked_with_views)
        return self._offers_any(Viewed(views, self._users))

    def in_the_history(self) -> Marks:
        return self._offers_any(Viewed(history_of(self._folder), self._users))

    def _offers_any(self, viewed: Viewed) -> Marks:
        """The current item does not count, as it has a flag of its own."""
        found = np.zeros(len(self._rows), bool)
        if not viewed:
            return found
        for batch, slots in self._lists.in_batches(self._rows):
            moments = viewed.moments(self._users[batch], self._current_items[batch], self._time_ms[batch])
            requests = batch.start + slots.owner
            items = self._lists.items[slots.codes]
            seen = viewed.seen(self._users[requests], items, moments[slots.owner])
            found[requests[seen & (items != self._current_items[requests])]] = True
        return np.asarray(found & (self._users != NO_KEY))
