"""Holding a target's records against the gates."""

import math
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from recstress.analyze.loading.frames import Records
from recstress.analyze.measures import MEASURES, gated_by, hook_flags
from recstress.analyze.measures.degraded import LIMIT
from recstress.analyze.measures.gate_checker import Limit, Outcome, given_limits
from recstress.analyze.measures.measure import Measure, Subject, Undecided, Unit, Unknown, estimate_of
from recstress.analyze.measures.recovery import unexcused, with_excuses
from recstress.analyze.statistics.tally import Share, Tally
from recstress.analyze.witnesses.shares import Excess
from recstress.records.manifest import VERDICT_LOST
from recstress.verdict import Verdict

_CRASHES = "crashes"
_ALL_EXCUSED = Unknown("a fault behind the target was on throughout, and falling back is right then")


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
        title = self.name
        if self.part:
            title += f" of {self.part}"
        if self.phase:
            title += f" in {self.phase}"
        return title

    @property
    def key(self) -> str:
        """The key of [gates] under which it is set, such as `flags`."""
        return self.name.partition(".")[0]

    @property
    def measure(self) -> Measure | None:
        """A crash is a fact of the manifest, and has none."""
        return None if self.name == _CRASHES else gated_by(self.name)


class Checked(NamedTuple):
    gates: list[Gate]
    not_judged: dict[str, str]  # the default gates that could not apply, each with the reason


class _Judgement(NamedTuple):
    verdict: Verdict
    reason: str | None = None


def check_gates(records: Records, trusted: bool) -> Checked:
    """A run that cannot be trusted clears nobody and blames nobody."""
    settings = records.scenario.gates
    judged = with_excuses(records.judged)
    gates = [_gate(limit, judged, trusted) for limit in given_limits(settings) if _applies(limit.measure, records)]

    not_judged = {}
    for name, limit in _default_limits(judged).items():
        if reason := _cannot_apply(limit, judged):
            not_judged[name] = reason
        else:
            gates.append(replace(_gate(limit, judged, trusted), by_default=True))

    for phase, phase_settings in settings.phases.items():
        in_phase = judged.in_phase(phase)
        for limit in given_limits(phase_settings):
            if _applies(limit.measure, records):
                gates.append(replace(_gate(limit, in_phase, trusted), phase=phase))

    manifest = records.folder.manifest
    if not _is_part(records) and (records.target in manifest.crashes or records.target in manifest.dead):
        gates.append(Gate(_CRASHES, None, "count", 0, at_least=False, value=1, unbounded=False, verdict=Verdict.FAIL))
    return _with_earlier_failures(Checked(gates, not_judged), records)


def _is_part(records: Records) -> bool:
    return records.folder is not records.folder.whole


def _applies(measure: Measure, records: Records) -> bool:
    """Of a target with several calls, the whole is judged on its notifications, and each part on its requests."""
    if measure.subject is Subject.NOTIFICATIONS:
        return not _is_part(records)
    return _is_part(records) or not records.settings.calls


def _default_limits(records: Records) -> dict[str, Limit]:
    """By gate, for those that the scenario does not set."""
    given = records.scenario.gates.given()
    limits = {}
    for measure in (*MEASURES.values(), *hook_flags.raised(records)):
        if not measure.gate or not measure.default or measure.gate in given or not _applies(measure, records):
            continue
        setting = measure.default(records)
        if setting is not None:
            limits[measure.gate] = Limit.on_value(measure, setting)
    return limits


def _read(measure: Measure, records: Records) -> Tally | Unknown:
    if not measure.excuses_fallbacks:
        return measure.read(records)
    left = unexcused(records)
    if left.count or not records.count:
        return measure.read(left)
    return measure.read(records) if measure.marks_replies else _ALL_EXCUSED


def _cannot_apply(limit: Limit, records: Records) -> str | None:
    """The user did not ask for a default gate, so it fails only on a miss that is beyond chance."""
    found = _read(limit.measure, records)
    if isinstance(found, Unknown):
        return None if isinstance(found, Undecided) else found.reason
    if isinstance(found, Excess) and found.at_least and limit.holds(found.value):
        return f"it was at least {found.value:.1%}, and the run cannot tell how much more; look at the example"
    if isinstance(found, Share):
        by_chance = any(limit.holds(end) for end in found.if_independent)
    else:
        by_chance = not estimate_of(found).above_chance
    if by_chance and not limit.holds(found.value):
        return f"it was {found.value:.1%}, but of too few for that to be beyond chance; send more requests"
    return None


def _gate(limit: Limit, records: Records, trusted: bool) -> Gate:
    measure = limit.measure
    found = _read(measure, records)
    if isinstance(found, Unknown):
        value = None
        judgement = _Judgement(Verdict.INCONCLUSIVE, found.reason)
    else:
        value = found.value
        judgement = _judge(limit, found, records) if trusted else _Judgement(Verdict.INCONCLUSIVE)
    unbounded = value == math.inf
    return Gate(
        name=measure.gate or measure.name,
        phase=None,
        unit=measure.unit,
        limit=limit.bound,
        at_least=measure.higher_is_better,
        value=None if unbounded else value,
        unbounded=unbounded,
        verdict=judgement.verdict,
        reason=judgement.reason,
    )


def _judge(limit: Limit, found: Tally, records: Records) -> _Judgement:
    measure = limit.measure
    if measure.grows and records.step > 1 and not limit.holds(found.value):
        return _Judgement(Verdict.INCONCLUSIVE, "it is missed in a sample of this long run, which may lack items")

    def best_case() -> float | None:
        best = _read(measure, records.best_case)
        return None if isinstance(best, Unknown) else best.value

    # What the witnesses show is an estimate. Any other figure is a count of what happened.
    beyond_chance = found.beyond_chance if isinstance(found, Excess) else True
    outcome = limit.check(found.value, beyond_chance, best_case)
    if outcome is Outcome.MAY_BE_CHANCE:
        return _Judgement(outcome.verdict, "it is missed, but that may be chance; send more requests")
    if outcome is Outcome.HELD and measure.fewest > 1 and records.count < measure.fewest:
        reason = f"it takes {measure.fewest:,} requests and had {records.count:,}, so send more"
        return _Judgement(Verdict.INCONCLUSIVE, reason)
    return _Judgement(outcome.verdict)


def _with_earlier_failures(checked: Checked, records: Records) -> Checked:
    """A run that failed on its lists when it was made does not pass now."""
    gates, not_judged = checked
    manifest = records.folder.manifest
    failed = {gate.name for gate in gates if gate.verdict is Verdict.FAIL}
    if "degraded" in failed:
        return checked

    for then in manifest.failed_then:
        if then.target != records.target or then.part != records.folder.call or then.name in failed:
            continue
        gates = [gate for gate in gates if (gate.name, gate.phase) != (then.name, then.phase)]
        judgement = _Judgement(Verdict.FAIL, "the release that made this run found that")
        gates.append(_earlier_gate(then.name, then.phase, then.limit, then.value, judgement))
        not_judged.pop(then.name, None)

    if manifest.verdict_lost and records.has_lists and _may_have_failed(records):
        gates = [gate for gate in gates if gate.title != "degraded"]
        gates.append(_earlier_gate("degraded", None, LIMIT, None, _Judgement(Verdict.INCONCLUSIVE, VERDICT_LOST)))
        not_judged.pop("degraded", None)
    return Checked(gates, not_judged)


def _earlier_gate(name: str, phase: str | None, limit: float, value: float | None, judgement: _Judgement) -> Gate:
    return Gate(
        name,
        phase,
        "share",
        limit,
        at_least=False,
        value=value,
        unbounded=False,
        verdict=judgement.verdict,
        reason=judgement.reason,
    )


def _may_have_failed(records: Records) -> bool:
    """It took lists that differed from their calm answers, or one list that many requests got."""
    loaded = records.evidence.witnesses.testimony.loaded
    if any(each.later and each.first != each.later for each in loaded):
        return True
    return (MEASURES["commonest"].estimate(records).value or 0) > LIMIT
