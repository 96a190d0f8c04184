"""What a user should know to read a run's figures rightly. No note changes the verdict."""

from collections.abc import Iterator, Mapping

import pyarrow.compute as pc

from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.analyze.statistics.intervals import binomial
from recstress.records.folder import RunFolder
from recstress.scenario.model import Scenario
from recstress.verdict import Verdict


def notes(folder: RunFolder, targets: Mapping[str, TargetSummary]) -> list[str]:
    scenario = folder.scenario
    found = list(dict.fromkeys(folder.manifest.notes))
    for name, target in targets.items():
        found += _late_sending(name, target, scenario)
    for name, target in with_parts(targets).items():
        found += _weak_gates(name, target)
    for name, target in targets.items():
        found += _leftover(name, target, scenario)
    found += _repeated_log(folder)
    found += _subset(targets)
    for name, target in with_parts(targets).items():
        found += _left_out(name, target, scenario)
    return found


def _late_sending(name: str, target: TargetSummary, scenario: Scenario) -> Iterator[str]:
    longest = target.generator.send_lateness_ms.max or 0
    if target.verdict is not Verdict.INCONCLUSIVE and longest > scenario.deadline * 1000 / 2:
        yield (
            f"The generator sent some messages to {name} up to {longest:,.0f} ms late, "
            "which does not change the verdict."
        )


def _weak_gates(name: str, target: TargetSummary) -> Iterator[str]:
    """What a pass does not show."""
    for gate in target.gates:
        if gate.verdict is not Verdict.PASS or gate.part:
            continue
        if gate.unit == "share" and gate.limit == 1 and not gate.at_least:
            yield f"The gate {gate.title} allows 100%, so {name} could not fail it."
        elif gate.title == "error_rate":
            judged = target.requests - target.doomed
            _, most = binomial(target.failed - target.doomed, judged) or (0, 1)
            if most > gate.limit:
                yield f"{name} was judged on {judged:,} requests, too few to rule out an error rate of {most:.1%}."


def _leftover(name: str, target: TargetSummary, scenario: Scenario) -> Iterator[str]:
    leftover = next((each.leftover for each in (target, *target.calls.values()) if each.leftover), None)
    if not leftover:
        return
    if leftover.effect == "drops":
        evidence = (
            f"only {leftover.offered:.1%} of the items that their user would view next, where {leftover.control:.1%} "
            "is usual. It leaves them out, since it takes them for seen"
        )
    else:
        evidence = (
            f"{leftover.offered:.1%} of the views that the run went on to send, but only {leftover.control:.1%} of "
            "those that it never sent"
        )
    remedy = "Set `reset` on the target to a command that makes it forget earlier runs"
    if scenario.target_named(name).reset:
        remedy = "Check that its `reset` makes it forget earlier runs, and that it was not trained on this log"
    yield (
        f"{name} already knew the views that the log was about to send, so its hits are not judged or compared. "
        f"The sign is that its lists had {evidence}. {remedy}."
    )


def _repeated_log(folder: RunFolder) -> Iterator[str]:
    start = folder.manifest.log_start_ms
    span = folder.manifest.log_span_ms
    if start is None or not span:
        return
    last = max((pc.max(batch["time_ms"]).as_py() or start for batch in folder.batches(["time_ms"])), default=start)
    passes = (last - start) // span + 1
    if passes > 1:
        yield (
            f"The log was too short for this load, so it was begun {passes:,} times. That flatters caches, "
            "and a target that learns has met the later passes' views before."
        )


def _subset(targets: Mapping[str, TargetSummary]) -> Iterator[str]:
    step = max(target.sampled_one_in for target in targets.values())
    if step > 1:
        yield (
            f"This run is long, so its lists and hits are measured on one user in {step}. Coverage is that of those "
            "users alone. Counts of errors, and percentiles, are of all requests."
        )


def _left_out(name: str, target: TargetSummary, scenario: Scenario) -> Iterator[str]:
    """The messages that no total counts."""
    warm_up = target.warm_up
    if warm_up and target.role == "target":
        yield (
            f"In the warm-up period of {scenario.warm_up:g} s, {warm_up.failed:,} of {warm_up.requests:,} requests "
            f"to {name} failed. It is in the timeline and the phases, but in no total and no gate."
        )
    parent_failed = target.skipped.get("parent_failed")
    if parent_failed and target.role == "call":
        yield f"{name} was not sent {parent_failed:,} times, as a call that it waits for had failed (parent_failed)."
    no_value = target.skipped.get("no_value")
    if no_value and not target.calls:
        yield f"{no_value:,} messages for {name} were not sent, as {_why_no_value(target, scenario)}"


def _why_no_value(target: TargetSummary, scenario: Scenario) -> str:
    if not scenario.load.log:
        return "an earlier reply had no value for them (no_value)."
    cause = "the log's event had no user or no item"
    if target.role == "call":
        cause += ", or an earlier reply had no value for it"
    if any(each.reply_values for each in scenario.targets):
        cause += ", or a click came before any list of its session"
    return f"{cause} (no_value). To send an id in place of a missing one, set anonymous or no_item on the target."
