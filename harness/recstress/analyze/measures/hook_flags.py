"""The share of lists with a flag from a hook's check. The user names those, so each has a measure made for it."""

from functools import partial

import numpy as np

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_LIST, Measure, Unknown
from recstress.analyze.statistics.tally import Share, Tally

PREFIX = "flags."


def _in_calm(records: Records) -> list[str]:
    """For each list that the witnesses got outside the load, its flag or an empty text."""
    if records.phase:
        return []
    whose = (records.target, records.folder.call or "")
    return [each.hook_flag for each in records.folder.calm_answers if each.items and (each.target, each.call) == whose]


def _read(flag: str, records: Records) -> Tally | Unknown:
    requests = records.requests
    if not records.has_lists or not requests["usable"].any():
        return NO_LIST
    if "hook_flag" not in requests:
        return Unknown("the target has no hook, and recstress has no flag of that name")
    calm = _in_calm(records)
    lists = requests["count"].to_numpy() * requests["usable"].to_numpy()
    flagged = lists * (requests["hook_flag"] == flag).to_numpy()
    return Share(np.append(records.stretches, 0), np.append(flagged, calm.count(flag)), np.append(lists, len(calm)))


def gated_by(gate: str) -> Measure:
    """The owner has said that such a list is wrong, so by default a single one fails."""
    return Measure(gate, gate, "share", partial(_read, gate.removeprefix(PREFIX)), gate=gate, default=lambda _: 0)


def raised(records: Records) -> list[Measure]:
    """One for each flag that some list got."""
    if "hook_flag" not in records.requests or not records.has_lists:
        return []
    flags = {*records.requests["hook_flag"].unique(), *_in_calm(records)} - {""}
    return [gated_by(PREFIX + flag) for flag in sorted(flags)]
