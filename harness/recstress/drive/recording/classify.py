"""From finished messages to their times and reasons, a batch at a time."""

import struct

import numpy as np

from recstress.plan.rows import Floats, Mask, Rows
from recstress.records.record import OUTCOME, REASON_CODES
from recstress.taxonomy import ACCEPTED, GRPC_NAMES, GRPC_STATUS, REASONS, REQUEST
from recstress.transport.flight import Flight

_pack = struct.Struct("12d").pack
_INDEX = {reason: index for index, reason in enumerate(REASONS)}
_FROM_THE_PLAN = (
    "seq",
    "due",
    "kind",
    "target",
    "choice",
    "call",
    "effects",
    "anonymous",
    "no_item",
    "limit",
    "time_ms",
)
_DEADLINE_EXCEEDED = GRPC_STATUS + GRPC_NAMES.index("DEADLINE_EXCEEDED")
_EARLY_MS, _EARLY_SHARE = 10, 0.05  # by how much a proxy's timer may run out before ours; Envoy's does by a few ms


def _timed_out(out: Rows, deadline_ms: float | Floats) -> Mask:
    """Where the target's side gave up on our deadline. Much sooner, it has met a time limit of its own."""
    early = np.minimum(np.maximum(_EARLY_MS, _EARLY_SHARE * deadline_ms), deadline_ms / 2)
    return np.asarray((out["status"] == _DEADLINE_EXCEEDED) & (out["latency_ms"] >= deadline_ms - early))


def classify(flights: list[Flight], numbers: Rows, deadline: float | Floats) -> Rows:
    """An OUTCOME for each flight. `numbers` holds the NUMBERS of their rows. The deadline may be each one's own."""
    out = np.zeros(len(flights), OUTCOME)
    for key in _FROM_THE_PLAN:
        out[key] = numbers[key]
    # Packing all of a flight's numbers at once is much quicker than reading them into a column each.
    packed = [
        _pack(
            f.due,
            f.sent,
            f.connecting,
            f.began,
            f.ended,
            f.send_lag,
            f.lag,
            f.disturbed,
            f.status,
            f.received,
            _INDEX[f.reason],
            len(f.items or ()),
        )
        for f in flights
    ]
    columns = np.frombuffer(b"".join(packed)).reshape(len(flights), -1).T
    due, sent, connecting, began, ended, send_lag, lag, *others = columns
    out["disturbed"], out["status"], out["received"], out["reason"], out["length"] = others
    latency = (ended - due) * 1000
    out["latency_ms"] = latency
    out["service_ms"] = np.where(sent, ended - sent, 0) * 1000
    out["send_lag_ms"] = send_lag * 1000
    out["connect_ms"] = connecting * 1000
    out["read_ms"] = np.where(began, ended - began, 0) * 1000
    out["lag_ms"] = np.minimum(lag * 1000, latency)
    out["appeal"] = np.nan
    out["usable"] = (out["reason"] == 0) & (out["kind"] == REQUEST)
    # The first row of the taxonomy wins: whatever comes after the deadline is late.
    overdue = (latency > deadline * 1000) | _timed_out(out, deadline * 1000)
    late = overdue & (out["kind"] == REQUEST) & (REASON_CODES[out["reason"]] != 408)
    accepted = out["reason"] == _INDEX[ACCEPTED]
    if accepted.any():  # the analysis excuses the generator's delays only where a list came
        late &= ~accepted | (latency - out["lag_ms"] > deadline * 1000)
    out["reason"][late] = _INDEX["late"]
    return out
