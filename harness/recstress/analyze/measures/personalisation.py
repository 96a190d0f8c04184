"""How much the lists of different users differ at one time: 1 if they share no item, and 0 if they are the same."""

import numpy as np

from recstress.analyze.lists.keys import NO_KEY
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import Margins, Measure, Unknown
from recstress.analyze.statistics.tally import Ratio, Tally

_MOST_ITEMS = 300_000  # in the lists that are compared
_LEAST_FALL = 0.1


def _read(records: Records) -> Tally | Unknown:
    """Each list is set against the next one on the same publisher, if that is another known user's."""
    listed = records.listed
    lists = records.evidence.lists
    rows = listed.requests["row"].to_numpy()
    publishers = listed.requests["publisher"].cat.codes.to_numpy()
    users = lists.users[rows]

    known = np.flatnonzero(users != NO_KEY)
    known = known[np.argsort(publishers[known], kind="stable")]
    first, second = known[:-1], known[1:]
    pairs = np.flatnonzero((publishers[first] == publishers[second]) & (users[first] != users[second]))
    if not len(pairs):
        return Unknown("no two known users got a list")

    items = int(lists.lengths[rows[first[pairs]]].sum())
    pairs = pairs[:: 1 + items // _MOST_ITEMS]
    first, second = first[pairs], second[pairs]
    return Ratio(listed.stretches[first], 1 - lists.overlaps(rows[first], lists, rows[second]))


def _margin(margins: Margins, baseline: float) -> float:
    return max(margins.lists_share * baseline, _LEAST_FALL)


MEASURES = [
    Measure(
        "personalisation",
        "personalisation",
        "share",
        _read,
        higher_is_better=True,
        gate="personalisation",
        margin=_margin,
        rests_on=("world",),
        shows_fallback=True,
        of_lists=True,
        by_level=True,
    )
]
