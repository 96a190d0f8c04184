"""What follows from an exploration, in words: what happened, what to do, and what was not checked."""

from collections.abc import Iterator, Sequence

from recstress.analyze.exploring.services import (
    KILL,
    LATENCY,
    OUTAGE,
    RESET,
    SILENCE,
    STEP,
    Cell,
    Exploration,
    Injection,
    Outcome,
    ServiceMap,
)
from recstress.analyze.witnesses.aftermath import Lingering
from recstress.report.sentences.explanations import EXPLANATIONS
from recstress.report.sentences.gate_words import FIX_THE_CAUSE
from recstress.report.sentences.witness_findings import KINDS, PLANTED
from recstress.report.text import listed, ms, rounded_percent, secs
from recstress.verdict import Verdict

FAULTS = {LATENCY: "slowness", RESET: "resets", SILENCE: "silence", OUTAGE: "an outage", KILL: "a kill"}
_STATES = {
    LATENCY: "was slow",
    RESET: "reset its connections",
    SILENCE: "stopped answering",
    OUTAGE: "refused connections",
    KILL: "was killed",
}
_STAYS = {
    Lingering.FAILING: "went on failing",
    Lingering.STUCK: "went on falling back for the rest of the trial",
    Lingering.CACHED: "kept giving its users the fallback, as from a cache",
    Lingering.CHANGED: "did not go back to its former lists",
}
_BUSY = 0.3  # of the machine
_MOST_IN_HEADLINE = 2  # services


def share(value: float | None) -> str:
    return rounded_percent(value, decimals=2)


def minutes(seconds: float) -> str:
    return secs(max(round(seconds, -1), 10)) if seconds < 90 else f"{round(seconds / 30) / 2:g} min"


def injected(injections: Sequence[Injection]) -> str:
    words = [FAULTS[each.fault] for each in injections if not each.dose]
    if doses := [each.dose for each in injections if each.dose]:
        span = f"{min(doses)} to " if len(doses) > 1 else ""
        words.insert(0, f"{span}{ms(max(doses))} of added latency")
    return listed(words)


def _with(service: ServiceMap, outcome: Outcome) -> list[Cell]:
    return [cell for cell in service.cells if cell.outcome is outcome]


def _faults(cells: list[Cell]) -> str:
    return listed(list(dict.fromkeys(FAULTS[cell.fault] for cell in cells)))


def _failed_share(cell: Cell) -> float:
    return cell.error_rate if cell.failed == "requests" else cell.undelivered


def _most_failing(cells: list[Cell]) -> Cell:
    return max(cells, key=lambda cell: (cell.failed == "requests", _failed_share(cell)))


def _when(name: str, cells: list[Cell], from_ms: int | None) -> str:
    """As in "When redis was at least 40 ms slower or refused connections"."""
    states = [f"was at least {ms(from_ms)} slower"] if from_ms else []
    states += dict.fromkeys(_STATES[cell.fault] for cell in cells if not (cell.dose and from_ms))
    return f"When {name} {listed(states, 'or')}"


def _time_out(target: str, service: ServiceMap) -> Iterator[str]:
    if service.no_timeout_within_ms:
        silent = secs(service.no_timeout_within_ms / 1000, 2)
        yield f"No time-out guards the call to {service.name}: {target} waited for all {silent} that it was silent."
    elif service.timeout_ms:
        yield f"The whole call to {service.name} times out after about {ms(round(service.timeout_ms))}."


def _fallback(service: ServiceMap) -> Iterator[str]:
    cells = [cell for cell in service.cells if cell.degraded and cell.outcome is not Outcome.HOLDS]
    if not cells or not (service.fallbacks or _with(service, Outcome.DEGRADES)):
        return
    cells = [cell for cell in cells if cell.failed != "requests"] or cells
    what = listed([KINDS[kind] for kind in service.fallbacks]) or "a fallback"
    yield f"{_when(service.name, cells, service.degrades_from_ms)}, users got {what}."


def _failures(service: ServiceMap) -> Iterator[str]:
    if cells := [cell for cell in service.cells if cell.failed]:
        worst = _most_failing(cells)
        when = _when(service.name, cells, service.fails_from_ms)
        why = EXPLANATIONS[worst.reason or ""]
        yield f"{when}, up to {share(_failed_share(worst))} of {worst.failed} failed; most {why}."


def _recovery(exploration: Exploration, service: ServiceMap) -> Iterator[str]:
    if stuck := _with(service, Outcome.STUCK):
        outlasts = next((cell.outlasts for cell in stuck if cell.outlasts), None)
        stays = _STAYS[outlasts] if outlasts else f"took over {secs(exploration.recovery_limit_s)} to recover"
        after_each = len({cell.fault for cell in stuck}) == len({cell.fault for cell in service.cells}) > 1
        yield f"After {'each fault' if after_each else _faults(stuck)} had ended, {exploration.target} {stays}."
    elif slowest := max((cell.recovery_s or 0 for cell in service.cells), default=0):
        yield f"{exploration.target} recovered within {secs(max(slowest, 0.1), 1)}."


def finding(exploration: Exploration, service: ServiceMap) -> str:
    if not service.felt:
        return f"No fault of {service.name} changed the replies or their latency."
    sentences = [*_failures(service), *_fallback(service), *_recovery(exploration, service)]
    if service.worst and service.worst.outcome is Outcome.HOLDS:
        sentences = [f"No fault of {service.name} did harm."]
    return " ".join([*sentences, *_time_out(exploration.target, service)])


def _most_hits_lost(exploration: Exploration, failed: bool) -> float:
    """Under the faults that made requests fail, or under the others."""
    cells = [cell for service in exploration.services for cell in service.cells if cell.outcome is not Outcome.HOLDS]
    return max((cell.hits_lost or 0 for cell in cells if (cell.failed == "requests") == failed), default=0)


def cost(exploration: Exploration) -> list[str]:
    if not exploration.has_log:
        return ["That is not known. Replay a log of your users' views to have each fault priced."]
    losses = []
    for failed, state in ((False, "falls back"), (True, "fails requests")):
        if (lost := _most_hits_lost(exploration, failed)) > 0:
            losses.append(f"up to {share(lost)} of its hits for as long as it {state}")
    if losses:
        return [f"{exploration.target} loses {', and '.join(losses)}."]
    harmed = any(each.worst and each.worst.outcome is not Outcome.HOLDS for each in exploration.services)
    return ["That is not known: the faults could not be priced in hits." if harmed else "No loss was seen."]


def _remedies(exploration: Exploration, service: ServiceMap) -> Iterator[str]:
    name = service.name
    failing = [cell for cell in service.cells if cell.failed]
    of_requests = [cell for cell in failing if cell.failed == "requests"]
    room = f" of less than {ms(round(service.fails_from_ms / STEP))}" if service.fails_from_ms else ""
    if service.no_timeout_within_ms:
        yield f"Give the call to {name} a time-out{room}, so that replies stay in time, and then fall back."
    elif any(cell.reason == "late" for cell in of_requests):
        yield f"Wait less for {name}: all of a request's calls and retries must fit into {ms(exploration.deadline_ms)}."
    elif of_requests:
        yield f"Answer with a fallback when the call to {name} fails."
    elif failing:
        yield f"Accept notifications without waiting for {name}, or lower `delivery` under [gates]."
    if any(cell.outlasts is Lingering.CACHED for cell in service.cells):
        yield f"Keep the fallback for {name} out of the cache."


def what_to_do(exploration: Exploration) -> list[str]:
    remedies: list[str] = []
    stuck = []
    for service in exploration.services:
        remedies += _remedies(exploration, service)
        if any(cell.outlasts is not Lingering.CACHED for cell in _with(service, Outcome.STUCK)):
            stuck.append(service.name)
    if stuck:
        remedies.append(
            f"Look for a circuit breaker that never closes, on the call to {listed(stuck, 'or')} or on one that "
            f"follows it. If a recovery is meant to take over {secs(exploration.recovery_limit_s)}, "
            "raise `recovery` under [gates] in the scenario."
        )
    if exploration.verdict is Verdict.INCONCLUSIVE:
        remedies.insert(0, f"Do not take this for a pass. {FIX_THE_CAUSE}")
    if remedies or exploration.verdict is not Verdict.PASS:
        return remedies
    if any(_with(service, Outcome.DEGRADES) for service in exploration.services):
        return [
            "A fallback passes while a service is in trouble, whatever it costs. Decide whether your users can bear "
            "that cost, which a better fallback would lower."
        ]
    return ["Nothing that was checked has to be fixed."]


def not_checked(exploration: Exploration) -> list[str]:
    found = list(exploration.problems)
    services = exploration.services
    for service in services:
        if service.not_tried:
            found.append(f"{service.name} was not tried with {listed([FAULTS[each] for each in service.not_tried])}.")
        elif not service.cells:
            found.append(f"{service.name} was not tried: give it a `listen` address, and point the target there.")
        elif not service.felt:
            found.append(f"Whether {exploration.target} calls {service.name} through its link: no fault was felt.")
        elif not service.latencies:
            found.append(f"{service.name} was only killed: for the other faults, give it a `listen` address.")
    if exploration.lists_not_judged:
        found.append(f"Whether the lists degrade, because {exploration.lists_not_judged}.")
    elif exploration.blind_to and any(_with(service, Outcome.HOLDS) for service in services):
        found.append(f"A fault that holds may hide {listed([PLANTED[kind] for kind in exploration.blind_to])}.")
    if exploration.busy > _BUSY:
        found.append(
            f"How {exploration.target} fares on a quiet machine: other programs took {share(exploration.busy)} of this "
            "one, so harm may show sooner than it would."
        )
    unkilled = [it.name for it in services if it.cells and not it.worst_under(KILL) and KILL not in it.not_tried]
    if unkilled:
        found.append(f"Killing {listed(unkilled, 'or')} was not tried: the run can only kill what it has started.")
    return [*found, "Each fault was short, and hit one service alone."]


def _harms(exploration: Exploration) -> Iterator[str]:
    """As sentences without their subject."""
    if stuck := [service.name for service in exploration.services if _with(service, Outcome.STUCK)]:
        yield f"does not recover after the service {listed(stuck, 'or')} has been in trouble."
    failing = [service for service in exploration.services if any(cell.failed for cell in service.cells)]
    for service in failing[:_MOST_IN_HEADLINE]:
        worst = _most_failing([cell for cell in service.cells if cell.failed])
        when = "stalls, since that call has no time-out" if service.no_timeout_within_ms else "is in trouble"
        yield f"fails {share(_failed_share(worst))} of {worst.failed} when {service.name} {when}."
    if more := [service.name for service in failing[_MOST_IN_HEADLINE:]]:
        yield f"also fails through {listed(more)}."


def headline(exploration: Exploration) -> str:
    target = exploration.target
    if exploration.verdict is Verdict.INCONCLUSIVE:
        return f"The exploration is incomplete. {exploration.problems[0]}"
    if exploration.verdict is Verdict.FAIL:
        sentence = f"{target} {' It '.join(_harms(exploration))}"
    else:
        sentence = f"{target} kept answering under every fault that was tried, and recovered from each."
    if (lost := _most_hits_lost(exploration, failed=False)) > 0:
        sentence += f" While it falls back, it loses up to {share(lost)} of the hits."
    if exploration.lists_not_judged:
        sentence += " Its lists were not judged."
    if any(service.not_tried or not service.felt for service in exploration.services):
        sentence += " Not every service was checked in full."
    return sentence
