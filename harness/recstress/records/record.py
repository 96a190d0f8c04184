"""Outcomes as a worker packs them. This side needs no pyarrow, which keeps workers small."""

from typing import NamedTuple

import msgspec
import numpy as np

from recstress.ids import Ids
from recstress.plan.rows import Floats
from recstress.scenario.calls import MAX_CALLS
from recstress.scenario.model import Scenario
from recstress.taxonomy import CODE_OF

OUTCOME = np.dtype(
    [
        ("seq", "<i8"),
        ("due", "<f8"),
        ("kind", "i1"),
        ("target", "i1"),
        ("choice", "i1"),
        ("call", "i1"),
        ("effects", "<i8"),
        ("anonymous", "?"),
        ("no_item", "?"),
        ("limit", "<i2"),
        ("time_ms", "<i8"),
        ("latency_ms", "<f8"),
        ("service_ms", "<f4"),
        ("connect_ms", "<f4"),
        ("read_ms", "<f4"),
        ("send_lag_ms", "<f4"),
        ("lag_ms", "<f4"),
        ("disturbed", "?"),
        ("reason", "i1"),
        ("status", "<i2"),
        ("received", "<i4"),
        ("usable", "?"),
        ("flags", "<u2"),
        ("length", "<i4"),
        ("appeal", "<f8"),
        ("clicked", "?"),
    ]
)
REASON_CODES = np.array(list(CODE_OF.values()))  # indexed by an outcome's `reason`
SAMPLES = 3
_MOST_SAMPLES = 12


def deadline_table(scenario: Scenario) -> Floats:
    """In seconds, indexed by an outcome's `target` and `call`."""
    table = np.full((len(scenario.targets), MAX_CALLS), scenario.deadline)
    for row, deadlines in zip(table, map(scenario.deadlines, scenario.targets), strict=True):
        row[: len(deadlines)] = deadlines
    return table


class Shown(NamedTuple):
    """What a sample is an example of."""

    target: str
    kind: str
    call: str
    label: str
    status: int


class Sample(msgspec.Struct):
    """A reply that shows a reason or a flag. Only `recstress check` keeps the request too."""

    target: str
    kind: str
    label: str
    due_s: float
    latency_ms: float
    reply: str
    request: str = ""
    call: str = ""
    status: int = 0  # if it is not 2xx
    faults: str = ""
    phase: str = ""
    request_id: str = ""
    labels: dict[str, str] = {}  # this and the next are for `recstress check` too
    likely_items: str | None = None  # where the reply seems to have its list, if `items` found none

    @property
    def shows(self) -> Shown:
        return Shown(self.target, self.kind, self.call, self.label, self.status)


class Quota:
    """For each thing that a sample `shows`: the first few, then one for each further phase and each further fault."""

    def __init__(self) -> None:
        self._taken: dict[object, list[tuple[object, object]]] = {}

    def takes(self, shows: object, faults: object, phase: object) -> bool:
        taken = self._taken.setdefault(shows, [])
        if len(taken) < _MOST_SAMPLES:
            wanted = len(taken) < SAMPLES or (faults, phase) not in taken
        else:
            wanted = all(faults != earlier for earlier, _ in taken)
        if wanted:
            taken.append((faults, phase))
        return wanted


class Batch(msgspec.Struct, tag=True):
    outcomes: bytes
    publishers: Ids
    users: Ids
    current_items: Ids
    items: Ids  # all lists, end to end
    samples: list[Sample]
    labels: list[str] = []  # as JSON, if any target has labels
    hook_flags: list[str] = []  # if any target has a hook
    server_timings: str = ""  # a line for each outcome, if any has one
