"""`summary.json`: every figure of a run, from its folder alone. All reports are laid out from it."""

from collections.abc import Mapping

import pandas as pd
from msgspec import Struct

from recstress.analyze.comparing.differences import Comparison, Tallies, cause, differences, tallies
from recstress.analyze.live_experiments.experiment import Experiment, assess
from recstress.analyze.loading.frames import Records
from recstress.analyze.run.notes import notes
from recstress.analyze.run.target import TargetSummary, joined, summarise_target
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
    manifest = folder.manifest
    scenario = folder.scenario
    problems = _problems_of_the_run(folder)
    to_compare: dict[str, dict[str, Tallies]] = {}  # by target, and then by its call or page, or "" for the whole

    def summarise_part(part: RunFolder, name: str, sound: bool) -> TargetSummary:
        """Only one part's records are in memory at a time."""
        records = Records.of(part, name)
        if len(scenario.targets) > 1:
            to_compare.setdefault(name, {})[part.call or part.page or ""] = tallies(records)
        return summarise_target(records, sound)

    targets = {}
    for target in scenario.targets:
        whole = summarise_part(folder, target.name, sound=not problems)
        parts = {
            name: summarise_part(part, target.name, sound=whole.trusted)
            for name, part in parts_of(folder, target.name).items()
        }
        targets[target.name] = joined(whole, parts) if parts else whole

    miscounted = {name for name, each in targets.items() if each.planned != each.recorded}
    is_accounted_for = miscounted <= set(manifest.stopped_early)
    summary = Summary(
        format=FORMAT,
        verdict=worst(each.verdict for each in targets.values()) if is_accounted_for else Verdict.INCONCLUSIVE,
        complete=not miscounted and manifest.finished and INTERRUPTED not in manifest.problems,
        scenario=scenario.name,
        seed=scenario.seed,
        tags=manifest.tags,
        problems=problems + [problem for each in targets.values() for problem in each.problems],
        notes=notes(folder, targets),
        targets=targets,
        comparisons=[] if miscounted else _side_by_side(scenario, to_compare),
        experiment=_experiment(scenario, targets),
    )
    return folder.publishable(summary)


def _problems_of_the_run(folder: RunFolder) -> list[str]:
    """For which no target's gates can be trusted."""
    problems = [f"{problem[0].upper()}{problem[1:]}." for problem in folder.manifest.problems]
    if not folder.manifest.finished:
        problems.append("The run did not finish: it was killed, its disk was full, or it is still going.")
    problems += [f"The run folder has lost {name}; put it back, or run again." for name in folder.missing_files()]
    return problems


def _side_by_side(scenario: Scenario, kept: dict[str, dict[str, Tallies]]) -> list[Comparison]:
    """Each target against its twin, or else against the first; and each call or page against that of its name."""
    first, *others = scenario.targets
    comparisons = []
    for target in others:
        baseline = target.twin_of or first.name
        twins = scenario.are_twins(target.name, baseline)
        for part in kept[target.name]:
            if part in kept[baseline]:
                found = differences(kept[baseline][part], kept[target.name][part], paired=True)
                suffix = f"/{part}" if part else ""
                comparisons.append(Comparison(target.name + suffix, baseline + suffix, twins, cause(found), found))
    return comparisons


def daily_counts(targets: Targets) -> pd.DataFrame:
    """The clicks that were drawn for the targets whose lists the click model could judge."""
    rows = []
    for name, target in targets.items():
        if target.ctr.potential is not None:
            rows += [(name, int(day), profile.requests, profile.ctr.clicks) for day, profile in target.days.items()]
    return pd.DataFrame(rows, columns=["system", "day", "requests", "clicks"])


def _experiment(scenario: Scenario, targets: Targets) -> Experiment | None:
    """Only in a split run are the targets' clicks independent draws, as the tests assume."""
    counts = daily_counts(targets)
    systems = list(counts["system"].unique())
    if scenario.assignment != "split" or len(systems) < 2 or counts["day"].nunique() < 2:
        return None
    return assess(counts, systems[0], [pair for pair in scenario.twins if set(pair) <= set(systems)])
