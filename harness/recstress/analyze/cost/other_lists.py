"""How many of a harmed list's hits are really lost, since another list of the same user may offer the item too.

Under an outage none does. If the harm is scattered, a user's next list often makes up for it.
"""

from typing import NamedTuple

import numpy as np

from recstress.analyze.cost.scoring import rules_of
from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.loading.frames import Records

_MOST_MISSING = 0.5  # of a good list's neighbours; beyond it, the terms of the estimate grow without bound


class ReallyLost(NamedTuple):
    """As a share of the hits that the harmed lists would have been credited with."""

    likely: float  # if harm that cannot be told list by list falls at random
    at_most: float  # if it keeps to the same users


class OtherLists:
    def __init__(self, records: Records, harmed: np.ndarray, unseen: np.ndarray) -> None:
        """For each request, the chance that it earned no hits in time, and that its proper list is not known."""
        self._harmed = harmed
        self._unseen = unseen
        self._offers = records.offers
        self._own, self._next_to = _neighbours(records)

    def really_lost(self, by_this_cause: np.ndarray) -> ReallyLost:
        """Of the requests that one cause harmed, given as the chance of that for each."""
        cause = by_this_cause[self._own]
        if not cause.any() or not len(self._offers):
            return ReallyLost(1, 1)
        harmed = self._harmed[self._next_to]
        seen = 1 - self._unseen[self._own]
        unseen = self._unseen[self._next_to]
        seen_in_all = max(seen.sum(), 1)
        likely = self._share((cause * harmed).sum() / cause.sum(), (seen * unseen).sum() / seen_in_all)
        at_most = self._share(
            np.minimum(cause, harmed).sum() / cause.sum(), np.maximum(seen + unseen - 1, 0).sum() / seen_in_all
        )
        return ReallyLost(likely, max(likely, at_most))

    def _share(self, harmed_too: float, missing: float) -> float:
        """`harmed_too` is the share of a harmed list's neighbours that are harmed, and `missing` that of a good list's.

        A hit is lost if all the lists that would have offered it are harmed. The offers that were counted lack those
        of the missing lists, which this allows for as Good and Toulmin's estimate of unseen species does.
        """
        missing = min(missing, _MOST_MISSING)
        step = max(harmed_too, 1e-6) / (1 - missing)
        odds = missing / (1 - missing)
        shares = ((step - odds) ** self._offers - (-odds) ** self._offers) / step
        return float(np.clip(shares.mean(), 0, 1))


def _neighbours(records: Records) -> tuple[np.ndarray, np.ndarray]:
    """The places of each two requests that a user made in a row within one window, both ways round."""
    users = records.evidence.lists.users[records.requests["row"].to_numpy()]
    times_ms = records.requests["time_ms"].to_numpy()
    order = np.lexsort((times_ms, users))
    earlier, later = order[:-1], order[1:]
    in_a_row = (users[earlier] == users[later]) & (users[earlier] != NO_KEY)
    in_a_row &= times_ms[later] - times_ms[earlier] <= rules_of(records.scenario).window_ms
    earlier, later = earlier[in_a_row], later[in_a_row]
    return np.concatenate([earlier, later]), np.concatenate([later, earlier])
