"""The main findings about a target, in plain sentences drawn from its figures."""

import signal
from collections.abc import Iterator
from itertools import chain, zip_longest

from recstress.analyze.comparing.differences import Comparison
from recstress.analyze.run.detail import FaultPart, PartScore
from recstress.analyze.run.recovery import Recovery
from recstress.analyze.run.summary import Summary, Targets
from recstress.analyze.run.target import RunScore, TargetSummary, with_parts
from recstress.report.sentences import list_findings, slice_findings, witness_findings
from recstress.report.sentences.explanations import EXPLANATIONS
from recstress.report.sentences.statuses import failing
from recstress.report.text import counted, listed, ms, number, percent, secs
from recstress.scenario.model import Scenario
from recstress.taxonomy import CLASSES, CODES
from recstress.verdict import Verdict

_MOST_FINDINGS = 6
_WORTH_A_WORD = 0.01


def worst_first(targets: Targets) -> list[tuple[str, TargetSummary]]:
    return sorted(targets.items(), key=lambda entry: (entry[1].verdict == "pass", -(entry[1].error_rate or 0)))


def sentences(summary: Summary, scenario: Scenario) -> tuple[list[str], list[str]]:
    """The main findings and the further ones. Each target gets its turn."""
    targets = with_parts(summary.targets)
    each = [about(name, target, scenario.deadline * 1000) for name, target in worst_first(targets)]
    pairs = sorted(summary.comparisons, key=lambda pair: not pair.twins)
    differences = [line for pair in pairs for line in about_difference(pair)]
    shared = [*_faults(targets), *_what_a_hit_is(targets)]
    room = max(_MOST_FINDINGS - len(differences[:2]), len(each))
    chosen = {*list(filter(None, chain(*zip_longest(*each))))[:room], *differences[:2], *shared}
    chosen |= {f"{name}: {line}" for name, target in targets.items() for line in _never_left_out(target)}
    first = [
        f"{name}: {line}"
        for name, target in worst_first(targets)
        for line in chain(_crash(target, 0), _groups(target, 0))
    ]
    everything = list(dict.fromkeys(chain(first, *each, shared, differences)))
    chosen.update(first)
    return [line for line in everything if line in chosen], [line for line in everything if line not in chosen]


def _never_left_out(target: TargetSummary) -> Iterator[str]:
    return chain(
        _hits(target, 0),
        _degraded(target, 0),
        _statuses(target, 0),
        _labels(target, 0),
        _flags(target, 0),
        _notifications(target, 0),
    )


def about(name: str, target: TargetSummary, deadline_ms: float) -> list[str]:
    """Most important first."""
    if not target.requests:
        return []
    parts = [
        _crash,
        _groups,
        _degraded,
        _errors,
        _hits,
        _statuses,
        _labels,
        _clusters,
        _recovery,
        _moments,
        _flags,
        _notifications,
        _catalogue,
    ]
    if target.calls:  # each of them has its own findings
        parts = [_crash, _groups, _notifications]
    elif target.role == "page":
        parts = [_page]
    return [f"{name}: {sentence}" for part in parts for sentence in part(target, target.deadline_ms or deadline_ms)]


def _crash(target: TargetSummary, _: float) -> Iterator[str]:
    if crash := target.crash:
        status = crash.status
        how = (
            f"exited with status {status}"
            if status >= 0
            else f"was ended by signal {-status} ({signal.strsignal(-status)})"
        )
        yield f"crashed under load, {secs(crash.at_s)} into the run: it {how}. Its output is in logs/."
    elif target.dead:
        yield f"no longer served once the load was over: a request {EXPLANATIONS[target.dead]} ({target.dead})."


def _groups(target: TargetSummary, _: float) -> Iterator[str]:
    return slice_findings.groups(target)


def _moments(target: TargetSummary, _: float) -> Iterator[str]:
    return slice_findings.moments(target)


def _hits(target: TargetSummary, _: float) -> Iterator[str]:
    if (score := target.offline) and score.all.per_mille is not None:
        timely = score.within_deadline.all.hits
        yield (
            f"its lists had {counted(score.all.hits, 'hit')}{' in a sample' * (target.sampled_one_in > 1)}, "
            f"or {number(score.all.per_mille)} for each thousand slots"
            + f"; {timely:,} of them were in time" * (timely < score.all.hits)
            + "."
        )


def _degraded(target: TargetSummary, _: float) -> Iterator[str]:
    yield from list_findings.one_list(target)
    yield from list_findings.degraded(target)
    yield from witness_findings.leak(target)
    yield from witness_findings.outlasting(target)
    yield from witness_findings.example(target)
    yield from list_findings.less_personal(target)
    yield from list_findings.stale(target)


def _errors(target: TargetSummary, deadline_ms: float) -> Iterator[str]:
    requests, errors, doomed = target.requests, target.failed, target.doomed
    if not errors:
        got = "a reply" if target.role == "call" and target.lists["commonest"] is None else "a list"
        p99 = ms(target.latency_ms.p99)
        yield f"all {counted(requests, 'request')} got {got} within {ms(deadline_ms)}; p99 was {p99}."
        return
    sentence = f"{errors:,} of {counted(requests, 'request')} failed ({percent(target.error_rate)})"
    if not target.offline:
        sentence += f", and {percent(target.ctr.relative_loss)} of simulated clicks were lost. "
    elif target.offline.lost["408"] is not None:
        sentence += f", which cost {percent(_lost_to_errors(target.offline), 2)} of the hits. "
    else:
        sentence += ". "
    if doomed == errors:
        yield sentence + "Injected faults doomed every one, so the gates leave them out."
        return
    reason, most = max(target.own_reasons.items(), key=lambda entry: entry[1])
    if reason == "http_status":  # the next sentence names each one
        yield (sentence + f"Injected faults doomed {doomed:,}." * bool(doomed)).strip()
        return
    sentence += f"Injected faults doomed {doomed:,}, and " if doomed else "Of the failures, "
    yield f"{sentence}{most:,}{' more' if doomed else ''} {EXPLANATIONS[reason]} ({reason})."


def _statuses(target: TargetSummary, _: float) -> Iterator[str]:
    if named := failing(target.statuses):
        yield f"of {counted(target.requests, 'request')}, {named}."


def _labels(target: TargetSummary, _: float) -> Iterator[str]:
    for gate in target.gates:
        if gate.name.startswith("labels.") and gate.verdict is Verdict.FAIL:
            where = f" in {gate.phase}" if gate.phase else ""
            yield f"{percent(gate.value)} of its replies{where} had the label {gate.name.removeprefix('labels.')}."


def _page(target: TargetSummary, _: float) -> Iterator[str]:
    views = counted(target.requests, "view")
    how = (
        f"{target.failed:,} of {views} of the page failed ({percent(target.error_rate)})"
        if target.failed
        else f"all {views} of the page were complete"
    )
    yield f"{how}; from its start to its last reply, p99 was {ms(target.latency_ms.p99)}."


def _lost_to_errors(score: PartScore | RunScore) -> float:
    return sum(score.lost[str(code)] or 0 for code in CODES)


def _clusters(target: TargetSummary, _: float) -> Iterator[str]:
    for cluster, moment in ((target.clusters.start, "the start"), (target.clusters.rise, "load rose")):
        if cluster and cluster.clustered:
            code, errors = max(cluster.errors.items(), key=lambda entry: entry[1])
            times = cluster.times_likelier
            likelier = (
                f"an error was {number(times, 2)} times as likely as in steady state"
                if times
                else "steady state had none"
            )
            cost = f"; they cost {percent(cluster.relative_loss, 2)} of clicks" if not target.offline else ""
            share = percent(errors / target.errors[code])
            when = f"in the {secs(cluster.window_s, 2)} after {moment}"
            yield f"{share} of the {CLASSES[int(code)]} requests fell {when} ({likelier}){cost}."


def _recovery(target: TargetSummary, _: float) -> Iterator[str]:
    def event(each: Recovery) -> str:
        return f"{'load rose' if each.after == 'rise' else 'the fault ' + each.after + ' ended'} at {secs(each.at_s)}"

    if never := [each for each in target.recoveries if each.seconds is None]:
        yield f"did not recover after {event(never[0])}: errors stayed above the gate until the end."
    elif slow := [each for each in target.recoveries if (each.seconds or 0) >= 1]:
        slowest = max(slow, key=lambda each: each.seconds or 0)
        yield f"took {secs(slowest.seconds, 2)} to recover after {event(slowest)}."


def _faults(targets: Targets) -> Iterator[str]:
    """The one that failed most requests, with each target that it hit."""
    hit: dict[str, dict[str, FaultPart]] = {}
    for name, target in targets.items():
        for fault, part in target.faults.items() if target.role == "target" else ():
            hit.setdefault(fault, {})[name] = part
    failures = {fault: sum(part.failed for part in parts.values()) for fault, parts in hit.items()}
    if any(failures.values()):
        fault = max(failures, key=lambda fault: failures[fault])
        shares = [f"{part.failed:,} of {part.requests:,} requests to {name}" for name, part in hit[fault].items()]
        yield f"Under the fault {fault}, {listed(shares)} failed."


def _what_a_hit_is(targets: Targets) -> Iterator[str]:
    for score in [target.offline for target in targets.values() if target.offline][:1]:
        yield (
            f"A hit is an item in one of a list's first {score.slots} slots that its user went on to view within "
            f"{secs(score.window_s)}, according to the log."
        )


def _catalogue(target: TargetSummary, _: float) -> Iterator[str]:
    if target.foreign_catalogue and not target.offline:
        yield (
            "answers with items of its own. Set catalogue under [world] to have them checked, "
            "and give a log to price its lists in hits."
        )


def _flags(target: TargetSummary, _: float) -> Iterator[str]:
    gated = {gate.name for gate in target.gates}
    for flag, lists in target.flags.items():
        share = target.measures[flag].value if flag in target.measures else None
        its_own_items = flag == "unknown_item" and target.foreign_catalogue and "flags.unknown_item" not in gated
        if share and share >= _WORTH_A_WORD and not its_own_items:
            yield f"{counted(lists, 'list')} ({percent(share)}) {EXPLANATIONS[flag]} ({flag})."


def _notifications(target: TargetSummary, _: float) -> Iterator[str]:
    for kind, each in target.notifications.items():
        if (lost := each.sent - each.delivered - each.injected) >= max(_WORTH_A_WORD * each.sent, 1):
            unmet = each.reasons.get("unexpected")
            why = ", ".join(
                filter(None, [failing(each.statuses), f"{unmet:,} {EXPLANATIONS['unexpected']}" if unmet else ""])
            )
            yield (
                f"did not accept {lost:,} of {each.sent:,} {kind} messages, so it may learn less than it should."
                + f" Of them, {why}." * bool(why)
            )
    for gate in target.gates:
        if gate.verdict is Verdict.FAIL and gate.name.startswith("delivery.warm_up."):
            yield f"accepted only {percent(gate.value)} of the warm-up's {gate.name.rpartition('.')[2]} messages."


def about_difference(comparison: Comparison) -> list[str]:
    """What a difference in expected CTR is down to, or else a difference in hits."""
    measures, cause = comparison.measures, comparison.cause
    if "ctr" not in measures or not measures["ctr"].baseline:
        return list(list_findings.about_hits(comparison))
    ctr, target, baseline = measures["ctr"], comparison.target, comparison.baseline
    other = f"its twin {baseline}" if comparison.twins else baseline
    change = ctr.difference / ctr.baseline
    if not cause or abs(change) < _WORTH_A_WORD:
        return [f"{target} and {other} show no clear difference in expected CTR."] if comparison.twins else []
    blame = {
        "errors": "errors, not to the algorithm",
        "latency": "latency, not to the algorithm",
        "lists": "the lists that they returned, though the algorithm is the same"
        if comparison.twins
        else "the lists that they returned",
    }[cause]
    size = f"{percent(abs(change), 2)} {'higher' if change > 0 else 'lower'}"
    return [f"{target}: its expected CTR is {size} than that of {other}; that is down to {blame}."]
