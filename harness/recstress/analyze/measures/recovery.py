"""The longest time to recover after a fault or a rise in load, and the requests that a timely recovery excuses."""

import dataclasses
import math

import numpy as np
from msgspec.structs import replace

from recstress.analyze.cost.hits_lost import lost_by_a_degraded_list
from recstress.analyze.lists.after_faults import Troubles, within
from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import flags, labels
from recstress.analyze.measures.measure import Measure, Subject, Undecided, Unknown
from recstress.analyze.run.profile import knowing
from recstress.analyze.run.recovery import RISE, Recoveries, Recovery
from recstress.analyze.statistics.tails import Marked
from recstress.analyze.statistics.tally import Exact, Tally
from recstress.scenario.faults.fault import Window
from recstress.scenario.gates import Gates
from recstress.taxonomy import ALL_FLAGS

_DEFAULT_S = 10.0
_NO_EVENT = Unknown("no fault ended and the load never rose before the last request")


def limit_s(gates: Gates) -> float:
    return _DEFAULT_S if gates.recovery is None else gates.recovery


def fallback_marks(records: Records) -> list[Marked]:
    """Each way in which a list is known to be bad: by the witnesses, or by a label or a flag that has a gate."""
    gates = records.scenario.gates
    requests = records.requests
    found = []

    def add(marks: np.ndarray, known: np.ndarray, allowed: float) -> None:
        counts = requests["count"].to_numpy(np.int64)[known]
        found.append(Marked(requests["due_s"].to_numpy()[known], counts * marks[known], counts, allowed))

    for key, allowed in gates.labels.items():
        label, _, value = key.partition("=")
        if f"labels.{label}" in requests:
            add(labels.has_label(requests, label, value).to_numpy(), requests["usable"].to_numpy(), allowed)
    if not records.has_lists:
        return found
    for flag in ALL_FLAGS:
        limit = gates.flags.get(flag, flags.default_limit(flag, records))
        if limit is not None and requests[flag].any():
            add(requests[flag].to_numpy(), knowing(requests, flag), limit)
    for series in records.evidence.witnesses.marked:
        found.append(series if gates.degraded is None else series._replace(allowed=gates.degraded))
    return found


def lists_are_judged(records: Records) -> bool:
    return bool(records.scenario.gates.labels) or (records.has_lists and not records.evidence.witnesses.reason)


def recoveries(records: Records) -> list[Recovery]:
    troubles = Troubles(records.folder, records.target)
    last_due = records.requests["due_s"].to_numpy().max(initial=-np.inf)
    events = [event for event in troubles.events if event.at_s < last_due]
    if not events:
        return []
    found = Recoveries(records, troubles, fallback_marks(records), lists_are_judged(records))
    return list(map(found.after, events))


def priced_recoveries(records: Records) -> list[Recovery]:
    """With the hits that the degraded lists of each have cost."""
    found = recoveries(records)
    loss = lost_by_a_degraded_list(records) if any(each.lists_s for each in found) else None
    if not loss:
        return found
    scored = records.scored.requests
    harm = scored["harm"].to_numpy() * (scored["code"] == 0).to_numpy()
    due = scored["due_s"].to_numpy()

    def priced(each: Recovery) -> Recovery:
        share = float(harm[slice(*np.searchsorted(due, _tail(each)))].sum()) / len(scored)
        if not share:
            return each
        return replace(each, hits_lost=share * loss.value, hits_lost_interval=[share * end for end in loss.interval])

    return list(map(priced, found))


def _tail(recovery: Recovery) -> Window:
    return Window(recovery.at_s, recovery.at_s + (recovery.lists_s or 0))


def with_excuses(records: Records) -> Records:
    """Adds the column `may_fall_back`, which `unexcused` reads. A recovery that is too slow excuses nothing."""
    windows = Troubles(records.folder, records.target).excused
    limit = limit_s(records.scenario.gates)
    for each in recoveries(records):
        if each.after != RISE and not each.stuck and (each.lists_s or 0) <= limit:
            windows.append(_tail(each))
    requests = records.requests
    excused = within(windows, requests["due_s"].to_numpy())
    return dataclasses.replace(records, requests=requests.assign(may_fall_back=excused))


def unexcused(records: Records) -> Records:
    excused = records.requests["may_fall_back"]
    return records.where(~excused) if excused.any() else records


def _longest(found: list[Recovery], times: list[float | None], records: Records) -> Tally | Unknown:
    """`times` has one for each recovery, and None for never."""
    if not found:
        return _NO_EVENT
    longest = max(math.inf if seconds is None else seconds for seconds in times)
    last = found[-1]
    if last.at_least and longest <= limit_s(records.scenario.gates):
        return Undecided(
            f"its lists were still degraded {last.lists_s:.1f} s after {last.after} ended, "
            "and the run watched no longer; leave more time after the fault"
        )
    return Exact(longest)


def _read(records: Records) -> Tally | Unknown:
    found = recoveries(records)
    return _longest(found, [each.seconds for each in found], records)


def _read_lists(records: Records) -> Tally | Unknown:
    found = [each for each in recoveries(records) if each.after != RISE and each.lists_s is not None]
    return _longest(found, [None if each.stuck else each.lists_s for each in found], records)


def _by_default(records: Records) -> float | None:
    return None if _read_lists(records) is _NO_EVENT else _DEFAULT_S


# The default gate times only the lists after faults, since errors and rises in load are never excused from other gates.
# A gate that the user sets takes the last measure of its name.
MEASURES = [
    Measure(
        "lists_recovery",
        "time for the lists to recover",
        "s",
        _read_lists,
        subject=Subject.RECOVERIES,
        gate="recovery",
        default=_by_default,
        compared=False,
        timed=True,
        always_shown=False,
    ),
    Measure(
        "recovery",
        "time to recover",
        "s",
        _read,
        subject=Subject.RECOVERIES,
        gate="recovery",
        compared=False,
        timed=True,
        gate_always_shown=True,
    ),
]
