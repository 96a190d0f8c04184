"""A target is not to blame for offering a withdrawn item if the update that withdrew it never arrived."""

from bisect import bisect_left

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recstress.analyze.lists.keys import keys_of
from recstress.analyze.lists.store import Lists
from recstress.records.folder import RunFolder
from recstress.taxonomy import ITEM_UPDATE, KINDS


def withdrawals(folder: RunFolder) -> dict[int, list[int]]:
    """By the key of an item, the times at which it was withdrawn, restored, withdrawn and so on."""
    catalogue = folder.catalogue.filter(pc.field("withdrawn_ms").is_valid())
    return dict(zip(keys_of(catalogue["item"]).tolist(), catalogue["withdrawn_ms"].to_pylist(), strict=True))


def offered_though_told(folder: RunFolder, requests: pd.DataFrame, lists: Lists, sent: pd.DataFrame) -> np.ndarray:
    """The flag `unrecommendable`, less the lists whose withdrawn items all come from updates that were lost."""
    flags, turns = requests["unrecommendable"].to_numpy().copy(), withdrawals(folder)
    failed = sent[(sent["kind"] == KINDS[ITEM_UPDATE]) & (sent["code"] != 0)]
    lost = set(zip(failed["item"].tolist(), failed["time_ms"].tolist(), strict=True))
    rows, times = requests["row"].to_numpy(), requests["time_ms"].to_numpy()
    for place in np.flatnonzero(flags) if lost else ():
        passed = {item: bisect_left(turns[item], times[place]) for item in lists.of(rows[place]) if item in turns}
        updates = {(item, turns[item][count - 1]) for item, count in passed.items() if count % 2}
        flags[place] = not updates or not updates <= lost
    return flags
