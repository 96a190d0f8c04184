"""Holding a target's records against the gates."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from recstress.analyze import Figures
from recstress.analyze.blame import best_case, judged
from recstress.analyze.clicks import relative_loss
from recstress.analyze.overtime import recoveries
from recstress.analyze.profile import percentiles
from recstress.plan.timeline import Timeline
from recstress.scenario.gates import Limits, percentile_of
from recstress.scenario.model import Scenario


class Reading(NamedTuple):
    name: str
    unit: str
    limit: float
    value: float | None  # None: there was nothing to judge
    at_least: bool = False

    @property
    def holds(self) -> bool:
        return self.value is not None and (self.value >= self.limit if self.at_least else self.value <= self.limit)

    def gate(self, verdict: str, phase: str | None = None) -> Figures:
        return {
            "name": self.name,
            "phase": phase,
            "unit": self.unit,
            "limit": self.limit,
            "at_least": self.at_least,
            "value": None if self.value == math.inf else self.value,
            "unbounded": self.value == math.inf,
            "verdict": verdict,
        }


def gate_name(gate: Figures) -> str:
    return str(gate["name"]) + (f" in {gate['phase']}" if gate["phase"] else "")


def worst(verdicts: list[str]) -> str:
    return next((verdict for verdict in ("fail", "inconclusive") if verdict in verdicts), "pass")


def _share(marks: pd.Series) -> float | None:
    return int(marks.sum()) / len(marks) if len(marks) else None


def _read(limits: Limits, requests: pd.DataFrame, notifications: pd.DataFrame) -> Iterator[Reading]:
    if limits.error_rate is not None:
        yield Reading("error_rate", "share", limits.error_rate, _share(requests["code"] != 0))
    for code, limit in limits.codes.items():
        yield Reading(f"codes.{code}", "share", limit, _share(requests["code"] == int(code)))
    for flag, limit in limits.flags.items():
        yield Reading(f"flags.{flag}", "share", limit, _share(requests[flag][requests["usable"]]))
    for key, limit in limits.percentiles.items():
        # A request that got no list waits for ever, so that failing fast cannot help.
        waits = np.where(requests["usable"], requests["latency_ms"], math.inf)
        yield Reading(
            key, "ms", round(limit * 1000, 6), percentiles(waits, [percentile_of(key)])[0] if len(waits) else None
        )
    if limits.ctr_loss is not None:
        yield Reading("ctr_loss", "share", limits.ctr_loss, relative_loss(requests))
    if limits.delivery is not None:
        yield Reading("delivery", "share", limits.delivery, _share(notifications["code"] == 0), at_least=True)


def _readings(
    requests: pd.DataFrame, notifications: pd.DataFrame, scenario: Scenario, timeline: Timeline, target: str
) -> Iterator[tuple[str | None, Reading]]:
    gates = scenario.gates
    for reading in _read(gates, requests, notifications):
        yield None, reading
    if gates.recovery is not None:
        times = [
            math.inf if each["seconds"] is None else each["seconds"]
            for each in recoveries(requests, scenario, timeline, target)
        ]
        yield None, Reading("recovery", "s", gates.recovery, max(times, default=0))
    for phase, limits in gates.phases.items():
        for reading in _read(
            limits, requests[requests["phase"] == phase], notifications[notifications["phase"] == phase]
        ):
            yield phase, reading


def judge(
    requests: pd.DataFrame, notifications: pd.DataFrame, scenario: Scenario, timeline: Timeline, target: str
) -> list[Figures]:
    """A gate fails only if it would fail with the harness's own delays taken out; else a miss is inconclusive."""
    requests, notifications = judged(requests), judged(notifications)
    measured = best = list(_readings(requests, notifications, scenario, timeline, target))
    if not all(reading.holds for _, reading in measured):
        best = list(
            _readings(best_case(requests, scenario), best_case(notifications, scenario), scenario, timeline, target)
        )
    gates = []
    for (phase, reading), (_, excused) in zip(measured, best, strict=True):
        missed = "inconclusive" if reading.value is None or excused.holds else "fail"
        gates.append(reading.gate("pass" if reading.holds else missed, phase))
    return gates
