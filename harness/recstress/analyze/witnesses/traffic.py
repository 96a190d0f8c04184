"""The lists of the whole run, as far as they tell whose list a witness got."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from recstress.analyze.lists.store import Lists
from recstress.analyze.witnesses.likeness import HEAD, MADE_OF, Keys, Marks, sketches
from recstress.analyze.witnesses.testimony import Testimony, askers

NEAR = 24  # requests on each side, that may have been in the target at the same time
FAR = 150  # requests away, where as many serve as a control
RARE = 4  # askers at most have a list that is somebody's own
_MOST_LISTS = 150_000
_AT_ONCE = 100_000


class Traffic:
    """`listed` holds the requests that got a list, in order of due time. A request goes by its position there.

    Of a long run, only the requests around the witnesses are searched.
    """

    def __init__(self, testimony: Testimony, listed: pd.DataFrame, lists: Lists) -> None:
        self._lists, self._rows = lists, listed["row"].to_numpy()
        self._signatures = listed["signature"].to_numpy()
        self.users, self.current_items = askers(
            testimony.target, lists.users[self._rows], lists.current_items[self._rows], listed["seq"].to_numpy()
        )
        self.witnesses = listed.index.get_indexer(pd.Index([each.place for each in testimony.loaded]))
        self.is_whole = len(listed) <= _MOST_LISTS
        around = self.witnesses[:, None] + np.arange(-FAR - NEAR, FAR + NEAR + 1)
        self._searched = np.arange(len(listed)) if self.is_whole else np.unique(around % len(listed))

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def far(self) -> int:
        """How many requests away the control begins. Below NEAR, the run is too short to have one."""
        return min(FAR, len(self) // 2 - NEAR)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Around a circle, so that every request has as many far neighbours as near ones."""
        apart = np.abs(first - second)
        return np.asarray(np.minimum(apart, len(self) - apart))

    def _sketches(self, positions: np.ndarray) -> Keys:
        slots, heads = self._lists.slots(self._rows[positions]), np.zeros((len(positions), HEAD), np.uint64)
        early = slots.position < HEAD
        heads[slots.owner[early], slots.position[early]] = self._lists.items[slots.codes[early]]
        return sketches(heads, self._signatures[positions])

    @cached_property
    def _keyed(self) -> pd.DataFrame:
        """A row for each key of each list."""
        keys = self._sketches(self._searched)
        keys[keys[:, 0] == keys[:, 1], 1] = 0
        owners, columns = np.nonzero(keys)
        at = self._searched[owners]
        return pd.DataFrame(
            {"key": keys[owners, columns], "at": at, "user": self.users[at], "current_item": self.current_items[at]}
        )

    def matches(
        self, keys: Keys, users: Sequence[int], current_items: Sequence[int]
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """For some lists, given by their sketches: how many askers got each, and for the rare ones, which others did.

        The frame has a row for each list, as `number`, and each request of another user and item, as `at` and `user`.
        """
        theirs = self._keyed[self._keyed["key"].isin(keys.ravel())]
        sizes = theirs.groupby("key")[["user", "current_item"]].nunique().min(axis=1)
        crowd = sizes.reindex(keys.ravel(), fill_value=0).to_numpy().reshape(keys.shape).max(axis=1)
        numbers, columns = np.nonzero((keys != 0) & (crowd <= RARE)[:, None])
        own = pd.DataFrame({"key": keys[numbers, columns], "number": numbers})
        few = theirs.groupby(["key", "user"]).head(NEAR)  # a busy user's list would make too many pairs
        found = own.merge(few, on="key").drop_duplicates(["number", "at"])
        other_user = found["user"].to_numpy() != np.array(users, np.uint64)[found["number"]]
        return crowd, found[
            other_user & (found["current_item"].to_numpy() != np.array(current_items, np.uint64)[found["number"]])
        ]

    def has_a_twin(self) -> Marks:
        """Which requests got the very list that another asker got at about the same time."""
        keyed = self._keyed.sort_values(["key", "at"])
        key, at, user, current_item = (keyed[column].to_numpy() for column in ("key", "at", "user", "current_item"))
        pairs = (
            (key[1:] == key[:-1])
            & (np.diff(at) <= NEAR)
            & (user[1:] != user[:-1])
            & (current_item[1:] != current_item[:-1])
        )
        found = np.zeros(len(self), bool)
        found[at[1:][pairs]] = found[at[:-1][pairs]] = True
        return found

    def among(self, keys: Keys) -> Marks:
        """Which requests got a list with one of these keys."""
        parts = np.array_split(np.arange(len(self)), 1 + len(self) // _AT_ONCE)
        return np.concatenate([np.isin(self._sketches(part), keys).any(axis=1) for part in parts])

    def made_of(self, items: set[int]) -> Marks:
        chosen, counts = np.isin(self._lists.items, np.array(list(items), np.uint64)), np.zeros(len(self))
        for part, slots in self._lists.in_parts(self._rows):
            counts[part] = np.bincount(slots.owner, chosen[slots.codes], len(counts[part]))
        return np.asarray(counts >= MADE_OF * self.lengths)

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray(self._lists.lengths[self._rows])
