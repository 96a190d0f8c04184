"""The share of requests that got a status from `accept_status`. No other measure sees those."""

import numpy as np
import pyarrow.dataset as ds

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures.measure import NO_REQUEST, SAME_TRAFFIC, Margins, Measure, Subject, Unknown
from recstress.analyze.statistics.intervals import STRETCHES
from recstress.analyze.statistics.tally import Share, Tally
from recstress.taxonomy import ACCEPTED

_DEFAULT = 0.5  # beyond this, the run says little of the lists
_LEAST_RISE = 0.02


def _may_accept(records: Records) -> bool:
    target = records.folder.whole.scenario.target_named(records.target)
    return not records.folder.page and any(call.accept_status for call in target.requests.values())


def _by_stretch(records: Records) -> np.ndarray:
    wanted = (ds.field("target") == records.target) & (ds.field("reason") == ACCEPTED)
    wanted &= ds.field("due_s") >= records.scenario.warm_up
    if records.phase:
        wanted &= ds.field("phase") == records.phase
    counts = np.zeros(STRETCHES, np.int64)
    for batch in records.folder.batches(["due_s"], wanted):
        counts += np.bincount(records.stretch_at(batch["due_s"].to_pandas()), minlength=STRETCHES)
    return counts


def _read(records: Records) -> Tally | Unknown:
    if not _may_accept(records):
        return Unknown("no call has an accept_status")
    accepted = _by_stretch(records)
    others = np.bincount(records.stretches, records.requests["count"], STRETCHES).astype(np.int64)
    if not accepted.any() and not others.any():
        return NO_REQUEST
    return Share(np.arange(STRETCHES), accepted, accepted + others)


def _default(records: Records) -> float | None:
    call = records.settings.recommend
    return _DEFAULT if call and call.accept_status else None


def _margin(_: Margins, baseline: float) -> float:
    return max(_LEAST_RISE, baseline / 2)


MEASURES = [
    Measure(
        "accepted",
        "accepted statuses",
        "share",
        _read,
        subject=Subject.ALL_ANSWERS,
        gate="accepted",
        default=_default,
        margin=_margin,
        rests_on=SAME_TRAFFIC,
        always_shown=False,
        gate_always_shown=True,
    )
]
