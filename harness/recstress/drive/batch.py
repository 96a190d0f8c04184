"""Outcomes as a worker packs them. This side needs no pyarrow, which keeps workers small."""

import msgspec
import numpy as np

from recstress.ids import Ids
from recstress.taxonomy import CODE_OF

OUTCOME = np.dtype(
    [
        ("seq", "<i8"),
        ("due", "<f8"),
        ("kind", "i1"),
        ("target", "i1"),
        ("faults", "<i8"),
        ("anonymous", "?"),
        ("no_item", "?"),
        ("limit", "<i2"),
        ("time_ms", "<i8"),
        ("latency_ms", "<f8"),
        ("service_ms", "<f4"),
        ("send_lag_ms", "<f4"),
        ("lag_ms", "<f4"),
        ("disturbed", "?"),
        ("reason", "i1"),
        ("status", "<i2"),
        ("received", "<i4"),
        ("flags", "u1"),
        ("length", "<i4"),
        ("appeal", "<f8"),
        ("clicked", "?"),
    ]
)
REASON_CODES = np.array(list(CODE_OF.values()))  # indexed by an outcome's `reason`
SAMPLES = 3  # kept for each target and reason or flag


class Sample(msgspec.Struct):
    """A reply that shows a reason or a flag. Only `recstress check` keeps the request too."""

    target: str
    kind: str
    label: str
    due_s: float
    latency_ms: float
    reply: str
    request: str = ""


class Batch(msgspec.Struct, tag=True):
    outcomes: bytes
    publishers: Ids
    users: Ids
    pages: Ids
    items: Ids  # all lists, end to end
    samples: list[Sample]
