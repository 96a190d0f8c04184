"""The share of users, or of items, that get much the same list although the call tells them apart.

A target whose store is out of reach gives everyone its fallback, with load or without, so no calm answer shows it.
"""

import numpy as np
import pandas as pd

from recstress.analyze.lists.store import Lists
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.degraded import outside_link_faults
from recstress.analyze.measures.measure import NO_LIST, Measure, Unknown
from recstress.analyze.statistics.tally import Share, Tally

_NEARLY_ALL = 0.9
_MUCH_THE_SAME = 0.75  # of a list's items, since a fallback may leave out the current item or explore in one slot
_FEWEST, _MOST = 10, 5000  # users or items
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
    target, lists, requests = records.settings, records.evidence.lists, records.listed.requests
    by_user = target.asked_with("user") or target.asked_with("history")
    keys = (lists.users if by_user else lists.current_items)[requests["row"].to_numpy()]
    found = requests[["row", "signature", "publisher"]].assign(key=keys, block=records.listed.blocks)
    found = found[found["key"] != 0].drop_duplicates(["key", "signature"])
    if not target.asked_with("publisher"):
        found["publisher"] = ""
    enough = found.groupby("publisher", observed=True)["key"].transform("nunique") >= _FEWEST
    return found[enough].iloc[:: 1 + len(found) // _MOST]


def _is_the_one(lists: Lists, rows: np.ndarray) -> np.ndarray:
    """Whether each list is made of the items that these lists hold most often."""
    slots, lengths = lists.slots(rows), lists.lengths[rows]
    commonest = np.argsort(-np.bincount(slots.codes))[: int(np.median(lengths))]
    shared = np.bincount(slots.owner, np.isin(slots.codes, commonest), len(rows))
    return np.asarray(shared >= _MUCH_THE_SAME * lengths)


def _share(records: Records) -> Share | Unknown:
    if records.listed.requests.empty:
        return NO_LIST
    if not _tells_apart(records) or (askers := _askers(records)).empty:
        return Unknown(f"fewer than {_FEWEST} different users or items asked")
    marks, rows = np.zeros(len(askers), bool), askers["row"].to_numpy()
    for places in askers.groupby("publisher", observed=True).indices.values():
        marks[places] = _is_the_one(records.evidence.lists, rows[places])
    return Share(askers["block"].to_numpy(), marks)


def _read(records: Records) -> Tally | Unknown:
    found = _share(records)
    if isinstance(found, Share) and found.value > _NEARLY_ALL and not _ids_are_own(records):
        return _STRANGERS
    return found


def _by_default(records: Records) -> float | None:
    target, call = records.settings, records.settings.recommend
    if not call or not (target.personal if call.personal is None else call.personal):
        return None
    return None if isinstance(_share(outside_link_faults(records)), Unknown) else _NEARLY_ALL


MEASURES = [
    Measure(
        "one_list",
        "one list for everyone",
        "share",
        _read,
        gate="one_list",
        default=_by_default,
        gate_reads=outside_link_faults,
        compared=False,
    )
]
