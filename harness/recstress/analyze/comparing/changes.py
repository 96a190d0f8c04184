"""A change that shows only when a candidate's reply to each request is held against the baseline's."""

from enum import StrEnum

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import ArrayLike

from recstress.analyze.comparing.differences import Difference, TallyPair
from recstress.analyze.statistics.tally import Ratio


class Kind(StrEnum):
    """Each is the name of its gate."""

    COMMON_LISTS = "common_lists"
    SHORT_LISTS = "short_lists"
    LOST_ITEMS = "lost_items"
    LOST_NEW_ITEMS = "lost_new_items"
    LATENCY = "latency"
    SLOWER_REQUESTS = "slower_requests"
    MUCH_SLOWER_REQUESTS = "much_slower_requests"


OF_LISTS = (Kind.COMMON_LISTS, Kind.SHORT_LISTS, Kind.LOST_NEW_ITEMS, Kind.LOST_ITEMS)


class Change(Struct, frozen=True):
    """More is worse. Of a share, the baseline's figure is the same sign read the other way round.

    A retrain, or a noisy machine, moves both figures alike, so only their difference counts.
    """

    found: Difference
    margin: float
    group: str | None = None  # in which it concentrates, such as "users with platform = tv"
    hits: list[int] | None = None  # on the requests that it touched: the baseline's, and the candidate's
    popular: bool = False  # the common lists are mostly made of the few items that the candidate offers most
    slower_ms: float | None = None  # by which a request must be slower, at least, to count
    lost: int = 0  # items
    examples: list[str] = []  # of those items, by their titles


Changes = dict[str, Change]  # by kind


def net_share(stretches: np.ndarray, reverse: ArrayLike, marks: ArrayLike, weights: ArrayLike) -> Difference:
    """Of two sets of marks on the same entries."""
    weights = np.asarray(weights, float)
    before = Ratio(stretches, weights * np.asarray(reverse), weights)
    after = Ratio(stretches, weights * np.asarray(marks), weights)
    return TallyPair(before, after, paired=True).difference()


def hits_on(requests: pd.DataFrame) -> list[int] | None:
    """Of some paired requests: the baseline's, and the candidate's."""
    if "credited" not in requests:
        return None
    return [int(requests["credited_before"].sum()), int(requests["credited"].sum())]
