"""The share of users, or of items, that get much the same list although the call tells them apart.

A target whose store is out of reach gives everyone its fallback, with load or without, so no calm answer shows it.
"""

import numpy as np
import pandas as pd

from recstress.analyze.lists.store import Lists
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_LIST, Measure, Unknown
from recstress.analyze.measures.recovery import unexcused
from recstress.analyze.statistics.tally import Share, Tally

NEARLY_ALL = 0.9
_MUCH_THE_SAME = 0.75  # of a list's items, since a fallback may leave out the current item or explore in one slot
_FEWEST = 10  # users or items
_MOST = 5000
_FEW_ASKERS = Unknown(f"fewer than {_FEWEST} different users or items asked")
_STRANGERS = Unknown(
    "nearly all of the made-up ids got one and the same list, so the run tested only the path for strangers; "
    "give a log, or users and a catalogue under [world]"
)


def _tells_apart(records: Records) -> bool:
    return any(map(records.settings.asked_with, ("user", "item", "history")))


def _ids_are_own(records: Records) -> bool:
    scenario = records.scenario
    file = scenario.world.users if records.settings.asked_with("user") else scenario.world.catalogue
    return bool(scenario.load.log or file)


def _askers(records: Records) -> pd.DataFrame:
    """A row for each list that each user got; or each item, if the call names no user."""
    target = records.settings
    lists = records.evidence.lists
    requests = records.listed.requests
    by_user = target.asked_with("user") or target.asked_with("history")
    askers = lists.users if by_user else lists.current_items
    keys = askers[requests["row"].to_numpy()]
    found = requests[["row", "signature", "publisher"]].assign(key=keys, stretch=records.listed.stretches)
    found = found[found["key"] != 0].drop_duplicates(["key", "signature"])
    if not target.asked_with("publisher"):
        found["publisher"] = ""
    enough = found.groupby("publisher", observed=True)["key"].transform("nunique") >= _FEWEST
    return found[enough].iloc[:: 1 + len(found) // _MOST]


def _is_the_one(lists: Lists, rows: np.ndarray) -> np.ndarray:
    """Whether each list is made of the items that these lists hold most often."""
    slots = lists.slots(rows)
    lengths = lists.lengths[rows]
    commonest = np.argsort(-np.bincount(slots.codes))[: int(np.median(lengths))]
    shared = np.bincount(slots.owner, np.isin(slots.codes, commonest), len(rows))
    return np.asarray(shared >= _MUCH_THE_SAME * lengths)


def _share(records: Records) -> Share | Unknown:
    if records.listed.requests.empty:
        return NO_LIST
    if not _tells_apart(records):
        return _FEW_ASKERS
    askers = _askers(records)
    if askers.empty:
        return _FEW_ASKERS
    rows = askers["row"].to_numpy()
    marks = np.zeros(len(askers), bool)
    for places in askers.groupby("publisher", observed=True).indices.values():
        marks[places] = _is_the_one(records.evidence.lists, rows[places])
    return Share(askers["stretch"].to_numpy(), marks)


def _read(records: Records) -> Tally | Unknown:
    found = _share(records)
    if isinstance(found, Share) and found.value > NEARLY_ALL and not _ids_are_own(records):
        return _STRANGERS
    return found


def _by_default(records: Records) -> float | None:
    call = records.settings.recommend
    if not call:
        return None
    personal = records.settings.personal if call.personal is None else call.personal
    if not personal:
        return None
    return None if isinstance(_share(unexcused(records)), Unknown) else NEARLY_ALL


MEASURES = [
    Measure(
        "one_list",
        "one list for everyone",
        "share",
        _read,
        gate="one_list",
        default=_by_default,
        excuses_fallbacks=True,
        compared=False,
        question="whether the lists are personal",
    )
]
