"""`summary.json`: every figure of a run, from its folder alone. All reports are laid out from it."""

from collections.abc import Iterator, Mapping

import pandas as pd
import pyarrow.compute as pc
from msgspec import Struct

from recstress.analyze.comparing.differences import Comparison, Tallies, cause, differences, tallies
from recstress.analyze.live_experiments.experiment import Experiment, assess
from recstress.analyze.loading.frames import Records
from recstress.analyze.run.target import TargetSummary, joined, summarise_target, with_parts
from recstress.analyze.statistics.intervals import binomial
from recstress.records.folder import RunFolder
from recstress.records.manifest import FORMAT, INTERRUPTED
from recstress.records.parts import parts_of
from recstress.scenario.model import Scenario
from recstress.verdict import Verdict, worst

Targets = Mapping[str, TargetSummary]


class Summary(Struct, frozen=True):
    format: int
    verdict: Verdict
    complete: bool
    scenario: str
    seed: int
    tags: dict[str, str]
    problems: list[str]
    notes: list[str]
    targets: dict[str, TargetSummary]
    comparisons: list[Comparison]
    experiment: Experiment | None


def summarise(folder: RunFolder) -> Summary:
    manifest, scenario = folder.manifest, folder.scenario
    problems = [problem[0].upper() + problem[1:] + "." for problem in manifest.problems]
    if not manifest.finished:
        problems.append("The run did not finish: it was killed, its disk was full, or it is still going.")
    problems += [f"The run folder has lost {name}; put it back, or run again." for name in folder.missing_files()]
    targets, kept = {}, dict[str, dict[str, Tallies]]()

    def figures(part: RunFolder, name: str, sound: bool) -> TargetSummary:
        """Only one part's records are in memory at a time."""
        records = Records.of(part, name)
        if len(scenario.targets) > 1:
            kept.setdefault(name, {})[part.call or part.page or ""] = tallies(records)
        return summarise_target(records, sound)

    for name in (target.name for target in scenario.targets):
        targets[name] = found = figures(folder, name, not problems)
        if parts := parts_of(folder, name):
            targets[name] = joined(found, {key: figures(part, name, found.trusted) for key, part in parts.items()})
    whole = all(each.planned == each.recorded for each in targets.values())
    accounted = all(each.planned == each.recorded or name in manifest.stopped_early for name, each in targets.items())
    summary = Summary(
        format=FORMAT,
        verdict=worst(each.verdict for each in targets.values()) if accounted else Verdict.INCONCLUSIVE,
        complete=whole and manifest.finished and INTERRUPTED not in manifest.problems,
        scenario=scenario.name,
        seed=scenario.seed,
        tags=manifest.tags,
        problems=problems + [problem for each in targets.values() for problem in each.problems],
        notes=[
            *dict.fromkeys(manifest.notes),
            *_hiccups(targets, scenario),
            *_weak_gates(targets),
            *_repeats(folder),
            *_sampled(targets),
            *_left_out(targets, scenario),
        ],
        targets=targets,
        comparisons=_side_by_side(scenario, kept) if whole else [],
        experiment=_experiment(scenario, targets),
    )
    return folder.publishable(summary)


def _hiccups(targets: Targets, scenario: Scenario) -> list[str]:
    return [
        f"The generator sent some messages to {name} up to {longest:,.0f} ms late, which does not change the verdict."
        for name, target in targets.items()
        if target.verdict is not Verdict.INCONCLUSIVE
        and (longest := target.generator.send_lateness_ms.max or 0) > scenario.deadline * 1000 / 2
    ]


def _left_out(targets: Targets, scenario: Scenario) -> Iterator[str]:
    for name, target in with_parts(targets).items():
        if warm_up := target.warm_up if target.role == "target" else None:
            yield (
                f"In the warm-up period of {scenario.warm_up:g} s, {warm_up.failed:,} of {warm_up.requests:,} requests "
                f"to {name} failed. It is in the timeline and the phases, but in no total and no gate."
            )
        if (count := target.skipped.get("parent_failed")) and target.role == "call":
            yield f"{name} was not sent {count:,} times, as a call that it waits for had failed (parent_failed)."
        if (count := target.skipped.get("no_value")) and not target.calls:
            lacked = "the log's event had no user or no item" + ", or an earlier reply had no value for it" * (
                target.role == "call"
            )
            yield (
                f"{count:,} messages for {name} were not sent, as "
                + (lacked if scenario.load.log else "an earlier reply had no value for them")
                + " (no_value)."
                + " To send an id in place of a missing one, set anonymous or no_item on the target."
                * bool(scenario.load.log)
            )


def _repeats(folder: RunFolder) -> Iterator[str]:
    start, span = folder.manifest.log_start_ms, folder.manifest.log_span_ms
    if start is not None and span:
        last = max((pc.max(batch["time_ms"]).as_py() or start for batch in folder.batches(["time_ms"])), default=start)
        if (passes := (last - start) // span + 1) > 1:
            yield (
                f"The log was too short for this load, so it was begun {passes:,} times. That flatters caches, "
                "and a target that learns has met the later passes' views before."
            )


def _sampled(targets: Targets) -> Iterator[str]:
    if (step := max(target.sampled_one_in for target in targets.values())) > 1:
        yield (
            f"This run is long, so its lists and hits are measured on one user in {step}. Coverage is that of those "
            "users alone. Counts of errors, and percentiles, are of all requests."
        )


def _weak_gates(targets: Targets) -> Iterator[str]:
    """What a pass does not show."""
    for name, target in with_parts(targets).items():
        for gate in (gate for gate in target.gates if gate.verdict is Verdict.PASS and not gate.part):
            if gate.unit == "share" and gate.limit == 1 and not gate.at_least:
                yield f"The gate {gate.title} allows 100%, so {name} could not fail it."
            elif gate.title == "error_rate":
                judged = target.requests - target.doomed
                _, most = binomial(target.failed - target.doomed, judged) or (0, 1)
                if most > gate.limit:
                    yield f"{name} was judged on {judged:,} requests, too few to rule out an error rate of {most:.1%}."


def _side_by_side(scenario: Scenario, kept: dict[str, dict[str, Tallies]]) -> list[Comparison]:
    """Each target against its twin, or else against the first; and each call or page against that of its name."""
    first, comparisons = scenario.targets[0], []
    for target in scenario.targets[1:]:
        baseline = target.twin_of or first.name
        twins = scenario.are_twins(target.name, baseline)
        for part in (part for part in kept[target.name] if part in kept[baseline]):
            found = differences(kept[baseline][part], kept[target.name][part], paired=True)
            names = (f"{name}/{part}" if part else name for name in (target.name, baseline))
            comparisons.append(Comparison(next(names), next(names), twins, cause(found), found))
    return comparisons


def daily_counts(targets: Targets) -> pd.DataFrame:
    """The sampled clicks of the targets whose lists the click model could judge."""
    rows = [
        (name, int(day), profile.requests, profile.ctr.clicks)
        for name, target in targets.items()
        if target.ctr.potential is not None
        for day, profile in target.days.items()
    ]
    return pd.DataFrame(rows, columns=["system", "day", "requests", "clicks"])


def _experiment(scenario: Scenario, targets: Targets) -> Experiment | None:
    """Only in a split run are the targets' clicks independent draws, as the tests assume."""
    counts = daily_counts(targets)
    systems = list(counts["system"].unique())
    if scenario.assignment != "split" or len(systems) < 2 or counts["day"].nunique() < 2:
        return None
    return assess(counts, systems[0], [pair for pair in scenario.twins if set(pair) <= set(systems)])
