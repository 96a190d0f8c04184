"""Targets and runs side by side."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from recstress.analyze.comparing.baseline import Baseline
from recstress.analyze.comparing.own_gates import own_failures
from recstress.analyze.comparing.pairing import Pairing, Side, differing_keys
from recstress.analyze.comparing.regression import GatedComparison
from recstress.analyze.live_experiments.experiment import Experiment, assess
from recstress.analyze.live_experiments.significance import rank_agreement
from recstress.analyze.measures.measure import SAME_TRAFFIC, WORLD, Margins
from recstress.analyze.run.summary import Summary, daily_counts, summarise
from recstress.analyze.run.target import TargetSummary
from recstress.errors import Refusal, suggest
from recstress.records.folder import RunFolder
from recstress.records.parts import parts_of
from recstress.taxonomy import failures_among, status_name
from recstress.verdict import Verdict, worst

CONDITIONS = (*WORLD, "deadline", "give_up", "faults", "warm_up")
_USUAL = Margins()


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
    warm_up_s: float
    targets: dict[str, TargetSummary]
    comparisons: list[GatedComparison]
    rankings: Rankings
    experiment: Experiment | None


class _Run(NamedTuple):
    name: str
    folder: RunFolder
    summary: Summary
    sides: dict[str, Side]  # by target


class _Pairings(NamedTuple):
    found: list[Pairing]
    unmatched: list[str]  # a sentence for each side that has no counterpart


class _Tolerance(NamedTuple):
    margins: Margins
    options: Mapping[str, float]

    def margins_of(self, candidate: Side) -> Margins:
        scenario = candidate.folder.whole.scenario
        given = scenario.compare.given() | scenario.target_named(candidate.target).compare.given()
        return dataclasses.replace(self.margins, **given | dict(self.options))


def run_names(folders: Sequence[RunFolder]) -> list[str]:
    names = [folder.path.resolve().name for folder in folders]
    if len(set(names)) == len(names):
        return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]


def compare(
    folders: list[RunFolder],
    baseline: str | None,
    margins: Margins,
    options: Mapping[str, float] | None = None,
    targets: Sequence[str] = (),
) -> Compared:
    """With several runs the first is the baseline. One run is gated if it is mirrored, or `baseline` names a target.

    A candidate's scenario overrides the `margins`, and `options` override both. With `targets`, only those are judged.
    """
    return compare_runs(folders, list(map(summarise, folders)), baseline, margins, options, targets)


def compare_runs(
    folders: list[RunFolder],
    summaries: list[Summary],
    baseline: str | None = None,
    margins: Margins = _USUAL,
    options: Mapping[str, float] | None = None,
    targets: Sequence[str] = (),
) -> Compared:
    """The same, for runs that are already summarised."""
    runs = _runs(folders, summaries)
    mirrored = len(runs) == 1 and folders[0].scenario.mirrored
    gated = len(runs) > 1 or baseline is not None or mirrored
    wholes = _pair_targets(runs, baseline)
    twins = _twins(wholes.found, runs[0])
    chosen = _chosen(wholes.found, targets, twins if gated else [])
    parts = _pair_parts(chosen)
    tolerance = _Tolerance(margins, options or {}) if gated else None
    comparisons = _comparisons(parts.found, _pair_parts(twins).found, tolerance)
    sides = _sides_in(chosen, runs)

    problems = [_is_inconclusive(side) for side in sides if not side.summary.trusted]
    problems += _broken_baselines(chosen)
    notes = list(wholes.unmatched)
    if gated:
        problems += parts.unmatched
    else:
        notes += parts.unmatched
    for side in sides:
        if side.target in side.folder.manifest.stopped_early:
            problems.append(f"{side.label} was stopped early, so its figures are not those of the whole run.")
    # An undecided gate of one run is no excuse for what the comparison finds.
    if not mirrored and not any(comparison.with_verdict(Verdict.FAIL) for comparison in comparisons):
        undecided = [side for side in sides if side.summary.trusted and side.summary.verdict is Verdict.INCONCLUSIVE]
        problems += map(_is_inconclusive, undecided)
    for run in runs[1:]:
        if note := _about_scenarios(runs[0], run):
            notes.append(note)

    return Compared(
        verdict=_verdict(comparisons, problems, gated),
        problems=problems,
        notes=notes,
        deadline_ms=folders[0].scenario.deadline * 1000,
        warm_up_s=folders[-1].scenario.warm_up,
        targets={side.label: side.summary for side in sides},
        comparisons=comparisons,
        rankings=_rankings(runs),
        experiment=_experiment(runs, baseline),
    )


def _runs(folders: list[RunFolder], summaries: list[Summary]) -> list[_Run]:
    runs = []
    for name, folder, summary in zip(run_names(folders), folders, summaries, strict=True):
        prefix = f"{name}/" if len(folders) > 1 else ""
        sides = {target: Side(prefix + target, folder, target, figures) for target, figures in summary.targets.items()}
        runs.append(_Run(name, folder, summary, sides))
    return runs


def _pair_targets(runs: list[_Run], baseline: str | None) -> _Pairings:
    first = runs[0].sides
    if baseline is not None and baseline not in first:
        raise Refusal(
            f"--baseline: {baseline!r} is no run folder and no target of the first run; {suggest(baseline, first)}"
        )
    if len(runs) == 1 and len(first) == 1:
        raise Refusal("that run has one target; give a second run to compare it with")
    base = first[baseline or next(iter(first))]
    pairings = _Pairings([], [])
    if baseline is not None or len(runs) == 1:
        for run in runs:
            pairings.found.extend(Pairing(base, side) for side in run.sides.values() if side is not base)
        return pairings

    for run in runs[1:]:
        shared = [name for name in run.sides if name in first]
        if shared:
            pairings.found.extend(Pairing(first[name], run.sides[name]) for name in shared)
            for name, side in (first | run.sides).items():
                if name not in shared:
                    pairings.unmatched.append(f"{side.label} has no counterpart and is left out.")
        elif len(first) == 1:
            pairings.found.extend(Pairing(base, side) for side in run.sides.values())
        else:
            raise Refusal(f"the runs share no target name; choose one with --baseline, of: {', '.join(first)}")
    return pairings


def _twins(pairings: list[Pairing], first: _Run) -> list[Pairing]:
    """Each baseline that has a twin in its own run, with that twin."""
    found = []
    for base in dict.fromkeys(pairing.baseline for pairing in pairings):
        twins = [side for side in first.sides.values() if first.folder.scenario.are_twins(base.target, side.target)]
        found += [Pairing(base, twin) for twin in twins[:1]]
    return found


def _chosen(pairings: list[Pairing], targets: Sequence[str], twins: list[Pairing]) -> list[Pairing]:
    """Each of the `targets` is NAME or RUN/NAME. A twin is judged only if it is named, or there is no other."""
    names = list(dict.fromkeys(name for each in pairings for name in (each.other.target, each.other.label)))
    for name in targets:
        if name not in names:
            raise Refusal(f"--target: {name!r} is not among those held against a baseline; {suggest(name, names)}")
    if targets:
        return [pairing for pairing in pairings if pairing.other.target in targets or pairing.other.label in targets]
    floors = [twin.other for twin in twins]
    return [pairing for pairing in pairings if pairing.other not in floors] or pairings


def _pair_parts(wholes: list[Pairing]) -> _Pairings:
    """The targets as a whole, and then each page or call against that of its name."""
    pairings = _Pairings([], [])
    for whole in wholes:
        others = _parts(whole.other)
        for key, part in _parts(whole.baseline).items():
            if key in others:
                pairings.found.append(Pairing(part, others[key]))
            else:
                pairings.unmatched.append(f"{part.label} has no counterpart in {whole.other.label}.")
    return pairings


def _parts(side: Side) -> dict[tuple[str, str], Side]:
    """By role and name. The whole keeps only the gates that are no part's."""
    whole = replace(side.summary, gates=[gate for gate in side.summary.gates if not gate.part])
    found = {("target", ""): Side(side.label, side.folder, side.target, whole)}
    summaries = side.summary.pages | side.summary.calls
    for name, folder in parts_of(side.folder, side.target).items():
        summary = summaries[name]
        found[summary.role, name] = Side(f"{side.label}/{name}", folder, side.target, summary)
    return found


def _comparisons(pairings: list[Pairing], twins: list[Pairing], tolerance: _Tolerance | None) -> list[GatedComparison]:
    """In the order of their baselines, so that each of those is read once. With no `tolerance`, nothing is gated."""
    twin_of = {twin.baseline.label: twin.other for twin in twins}
    by_baseline: dict[str, list[Pairing]] = {}
    for pairing in pairings:
        by_baseline.setdefault(pairing.baseline.label, []).append(pairing)
    comparisons = []
    for label, group in by_baseline.items():
        baseline = Baseline(group[-1].baseline, twin_of.get(label))
        for pairing in group:
            margins = tolerance.margins_of(pairing.other) if tolerance else None
            comparisons.append(baseline.compare(pairing.other, margins))
    return comparisons


def _sides_in(pairings: list[Pairing], runs: list[_Run]) -> list[Side]:
    """In the order of the runs."""
    paired = {pairing.baseline for pairing in pairings} | {pairing.other for pairing in pairings}
    sides = []
    for run in runs:
        sides += [side for side in run.sides.values() if side in paired]
    return sides


def _is_inconclusive(side: Side) -> str:
    reason = next(iter(side.summary.problems), "")
    return f"{side.label} is inconclusive in its own run, so its figures cannot be relied on. {reason}".strip()


def _broken_baselines(pairings: list[Pairing]) -> Iterator[str]:
    """A mirrored run's verdict leaves out the baseline's own gates, so nothing else would tell."""
    for side in dict.fromkeys(pairing.baseline for pairing in pairings if pairing.mirrored):
        failed = own_failures(side.summary)
        if failed > 0.5:
            yield f"The baseline {side.label} failed {failed:.0%} of its requests{_cause_and_remedy(side.summary)}"


def _cause_and_remedy(target: TargetSummary) -> str:
    if target.mostly_late:
        return ", most of which were late. Lower the rate, or raise the deadline."
    cause = ""
    if 2 * target.own_reasons.get("http_status", 0) > target.failed:
        commonest, *_ = failures_among(target.statuses)
        cause = f", most with {status_name(commonest)}"
    return f"{cause}. Check its address, headers and calls: `recstress check` shows one request and its reply."


def _about_scenarios(first: _Run, run: _Run) -> str | None:
    keys = differing_keys(first.folder, run.folder, CONDITIONS)
    if not keys:
        return None
    note = f"{run.name} and {first.name} had different scenarios ({', '.join(keys)}), which may explain a difference."
    if set(keys) & set(WORLD):
        note += " Their worlds differ, so CTR is not compared."
    if set(keys) & set(SAME_TRAFFIC):
        note += " Nor are hits, coverage and new items."
    return note


def _verdict(comparisons: list[GatedComparison], problems: list[str], gated: bool) -> Verdict | None:
    if problems:
        return Verdict.INCONCLUSIVE
    if not gated:
        return None
    return worst(gate.verdict for comparison in comparisons for gate in comparison.gates)


def _rankings(runs: list[_Run]) -> Rankings:
    """Online runs rank their targets by expected CTR, and replays by hits per mille."""
    scores = {}
    settings = {}
    for run in runs:
        targets = run.summary.targets
        known = {}
        for name, target in targets.items():
            score = target.offline.all.per_mille if target.offline else target.ctr.expected
            if score is not None and not target.knew_the_views:
                known[name] = score
        if len(known) > 1:
            scores[run.name] = {name: known[name] for name in sorted(known, key=known.__getitem__, reverse=True)}
            settings[run.name] = "offline" if any(target.offline for target in targets.values()) else "online"
    agreement = [Agreement([a, b], rank_agreement(scores[a], scores[b])) for a, b in combinations(scores, 2)]
    return Rankings(scores, settings, agreement)


def _experiment(runs: list[_Run], baseline: str | None) -> Experiment | None:
    """Each split run of several days is a period."""
    split = [run for run in runs if run.summary.experiment]
    if not split:
        return None
    counts = pd.concat([daily_counts(run.summary.targets).assign(period=run.name) for run in split])
    systems = list(counts["system"].unique())
    twins = {pair for run in split for pair in run.folder.scenario.twins}
    return assess(
        counts,
        baseline if baseline and baseline in systems else systems[0],
        [pair for pair in twins if set(pair) <= set(systems)],
    )
