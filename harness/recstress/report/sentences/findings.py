"""The main findings about a target, in plain sentences drawn from its figures."""

import signal
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import NamedTuple

from recstress.analyze.comparing.differences import Comparison
from recstress.analyze.run.detail import DetailScore, FaultDetail
from recstress.analyze.run.summary import Summary, Targets
from recstress.analyze.run.target import RunScore, TargetSummary, with_parts
from recstress.report.sentences import (
    fault_findings,
    list_findings,
    recall_findings,
    recovery_findings,
    slice_findings,
    timing,
    witness_findings,
)
from recstress.report.sentences.bottleneck_findings import bottleneck
from recstress.report.sentences.explanations import EXPLANATIONS
from recstress.report.sentences.gate_words import which
from recstress.report.sentences.statuses import failing
from recstress.report.text import counted, listed, ms, number, percent, secs
from recstress.scenario.model import Scenario
from recstress.taxonomy import ALL_FLAGS, CLASSES, CODES
from recstress.verdict import Verdict

_MOST_FINDINGS = 5
_MOST_DIFFERENCES = 2
_WORTH_A_WORD = 0.01
_DOWN_TO = {
    "errors": "errors, not to the algorithm",
    "latency": "latency, not to the algorithm",
    "lists": "the lists that they returned",
}


class Findings(NamedTuple):
    every: list[str]  # the most important first
    main: list[str]  # a few that add to the first screen

    @property
    def further(self) -> list[str]:
        return [line for line in self.every if line not in self.main]


def worst_first(targets: Targets) -> Targets:
    names = sorted(targets, key=lambda name: (targets[name].verdict == "pass", -(targets[name].error_rate or 0)))
    return {name: targets[name] for name in names}


def sentences(summary: Summary, scenario: Scenario) -> Findings:
    targets = with_parts(summary.targets)
    leading: list[str] = []
    of_targets: list[str] = []
    adding = []  # for each target
    for name, target in worst_first(targets).items():
        leading += _named(name, chain(_crash(target), slice_findings.groups(target)))
        leading += _named(name, fault_findings.during_faults(target, scenario))
        of_targets += _named(name, _about(target, scenario))
        adding.append(_named(name, _beyond_the_first_screen(target)))
    faults = list(_faults(targets, scenario))
    twins_first = sorted(summary.comparisons, key=lambda pair: not pair.twins)
    differences = [line for pair in twins_first for line in about_difference(pair)]
    unpriced = [line for pair in twins_first if not falls_short_of_its_twin(pair) for line in about_difference(pair)]

    every = list(dict.fromkeys([*leading, *of_targets, *faults, *_what_a_hit_is(targets), *differences]))
    ranked = [line for line in dict.fromkeys([*leading, *faults, *_in_turn(adding)]) if line in every]
    main_differences = unpriced[:_MOST_DIFFERENCES]
    return Findings(every, main=ranked[: _MOST_FINDINGS - len(main_differences)] + main_differences)


def falls_short_of_its_twin(comparison: Comparison) -> bool:
    """That is the cost which the first screen gives."""
    ctr = comparison.measures.get("ctr")
    return bool(comparison.twins and comparison.cause and ctr and ctr.difference < 0)


def _named(name: str, lines: Iterable[str]) -> list[str]:
    return [f"{name}: {line}" for line in lines]


def _in_turn(by_target: list[list[str]]) -> list[str]:
    """Each target's first finding, then each one's second, and so on."""
    return [line for turn in zip_longest(*by_target) for line in turn if line]


def _beyond_the_first_screen(target: TargetSummary) -> Iterator[str]:
    """Causes and evidence, by the harm that they tell of. How much failed or was degraded has been said."""
    yield from bottleneck(target)
    yield from witness_findings.outlasting(target)
    yield from recall_findings.recall(target)
    yield from list_findings.less_personal(target)
    yield from list_findings.under_faults(target)
    yield from recovery_findings.lists(target)
    yield from witness_findings.example(target)
    yield from _accepted(target)
    yield from _clusters(target)
    yield from recovery_findings.errors(target)
    yield from slice_findings.few_hits(target)
    yield from slice_findings.moments(target, troubles=["slow"])
    yield from _notifications(target)
    yield from _flags(target)
    yield from _catalogue(target)


def _about(target: TargetSummary, scenario: Scenario) -> Iterable[str]:
    """Most important first."""
    if not target.requests:
        return []
    if target.calls:  # each of them has its own findings
        return chain(_crash(target), slice_findings.groups(target), _notifications(target))
    if target.role == "page":
        return _page(target)
    return chain(
        _crash(target),
        slice_findings.groups(target),
        bottleneck(target),
        _errors_and_lists(target, scenario),
        _hits(target),
        _statuses(target),
        _accepted(target),
        _labels(target),
        _clusters(target),
        recovery_findings.errors(target),
        slice_findings.moments(target, troubles=["failed", "slow", "degraded"]),
        _flags(target),
        _notifications(target),
        _catalogue(target),
    )


def _errors_and_lists(target: TargetSummary, scenario: Scenario) -> list[str]:
    """Whichever harmed more requests comes first."""
    errors = _errors(target, target.deadline_ms or scenario.deadline * 1000)
    lists = list(_degraded(target))
    degraded = (target.lists["degraded"] or 0) * target.ok
    has_failed = any(gate.key == "error_rate" and gate.verdict is Verdict.FAIL for gate in target.gates)
    return [errors, *lists] if has_failed and target.failed - target.doomed > degraded else [*lists, errors]


def _crash(target: TargetSummary) -> Iterator[str]:
    if crash := target.crash:
        if crash.status >= 0:
            how = f"exited with status {crash.status}"
        else:
            how = f"was ended by signal {-crash.status} ({signal.strsignal(-crash.status)})"
        yield f"crashed under load, {secs(crash.at_s)} into the run: it {how}. Its output is in logs/."
    elif target.dead:
        yield f"no longer served once the load was over: a request {EXPLANATIONS[target.dead]} ({target.dead})."


def _hits(target: TargetSummary) -> Iterator[str]:
    score = target.offline
    if not score or score.all.per_mille is None:
        return
    sentence = f"its lists had {counted(score.all.hits, 'hit')}"
    if target.sampled_one_in > 1:
        sentence += " in a sample"
    sentence += f", or {number(score.all.per_mille)} for each thousand slots"
    timely = score.within_deadline.all.hits
    if timely < score.all.hits:
        sentence += f"; {timely:,} of them were in time"
    if target.leftover:
        sentence += "; that says nothing of its quality, since it already knew the log's views"
    yield f"{sentence}."
    yield from slice_findings.few_hits(target)


def _degraded(target: TargetSummary) -> Iterator[str]:
    yield from recall_findings.recall(target)
    yield from list_findings.one_list(target)
    yield from list_findings.degraded(target)
    yield from list_findings.under_faults(target)
    yield from recovery_findings.lists(target)
    yield from witness_findings.leak(target)
    yield from witness_findings.outlasting(target)
    yield from witness_findings.example(target)
    yield from list_findings.less_personal(target)
    yield from list_findings.stale(target)


def _commonest(counts: Mapping[str, int]) -> tuple[str, int]:
    key = max(counts, key=lambda key: counts[key])
    return key, counts[key]


def _errors(target: TargetSummary, deadline_ms: float) -> str:
    requests = counted(target.requests, "other request" if "accepted" in target.measures else "request")
    if not target.failed:
        got = "a reply" if target.role == "call" and target.lists["commonest"] is None else "a list"
        return f"all {requests} got {got} within {ms(deadline_ms)}; p99 was {ms(target.latency_ms.p99)}."
    sentence = f"{target.failed:,} of {requests} failed ({percent(target.error_rate)})"
    if not target.offline:
        sentence += f", and {percent(target.ctr.relative_loss)} of simulated clicks were lost to failures and waiting"
    elif target.offline.lost["408"] is not None:
        sentence += f", which cost {percent(lost_to_errors(target.offline), 2)} of the hits"
    return f"{sentence}.{_why_they_failed(target)}"


def _why_they_failed(target: TargetSummary) -> str:
    doomed = target.doomed
    if doomed == target.failed:
        return " Injected faults doomed every one, so the gates leave them out."
    reason, most = _commonest(target.own_reasons)
    if reason == "http_status":  # the next finding names each one
        return f" Injected faults doomed {doomed:,}." if doomed else ""
    if doomed:
        return f" Injected faults doomed {doomed:,}, and {most:,} more {EXPLANATIONS[reason]} ({reason})."
    return f" Of the failures, {most:,} {EXPLANATIONS[reason]} ({reason})."


def _statuses(target: TargetSummary) -> Iterator[str]:
    if named := failing(target.statuses):
        yield f"of {counted(target.requests, 'request')}, {named}."


def _accepted(target: TargetSummary) -> Iterator[str]:
    if share := target.measures.get("accepted"):
        yield (
            f"{percent(share.value)} of all requests got a status from accept_status, and so no list. "
            "They are no errors, and the other figures leave them out."
        )


def _labels(target: TargetSummary) -> Iterator[str]:
    for gate in target.gates:
        if gate.key == "labels" and gate.verdict is Verdict.FAIL:
            where = f" in {gate.phase}" if gate.phase else ""
            yield f"{percent(gate.value)} of its replies{where} had the label {gate.name.removeprefix('labels.')}."


def _page(target: TargetSummary) -> Iterator[str]:
    views = counted(target.requests, "view")
    if target.failed:
        how = f"{target.failed:,} of {views} of the page failed ({percent(target.error_rate)})"
    else:
        how = f"all {views} of the page were complete"
    yield f"{how}; from its start to its last reply, p99 was {ms(target.latency_ms.p99)}."


def lost_to_errors(score: DetailScore | RunScore) -> float:
    return sum(score.lost[str(code)] or 0 for code in CODES)


def _clusters(target: TargetSummary) -> Iterator[str]:
    for cluster, moment in ((target.clusters.start, "the start"), (target.clusters.rise, "load rose")):
        if cluster and cluster.clustered:
            code, errors = _commonest(cluster.errors)
            if cluster.times_likelier:
                likelier = f"an error was {number(cluster.times_likelier, 2)} times as likely as in steady state"
            else:
                likelier = "steady state had none"
            share = percent(errors / target.errors[code])
            when = f"in the {secs(cluster.window_s, 2)} after {moment}"
            yield f"{share} of the {CLASSES[int(code)]} requests fell {when} ({likelier})."


def _faults(targets: Targets, scenario: Scenario) -> Iterator[str]:
    """The one on the network that failed most requests, with each target that it hit."""
    told_apart = {fault.name for fault in scenario.faults if fault.takes_time}
    hit: dict[str, dict[str, FaultDetail]] = {}
    for name, target in targets.items():
        if target.role == "target":
            for fault, figures in target.faults.items():
                if fault not in told_apart:
                    hit.setdefault(fault, {})[name] = figures
    failures = {fault: sum(each.failed for each in by_target.values()) for fault, by_target in hit.items()}
    if any(failures.values()):
        name, _ = _commonest(failures)
        yield _under_a_fault(name, hit[name])


def _under_a_fault(name: str, by_target: Mapping[str, FaultDetail]) -> str:
    """All that a reset hits will fail, so "53 of 53" would make one that hit a tenth of the requests an outage."""
    fault = next(iter(by_target.values()))
    when = f" {timing.of_windows(fault.windows)}" if fault.windows else ""
    if fault.share < 1:
        setting = f"which was set to hit {percent(fault.share)} of the traffic{when}"
        counts = [f"{counted(each.failed, 'request')} to {target}" for target, each in by_target.items()]
    else:
        setting = f"which was on{when}"
        counts = [f"{each.failed:,} of {each.requests:,} requests to {target}" for target, each in by_target.items()]
    return f"Under the fault {name}, {setting}, {listed(counts)} failed."


def _what_a_hit_is(targets: Targets) -> Iterator[str]:
    score = next((target.offline for target in targets.values() if target.offline), None)
    if score:
        yield (
            f"A hit is an item in one of a list's first {score.slots} slots that its user went on to view within "
            f"{secs(score.window_s)}, according to the log."
        )


def _catalogue(target: TargetSummary) -> Iterator[str]:
    if target.foreign_catalogue and not target.offline:
        yield (
            "answers with items of its own. Set catalogue under [world] to have them checked, "
            "and give a log to price its lists in hits."
        )


def _flags(target: TargetSummary) -> Iterator[str]:
    gated = {gate.name for gate in target.gates}
    for gate in target.gates:
        flag = gate.name.removeprefix("flags.")
        if gate.key == "flags" and flag not in ALL_FLAGS and gate.value and not gate.phase:
            yield f"the hook's check flagged {percent(gate.value)} of its lists as {flag}, counting any in calm."
    for flag in target.flags:
        share = target.measures[flag].value if flag in ALL_FLAGS and flag in target.measures else None
        its_own_items = flag == "unknown_item" and target.foreign_catalogue and "flags.unknown_item" not in gated
        if share and share >= _WORTH_A_WORD and not its_own_items:
            ungated = "" if f"flags.{flag}" in gated else " That alone does not fail a run."
            yield f"{percent(share)} of its lists {EXPLANATIONS[flag]} ({flag}).{ungated}"


def _notifications(target: TargetSummary) -> Iterator[str]:
    for kind, each in target.notifications.items():
        lost = each.sent - each.delivered - each.injected
        if lost < max(_WORTH_A_WORD * each.sent, 1):
            continue
        sentence = f"did not accept {lost:,} of {each.sent:,} {kind} messages, so it may learn less than it should."
        causes = []
        if statuses := failing(each.statuses):
            causes.append(statuses)
        if unmet := each.reasons.get("unexpected"):
            causes.append(f"{unmet:,} {EXPLANATIONS['unexpected']}")
        if causes:
            sentence += f" Of them, {', '.join(causes)}."
        yield sentence
    for gate in target.gates:
        if gate.verdict is Verdict.FAIL and gate.name.startswith("delivery.warm_up."):
            yield f"accepted only {percent(gate.value)} of the {which(gate.name)}."


def about_difference(comparison: Comparison) -> list[str]:
    """What a difference in expected CTR is down to, or else a difference in hits."""
    ctr = comparison.measures.get("ctr")
    if not ctr or not ctr.baseline:
        return list(list_findings.about_hits(comparison))
    other = f"its twin {comparison.baseline}" if comparison.twins else comparison.baseline
    change = ctr.difference / ctr.baseline
    if not comparison.cause or abs(change) < _WORTH_A_WORD:
        if comparison.twins:
            return [f"{comparison.target} and {other} show no clear difference in expected CTR."]
        return []
    blame = _DOWN_TO[comparison.cause]
    if comparison.cause == "lists" and comparison.twins:
        blame += ", though the algorithm is the same"
    size = f"{percent(abs(change), 2)} {'higher' if change > 0 else 'lower'}"
    return [f"{comparison.target}: its expected CTR is {size} than that of {other}; that is down to {blame}."]
