"""When the faults that take time were really on. The plan cannot know, so the records are marked as they come in."""

import math
from collections.abc import Sequence
from time import monotonic

import numpy as np
from msgspec.structs import replace

from recstress.plan.routing import Routing
from recstress.records.manifest import RealWindow
from recstress.records.record import OUTCOME, REASON_CODES, Batch, deadline_table
from recstress.scenario.faults.fault import Fault, Window
from recstress.scenario.model import Scenario

_CLOCKS_DIFFER = 0.05  # seconds by which a worker may have begun the load after the supervisor


class RealWindows:
    def __init__(self, scenario: Scenario, faults: Sequence[Fault], routing: Routing) -> None:
        """The `faults` are those that hit the present group."""
        self.length = scenario.load.length
        self.origin = 0.0  # of the load, on the monotonic clock
        self.by_fault: dict[str, list[RealWindow]] = {fault.name: [] for fault in faults if fault.takes_time}
        self._targets = [target.name for target in scenario.targets]
        self._deadlines = deadline_table(scenario)
        self._routing = routing

    def now(self) -> float:
        return round(monotonic() - self.origin, 3)

    def open(self, fault: Fault) -> float:
        """Before the fault acts, so that no message which it has hit comes in unmarked. Returns the moment."""
        window = RealWindow(self.now())
        self.by_fault[fault.name].append(window)
        return window.start_s

    def note_command(self, fault: Fault, began: float) -> float:
        """One that has just ended. Returns the moment."""
        span = Window(began, self.now())
        self.by_fault[fault.name][-1].commands.append(span)
        return span.end

    def close(self, fault: Fault) -> None:
        self.by_fault[fault.name][-1].end_s = self.now()

    def is_on(self, fault: Fault) -> bool:
        if fault.name in self.by_fault:
            return any(window.end_s is None for window in self.by_fault[fault.name])
        return fault.is_on(self.now(), self.length)

    def marked(self, batch: Batch) -> Batch:
        """A message meets such a fault if it is due in its window, or fails while it is under way as that begins."""
        if not self.by_fault or not batch.outcomes:
            return batch
        out = np.frombuffer(batch.outcomes, OUTCOME).copy()
        under_way_s = np.fmin(out["latency_ms"] / 1000, self._deadlines[out["target"], out["call"]]) + _CLOCKS_DIFFER
        exposed_until = out["due"] + np.where(REASON_CODES[out["reason"]] != 0, under_way_s, 0)
        for place, bit in enumerate(self._routing.bits):
            if bit.fault.name in self.by_fault:
                hits = np.array([bit.fault.hits(target) for target in self._targets])
                met = hits[out["target"]] & (self._next_start(bit.fault, out["due"]) <= exposed_until)
                out["effects"] = out["effects"] & ~(1 << place) | met.astype(np.int64) << place
        for sample in batch.samples:
            its_row = np.nanargmin(abs(out["due"] - sample.due_s) + abs(out["latency_ms"] - sample.latency_ms))
            sample.faults = self._routing.label(int(out["effects"][its_row]))
        return replace(batch, outcomes=out.tobytes())

    def _next_start(self, fault: Fault, moments: np.ndarray) -> np.ndarray:
        """For each moment, the start of the first window that has not ended by then."""
        windows = self.by_fault[fault.name].copy()  # its actor may be adding one
        starts = np.array([*(window.start_s for window in windows), math.inf])
        ends = [math.inf if window.end_s is None else window.end_s for window in windows]
        return np.asarray(starts[np.searchsorted(ends, moments, side="right")])
