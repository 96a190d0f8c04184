"""Holding a target's records against the gates."""

import math

from msgspec import Struct

from recstress.analyze.frames import Records
from recstress.analyze.measure import Measure, Unit
from recstress.analyze.measures import gated_by
from recstress.scenario.gates import Limits
from recstress.verdict import Verdict


class Gate(Struct, frozen=True):
    name: str
    phase: str | None
    unit: Unit
    limit: float
    at_least: bool
    value: float | None
    unbounded: bool
    verdict: Verdict
    reason: str | None = None  # why its figure cannot be had

    @property
    def title(self) -> str:
        return self.name + (f" in {self.phase}" if self.phase else "")


def check_gates(records: Records, trusted: bool) -> list[Gate]:
    """A run that cannot be trusted clears nobody and blames nobody."""
    gates, judged = records.scenario.gates, records.judged
    parts: list[tuple[str | None, Limits, Records]] = [(None, gates, judged)]
    parts += [(phase, limits, judged.in_phase(phase)) for phase, limits in gates.phases.items()]
    found = [
        _check(gated_by(name), limit, part, phase, trusted)
        for phase, limits, part in parts
        for name, limit in limits.given().items()
    ]
    if records.target in records.folder.manifest.crashes:
        found.append(Gate("crashes", None, "count", 0, False, 1, False, Verdict.FAIL))
    return found


def _check(measure: Measure, limit: float, records: Records, phase: str | None, trusted: bool) -> Gate:
    """A gate fails only if it would fail with the harness's own delays taken out; else a miss is inconclusive."""
    limit = round(limit * 1000, 6) if measure.unit == "ms" else limit

    def holds(value: float | None) -> bool:
        return value is not None and (value >= limit if measure.higher_is_better else value <= limit)

    found = measure.estimate(records)
    if not trusted or found.value is None:
        verdict = Verdict.INCONCLUSIVE
    elif holds(found.value):
        verdict = Verdict.PASS
    else:
        verdict = Verdict.INCONCLUSIVE if holds(measure.estimate(records.best_case).value) else Verdict.FAIL
    endless = found.value == math.inf
    value = None if endless else found.value
    name = measure.gate or measure.name
    return Gate(name, phase, measure.unit, limit, measure.higher_is_better, value, endless, verdict, found.reason)
