"""A target is not to blame for offering a withdrawn item if the update that withdrew it never arrived."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recstress.analyze.lists.keys import keys_of
from recstress.analyze.lists.reference import Items
from recstress.analyze.lists.store import Lists
from recstress.records.folder import RunFolder
from recstress.taxonomy import ITEM_UPDATE, KINDS

Turns = dict[
    int, list[int]
]  # by the key of an item, the times at which it was withdrawn, restored, withdrawn and so on


class _Update(NamedTuple):
    item: int
    time_ms: int


def withdrawals(folder: RunFolder) -> Turns:
    catalogue = folder.catalogue.filter(pc.field("withdrawn_ms").is_valid())
    return dict(zip(keys_of(catalogue["item"]).tolist(), catalogue["withdrawn_ms"].to_pylist(), strict=True))


def offered_though_told(folder: RunFolder, requests: pd.DataFrame, lists: Lists, sent: pd.DataFrame) -> np.ndarray:
    """The flag `unrecommendable`, less the lists whose withdrawn items all come from updates that were lost."""
    flags = requests["unrecommendable"].to_numpy().copy()
    failed = sent[(sent["kind"] == KINDS[ITEM_UPDATE]) & (sent["code"] != 0)]
    if failed.empty:
        return flags
    lost = set(map(_Update, failed["item"].tolist(), failed["time_ms"].tolist()))
    turns = withdrawals(folder)
    rows = requests["row"].to_numpy()
    times = requests["time_ms"].to_numpy()
    for place in np.flatnonzero(flags):
        updates = _withdrawing_updates(lists.of(rows[place]), turns, times[place])
        if updates and updates <= lost:
            flags[place] = False
    return flags


def _withdrawing_updates(items: Items, turns: Turns, time_ms: int) -> set[_Update]:
    """For each of these items that is withdrawn at this time, the update that withdrew it."""
    updates = set()
    for item in items:
        passed = bisect_left(turns.get(item, ()), time_ms)
        if passed % 2 == 1:
            updates.add(_Update(item, turns[item][passed - 1]))
    return updates
