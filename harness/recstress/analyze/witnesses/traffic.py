"""The lists of the whole run, as far as they tell whose list a witness got."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.lists.reference import Items, Marks
from recstress.analyze.lists.store import Lists
from recstress.analyze.witnesses.likeness import HEAD, MADE_OF, Sketches, sketches, sketches_of
from recstress.analyze.witnesses.testimony import Testimony, Witness, as_told

NEAR = 24  # requests on each side, that may have been in the target at the same time
FAR = 150  # requests away, where as many serve as a control
RARE = 4  # askers at most have a list that is somebody's own
LARGE_CROWD = 2 * RARE  # more askers than that have a list that is given out to many
_MOST_LISTS = 150_000  # up to which all are searched
_AT_ONCE = 100_000  # lists


class Matches(NamedTuple):
    """Who in the run got the lists of some witnesses.

    `strangers` has a row for each time that a rare list went to another user with another current item: the `number` of
    the list among those that were looked for, and the `position` and the `user` of that request.
    """

    crowd_sizes: np.ndarray  # for each list, how many askers got it
    strangers: pd.DataFrame


class Traffic:
    """`listed` holds the requests that got a list, in order of due time. A request goes by its position there.

    Of a long run, only the requests around the witnesses are searched.
    """

    def __init__(self, testimony: Testimony, listed: pd.DataFrame, lists: Lists) -> None:
        self._lists = lists
        self._rows = rows = listed["row"].to_numpy()
        self._signatures = listed["signature"].to_numpy()
        self._askers = as_told(testimony.target, lists.users[rows], lists.current_items[rows], listed["seq"].to_numpy())
        self.witness_positions = listed.index.get_indexer(pd.Index([each.place for each in testimony.loaded]))
        self.is_searched_whole = len(listed) <= _MOST_LISTS
        if self.is_searched_whole:
            self._searched = np.arange(len(listed))
        else:
            around = self.witness_positions[:, None] + np.arange(-FAR - NEAR, FAR + NEAR + 1)
            self._searched = np.unique(around % len(listed))

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray(self._lists.lengths[self._rows])

    @property
    def far(self) -> int:
        """How many requests away the control begins. Below NEAR, the run is too short to have one."""
        return min(FAR, len(self) // 2 - NEAR)

    def viewed_up_to(self, position: int, count: int) -> list[int]:
        """The current items of so many requests, of which this one is the last."""
        items = self._lists.current_items[self._rows[: position + 1][-count:]]
        return list(items[items != NO_KEY].tolist())

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Around a circle, so that every request has as many far neighbours as near ones."""
        apart = np.abs(first - second)
        return np.asarray(np.minimum(apart, len(self) - apart))

    def matches(self, witnesses: Sequence[Witness], lists: Sequence[Items]) -> Matches:
        """`lists` has one for each witness."""
        keys = sketches_of(lists)
        with_a_key = self._keyed[self._keyed["key"].isin(keys.ravel())]
        askers_by_key = with_a_key.groupby("key")[["user", "current_item"]].nunique().min(axis=1)
        crowd_sizes = askers_by_key.reindex(keys.ravel(), fill_value=0).to_numpy().reshape(keys.shape).max(axis=1)

        numbers, columns = np.nonzero((keys != 0) & (crowd_sizes <= RARE)[:, None])
        rare = pd.DataFrame({"key": keys[numbers, columns], "number": numbers})
        few = with_a_key.groupby(["key", "user"]).head(NEAR)  # a busy user's list would make too many pairs
        found = rare.merge(few, on="key").drop_duplicates(["number", "position"])

        users = np.array([each.user for each in witnesses], np.uint64)
        current_items = np.array([each.current_item for each in witnesses], np.uint64)
        other_user = found["user"].to_numpy() != users[found["number"]]
        other_item = found["current_item"].to_numpy() != current_items[found["number"]]
        return Matches(crowd_sizes, found[other_user & other_item])

    def has_a_twin(self) -> Marks:
        """Which requests got the very list that another asker got at about the same time."""
        keyed = self._keyed.sort_values(["key", "position"])

        def changes(column: str) -> Marks:
            """From each row to the next."""
            values = keyed[column].to_numpy()
            return np.asarray(values[1:] != values[:-1])

        positions = keyed["position"].to_numpy()
        twins = ~changes("key") & (np.diff(positions) <= NEAR) & changes("user") & changes("current_item")
        found = np.zeros(len(self), bool)
        found[positions[:-1][twins]] = True
        found[positions[1:][twins]] = True
        return found

    def has_any_key(self, keys: np.ndarray) -> Marks:
        """Which requests got a list whose sketch has one of these keys."""
        batches = np.array_split(np.arange(len(self)), 1 + len(self) // _AT_ONCE)
        return np.concatenate([np.isin(self._sketches(batch), keys).any(axis=1) for batch in batches])

    def made_of(self, items: set[int]) -> Marks:
        """Which requests got a list that consists mostly of these items."""
        chosen = np.isin(self._lists.items, np.array(list(items), np.uint64))
        counts = np.zeros(len(self))
        for batch, slots in self._lists.in_batches(self._rows):
            counts[batch] = np.bincount(slots.owner, chosen[slots.codes], len(counts[batch]))
        return np.asarray(counts >= MADE_OF * self.lengths)

    def _sketches(self, positions: np.ndarray) -> Sketches:
        slots = self._lists.slots(self._rows[positions])
        in_head = slots.position < HEAD
        heads = np.zeros((len(positions), HEAD), np.uint64)
        heads[slots.owner[in_head], slots.position[in_head]] = self._lists.items[slots.codes[in_head]]
        return sketches(heads, self._signatures[positions])

    @cached_property
    def _keyed(self) -> pd.DataFrame:
        """A row for each key of each list that is searched."""
        keys = self._sketches(self._searched)
        is_all_head = keys[:, 0] == keys[:, 1]  # then its signature and the sum of its head are one key
        keys[is_all_head, 1] = 0
        owners, columns = np.nonzero(keys)
        positions = self._searched[owners]
        return pd.DataFrame(
            {
                "key": keys[owners, columns],
                "position": positions,
                "user": self._askers.users[positions],
                "current_item": self._askers.current_items[positions],
            }
        )
