"""Holding a target's records against the gates."""

import math
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES, gated_by
from recstress.analyze.measures.degraded import LIMIT
from recstress.analyze.measures.measure import Measure, Unit, Unknown, estimate_of
from recstress.analyze.statistics.tally import Share, Tally
from recstress.analyze.witnesses.shares import Excess
from recstress.records.manifest import VERDICT_LOST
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
    reason: str | None = None  # why it cannot be judged
    by_default: bool = False  # the scenario does not set it
    part: str | None = None  # the call or page that it is for

    @property
    def title(self) -> str:
        return self.name + (f" of {self.part}" if self.part else "") + (f" in {self.phase}" if self.phase else "")


class Checked(NamedTuple):
    gates: list[Gate]
    not_judged: dict[str, str]  # the default gates that could not apply, each with the reason


def check_gates(records: Records, trusted: bool) -> Checked:
    """A run that cannot be trusted clears nobody and blames nobody."""
    gates, judged, manifest = records.scenario.gates, records.judged, records.folder.manifest
    is_part = records.folder is not records.folder.whole

    def applies(name: str) -> bool:
        """Of a target with several calls, the whole is judged on its notifications, and each part on its requests."""
        return not is_part if name.startswith("delivery") else is_part or not records.settings.calls

    given = {name: limit for name, limit in gates.given().items() if applies(name)}
    found = Checked([_check(gated_by(name), limit, judged, None, trusted) for name, limit in given.items()], {})
    for name, measure in ((measure.gate, measure) for measure in MEASURES.values() if measure.gate):
        if name not in given and applies(name) and measure.default and (limit := measure.default(judged)) is not None:
            if reason := _cannot_apply(measure, limit, judged):
                found.not_judged[name] = reason
            else:
                found.gates.append(replace(_check(measure, limit, judged, None, trusted), by_default=True))
    for phase, limits in gates.phases.items():
        part = judged.in_phase(phase)
        found.gates.extend(
            _check(gated_by(name), limit, part, phase, trusted)
            for name, limit in limits.given().items()
            if applies(name)
        )
    if not is_part and (records.target in manifest.crashes or records.target in manifest.dead):
        found.gates.append(Gate("crashes", None, "count", 0, False, 1, False, Verdict.FAIL))
    return _with_earlier_failures(found, records)


def _with_earlier_failures(checked: Checked, records: Records) -> Checked:
    """A run that failed on its lists when it was made does not pass now."""
    failed = {gate.name for gate in checked.gates if gate.verdict is Verdict.FAIL}
    gates, not_judged = checked
    for then in records.folder.manifest.failed_then:
        if (then.target, then.part) == (records.target, records.folder.call) and not failed & {then.name, "degraded"}:
            gates = [gate for gate in gates if (gate.name, gate.phase) != (then.name, then.phase)]
            reason = "the release that made this run found that"
            gates.append(
                Gate(then.name, then.phase, "share", then.limit, False, then.value, False, Verdict.FAIL, reason)
            )
            not_judged.pop(then.name, None)
    if (
        records.folder.manifest.verdict_lost
        and records.has_lists
        and "degraded" not in failed
        and _may_have_failed(records)
    ):
        gates = [gate for gate in gates if gate.title != "degraded"]
        gates.append(Gate("degraded", None, "share", LIMIT, False, None, False, Verdict.INCONCLUSIVE, VERDICT_LOST))
        not_judged.pop("degraded", None)
    return Checked(gates, not_judged)


def _may_have_failed(records: Records) -> bool:
    """It took lists that differed from their calm answers, or one list that many requests got."""
    changed = [each.first != each.later for each in records.evidence.witnesses.testimony.loaded if each.later]
    return any(changed) or (MEASURES["commonest"].estimate(records).value or 0) > LIMIT


def _read(measure: Measure, records: Records) -> Tally | Unknown:
    return measure.read(measure.gate_reads(records) if measure.gate_reads else records)


def _holds(measure: Measure, value: float, limit: float) -> bool:
    return value >= limit if measure.higher_is_better else value <= limit


def _cannot_apply(measure: Measure, limit: float, records: Records) -> str | None:
    """The user did not ask for a default gate, so it fails only on a miss that is beyond chance."""
    found = _read(measure, records)
    if isinstance(found, Unknown):
        return found.reason
    if isinstance(found, Excess) and found.at_least and _holds(measure, found.value, limit):
        return f"it was at least {found.value:.1%}, and the run cannot tell how much more; look at the example"
    if isinstance(found, Share):
        by_chance = any(_holds(measure, end, limit) for end in found.if_independent)
    else:
        by_chance = not estimate_of(found).above_chance
    if by_chance and not _holds(measure, found.value, limit):
        return f"it was {found.value:.1%}, but of too few for that to be beyond chance; send more requests"
    return None


def _check(measure: Measure, limit: float, records: Records, phase: str | None, trusted: bool) -> Gate:
    """A gate fails only if it would fail with the harness's own delays taken out; else a miss is inconclusive."""
    limit = round(limit * 1000, 6) if measure.unit == "ms" else limit
    found = _read(measure, records)
    value, reason = (None, found.reason) if isinstance(found, Unknown) else (found.value, None)
    if not trusted or value is None:
        verdict = Verdict.INCONCLUSIVE
    elif not _holds(measure, value, limit) and measure.grows and records.step > 1:
        verdict, reason = Verdict.INCONCLUSIVE, "it is missed in a sample of this long run, which may lack items"
    elif not _holds(measure, value, limit) and isinstance(found, Excess) and not found.beyond_chance:
        verdict, reason = Verdict.INCONCLUSIVE, "it is missed, but that may be chance; send more requests"
    elif not _holds(measure, value, limit):
        best = _read(measure, records.best_case)
        excused = isinstance(best, Unknown) or _holds(measure, best.value, limit)
        verdict = Verdict.INCONCLUSIVE if excused else Verdict.FAIL
    elif measure.fewest > 1 and records.count < measure.fewest:
        verdict = Verdict.INCONCLUSIVE
        reason = f"it takes {measure.fewest:,} requests and had {records.count:,}, so send more"
    else:
        verdict = Verdict.PASS
    name, endless = measure.gate or measure.name, value == math.inf
    return Gate(
        name, phase, measure.unit, limit, measure.higher_is_better, None if endless else value, endless, verdict, reason
    )
