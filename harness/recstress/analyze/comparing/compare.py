"""Targets and runs side by side."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from recstress.analyze.comparing.regression import Baseline, GatedComparison, Side, changed
from recstress.analyze.live_experiments.experiment import Experiment, assess
from recstress.analyze.live_experiments.significance import rank_agreement
from recstress.analyze.measures.measure import SAME_TRAFFIC, WORLD, Margins
from recstress.analyze.run.summary import Summary, daily_counts, summarise
from recstress.analyze.run.target import TargetSummary
from recstress.errors import Refusal, suggest
from recstress.records.folder import RunFolder
from recstress.records.parts import parts_of
from recstress.verdict import Verdict, worst

CONDITIONS = (*WORLD, "deadline", "give_up", "faults", "warm_up")


class Agreement(Struct, frozen=True):
    runs: list[str]
    tau: float | None


class Rankings(Struct, frozen=True):
    scores: dict[str, dict[str, float]]  # by run, then by target, the best first
    settings: dict[str, str]  # "online" or "offline"
    agreement: list[Agreement]


class Compared(Struct, frozen=True):
    verdict: Verdict | None
    problems: list[str]
    notes: list[str]
    deadline_ms: float
    targets: dict[str, TargetSummary]
    comparisons: list[GatedComparison]
    rankings: Rankings
    experiment: Experiment | None


def run_names(folders: Sequence[RunFolder]) -> list[str]:
    names = [folder.path.resolve().name for folder in folders]
    return names if len(set(names)) == len(names) else [f"{name} ({number})" for number, name in enumerate(names, 1)]


def compare(folders: list[RunFolder], baseline: str | None, margins: Margins) -> Compared:
    """With several runs the first is the baseline. One run is gated only if `baseline` names one of its targets."""
    names, summaries = run_names(folders), [summarise(folder) for folder in folders]
    runs = [
        {
            target: Side(f"{name}/{target}" if len(folders) > 1 else target, folder, target, figures)
            for target, figures in summary.targets.items()
        }
        for name, folder, summary in zip(names, folders, summaries, strict=True)
    ]
    notes: list[str] = []
    gated, absent = len(folders) > 1 or baseline is not None, list[str]()
    wholes = list(_pairs(runs, baseline, notes))
    pairs = [each for pair in wholes for each in _with_parts(*pair, absent if gated else notes)]
    comparisons: list[GatedComparison] = []
    for base in {base.label: base for base, _ in pairs}.values():
        against = Baseline(base)
        comparisons += [
            against.compare(side, margins if gated else None) for its, side in pairs if its.label == base.label
        ]
    compared = {side.label for pair in wholes for side in pair}
    sides = {side.label: side for run in runs for side in run.values() if side.label in compared}
    problems = [
        f"{label} is inconclusive in its own run, so its figures cannot be relied on."
        for label, side in sides.items()
        if side.summary.verdict is Verdict.INCONCLUSIVE
    ] + absent
    cut = (label for label, side in sides.items() if side.target in side.folder.manifest.stopped_early)
    problems += [f"{label} was stopped early, so its figures are not those of the whole run." for label in cut]
    verdict = worst(gate.verdict for each in comparisons for gate in each.gates)
    for name, folder in zip(names[1:], folders[1:], strict=True):
        if keys := changed(folders[0], folder, CONDITIONS):
            note = f"{name} and {names[0]} had different scenarios ({', '.join(keys)}), which may explain a difference."
            if set(keys) & set(WORLD):
                note += " Their worlds differ, so CTR is not compared."
            if set(keys) & set(SAME_TRAFFIC):
                note += " Nor are hits, coverage and new items."
            notes.append(note)
    return Compared(
        verdict=Verdict.INCONCLUSIVE if problems else verdict if gated else None,
        problems=problems,
        notes=notes,
        deadline_ms=folders[0].scenario.deadline * 1000,
        targets={label: side.summary for label, side in sides.items()},
        comparisons=comparisons,
        rankings=_rankings(dict(zip(names, summaries, strict=True))),
        experiment=_experiment(dict(zip(names, zip(folders, summaries, strict=True), strict=True)), baseline),
    )


def _pairs(runs: list[dict[str, Side]], baseline: str | None, notes: list[str]) -> Iterator[tuple[Side, Side]]:
    first = runs[0]
    if baseline is not None and baseline not in first:
        raise Refusal(
            f"--baseline: {baseline!r} is no run folder and no target of the first run; {suggest(baseline, first)}"
        )
    if len(runs) == 1 and len(first) == 1:
        raise Refusal("that run has one target; give a second run to compare it with")
    if baseline is not None or len(runs) == 1:
        base = first[baseline or next(iter(first))]
        yield from ((base, side) for run in runs for side in run.values() if side is not base)
        return
    for run in runs[1:]:
        shared = [name for name in run if name in first]
        if not shared and len(first) > 1:
            raise Refusal(f"the runs share no target name; choose one with --baseline, of: {', '.join(first)}")
        for name in shared or run:
            yield first[name] if shared else next(iter(first.values())), run[name]
        notes += [
            f"{side.label} has no counterpart and is left out."
            for name, side in (first | run).items()
            if shared and name not in shared
        ]


def _with_parts(base: Side, side: Side, absent: list[str]) -> Iterator[tuple[Side, Side]]:
    """The targets as a whole, and then each page or call against that of its name."""
    before, after = _parts(base), _parts(side)
    yield from ((part, after[name]) for name, part in before.items() if name in after)
    absent += [
        f"{part.label} has no counterpart in {side.label}." for name, part in before.items() if name not in after
    ]


def _parts(side: Side) -> dict[tuple[str, str], Side]:
    whole = replace(side.summary, gates=[gate for gate in side.summary.gates if not gate.part])
    summaries = side.summary.pages | side.summary.calls
    return {("target", ""): side._replace(summary=whole)} | {
        (summaries[name].role, name): Side(f"{side.label}/{name}", folder, side.target, summaries[name])
        for name, folder in parts_of(side.folder, side.target).items()
    }


def _rankings(summaries: dict[str, Summary]) -> Rankings:
    """Online runs rank their targets by expected CTR, and replays by hits per mille."""
    scores, settings = {}, {}
    for run, summary in summaries.items():
        values = {
            name: each.offline.all.per_mille if each.offline else each.ctr.expected
            for name, each in summary.targets.items()
        }
        if len(known := {name: value for name, value in values.items() if value is not None}) > 1:
            scores[run] = dict(sorted(known.items(), key=lambda entry: -entry[1]))
            settings[run] = "offline" if any(each.offline for each in summary.targets.values()) else "online"
    agreement = [Agreement([a, b], rank_agreement(scores[a], scores[b])) for a, b in combinations(scores, 2)]
    return Rankings(scores, settings, agreement)


def _experiment(runs: dict[str, tuple[RunFolder, Summary]], baseline: str | None) -> Experiment | None:
    """Each split run of several days is a period."""
    split = {name: run for name, run in runs.items() if run[1].experiment}
    if not split:
        return None
    counts = pd.concat([daily_counts(summary.targets).assign(period=name) for name, (_, summary) in split.items()])
    systems = list(counts["system"].unique())
    twins = {pair for folder, _ in split.values() for pair in folder.scenario.twins}
    return assess(
        counts,
        baseline if baseline and baseline in systems else systems[0],
        [pair for pair in twins if set(pair) <= set(systems)],
    )
