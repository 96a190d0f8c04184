"""How many of a harmed list's hits are really lost, since another list of the same user may offer the item too.

Under an outage none does. If the harm is scattered, a user's next list often makes up for it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze.cost.hit_matching import Scored
from recstress.analyze.lists.keys import NO_KEY, Keys

_MOST_MISSING = 0.5  # of a good list's neighbours; beyond it, the terms of the estimate grow without bound


class ReallyLost(NamedTuple):
    """As a share of the hits that the harmed lists would have been credited with."""

    likely: float  # if harm that cannot be told list by list falls at random
    at_most: float  # if it keeps to the same users


class OtherLists:
    """A request's neighbours are its user's requests just before and after it."""

    def __init__(self, requests: pd.DataFrame, users: Keys, scored: Scored, window_ms: int) -> None:
        """From all of the requests that were scored. `users` has the user of each `row`."""
        self._users = users
        self._window_ms = window_ms
        missing = np.where(requests["usable"], requests["harm"], 1.0)  # the chance that its proper list is not known
        good = 1 - missing
        # By the number of lists that offered them, the hits of good lists.
        self._hits = np.bincount(np.asarray(scored.offers), good[np.asarray(scored.credited)])
        own, neighbour = self._neighbours(requests)
        in_all = max(good[own].sum(), 1)
        self._missing = (good[own] * missing[neighbour]).sum() / in_all
        self._least_missing = np.maximum(good[own] + missing[neighbour] - 1, 0).sum() / in_all

    def really_lost(self, requests: pd.DataFrame, by_this_cause: np.ndarray) -> ReallyLost:
        """Of those among some requests that one cause harmed, given as the chance of that for each."""
        if not by_this_cause.any() or not self._hits.any():
            return ReallyLost(1, 1)
        own, neighbour = self._neighbours(requests)
        cause = by_this_cause[own]
        if not cause.any():
            return ReallyLost(1, 1)
        harmed = np.where(requests["code"] == 0, requests["harm"], 1.0)[neighbour]
        likely = self._share((cause * harmed).sum() / cause.sum(), self._missing)
        at_most = self._share(np.minimum(cause, harmed).sum() / cause.sum(), self._least_missing)
        return ReallyLost(likely, max(likely, at_most))

    def _share(self, harmed_too: float, missing: float) -> float:
        """`harmed_too` is the share of a harmed list's neighbours that are harmed, and `missing` that of a good list's.

        A hit is lost if all the lists that would have offered it are harmed. The offers that were counted lack those
        of the missing lists, which this allows for as Good and Toulmin's estimate of unseen species does.
        """
        missing = min(missing, _MOST_MISSING)
        step = max(harmed_too, 1e-6) / (1 - missing)
        odds = missing / (1 - missing)
        offers = np.arange(len(self._hits))
        shares = ((step - odds) ** offers - (-odds) ** offers) / step
        return float(np.clip(np.average(shares, weights=self._hits), 0, 1))

    def _neighbours(self, requests: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The places of each two that lie within one window, both ways round."""
        users = self._users[requests["row"].to_numpy()]
        times_ms = requests["time_ms"].to_numpy()
        order = np.lexsort((times_ms, users))
        earlier, later = order[:-1], order[1:]
        in_a_row = (users[earlier] == users[later]) & (users[earlier] != NO_KEY)
        in_a_row &= times_ms[later] - times_ms[earlier] <= self._window_ms
        earlier, later = earlier[in_a_row], later[in_a_row]
        return np.concatenate([earlier, later]), np.concatenate([later, earlier])
