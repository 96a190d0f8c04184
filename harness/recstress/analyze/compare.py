"""Targets and runs side by side, and the regression gate."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from recstress.analyze import Figures
from recstress.analyze.blame import best_case
from recstress.analyze.differences import cause, condense, differences
from recstress.analyze.experiment import assess
from recstress.analyze.frames import requests_of
from recstress.analyze.gates import worst
from recstress.analyze.significance import rank_agreement
from recstress.analyze.summary import daily_counts, summarise
from recstress.errors import Refusal, suggest
from recstress.records.folder import RunFolder
from recstress.scenario.model import Scenario

_PLAN = ("load", "mix", "world", "assignment", "cold_start")
_WORLD = (*_PLAN, "seed", "clicks")
_CONDITIONS = (*_WORLD, "deadline", "give_up", "faults")
_LATENCY_SHARE = 0.1


@dataclass(frozen=True)
class Margins:
    """How much worse a target must be for it to matter."""

    error_rate: float = 0.005
    latency_ms: float = 10
    ctr_share: float = 0.05

    def of(self, measure: str, baseline: float) -> float:
        if measure == "error_rate":
            return self.error_rate
        return self.ctr_share * baseline if measure == "ctr" else max(self.latency_ms, _LATENCY_SHARE * baseline)


class _Side(NamedTuple):
    label: str
    folder: RunFolder
    target: str
    figures: Figures


def compare(folders: list[RunFolder], baseline: str | None, margins: Margins) -> Figures:
    """With several runs the first is the baseline. One run is gated only if `baseline` names one of its targets."""
    names = [folder.path.resolve().name for folder in folders]
    names = names if len(set(names)) == len(names) else [f"{name} ({number})" for number, name in enumerate(names, 1)]
    summaries = [summarise(folder) for folder in folders]
    runs = [
        {
            target: _Side(f"{name}/{target}" if len(folders) > 1 else target, folder, target, figures)
            for target, figures in summary["targets"].items()
        }
        for name, folder, summary in zip(names, folders, summaries, strict=True)
    ]
    notes: list[str] = []
    pairs = list(_pairs(runs, baseline, notes))
    gated = len(folders) > 1 or baseline is not None
    comparisons = [_compare(*pair, margins if gated else None) for pair in pairs]
    compared = {side.label for pair in pairs for side in pair}
    sides = {side.label: side for run in runs for side in run.values() if side.label in compared}
    problems = [
        f"{label} is inconclusive in its own run, so its figures cannot be relied on."
        for label, side in sides.items()
        if side.figures["verdict"] == "inconclusive"
    ]
    verdict = worst([gate["verdict"] for each in comparisons for gate in each["gates"]])
    for name, folder in zip(names[1:], folders[1:], strict=True):
        if changed := _changed(folders[0].scenario, folder.scenario, _CONDITIONS):
            notes.append(
                f"{name} and {names[0]} had different scenarios ({', '.join(changed)}), which may explain a difference."
                + " Their worlds differ, so CTR is not compared." * bool(set(changed) & set(_WORLD))
            )
    return {
        "verdict": "inconclusive" if problems else verdict if gated else None,
        "problems": problems,
        "notes": notes,
        "deadline_ms": folders[0].scenario.deadline * 1000,
        "targets": {label: side.figures for label, side in sides.items()},
        "comparisons": comparisons,
        "rankings": _rankings(dict(zip(names, summaries, strict=True))),
        "experiment": _experiment(dict(zip(names, zip(folders, summaries, strict=True), strict=True)), baseline),
    }


def _pairs(runs: list[dict[str, _Side]], baseline: str | None, notes: list[str]) -> Iterator[tuple[_Side, _Side]]:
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
        yield from (
            ((first[name], run[name]) for name in shared)
            if shared
            else ((*first.values(), side) for side in run.values())
        )  # type: ignore[misc]
        notes += [
            f"{side.label} has no counterpart and is left out."
            for name, side in (first | run).items()
            if shared and name not in shared
        ]


def _changed(first: Scenario, second: Scenario, keys: tuple[str, ...]) -> list[str]:
    """A file counts by its name alone, since each CI job has a folder of its own."""
    settings = [first.settings(), second.settings()]
    for each in settings:
        for table, key in (("load", "log"), ("world", "catalogue"), ("world", "users")):
            each[table][key] = Path(each[table].get(key, "")).name
    return [key for key in keys if settings[0][key] != settings[1][key]]


def _compare(base: _Side, side: _Side, margins: Margins | None) -> Figures:
    scenario, length = side.folder.scenario, side.folder.scenario.load.length
    paired = not _changed(base.folder.scenario, scenario, _PLAN)
    before = condense(requests_of(base.folder, base.target), base.folder.scenario.load.length)
    requests = requests_of(side.folder, side.target)
    found = differences(before, condense(requests, length), paired)
    if _changed(base.folder.scenario, scenario, _WORLD):  # other readers and articles: CTR would differ for any target
        found = {measure: each for measure, each in found.items() if not measure.startswith("ctr")}
    gates = []
    if margins:
        best = differences(before, condense(best_case(requests, scenario), length), paired)
        for measure in (measure for measure in ("error_rate", "p50", "p95", "ctr") if measure in found):
            margin, sign = margins.of(measure, found[measure]["baseline"]), -1 if measure == "ctr" else 1
            large, at_best = (sign * each[measure]["difference"] > margin for each in (found, best))
            regressed = large and found[measure]["real"]
            verdict = "pass" if not regressed else "fail" if at_best and best[measure]["real"] else "inconclusive"
            gates.append({"name": measure, "margin": margin, "large": large, "verdict": verdict})
    twins = side.folder is base.folder and scenario.are_twins(base.target, side.target)
    return {
        "target": side.label,
        "baseline": base.label,
        "twins": twins,
        "cause": cause(found),
        "measures": found,
        "gates": gates,
    }


def _rankings(summaries: dict[str, Figures]) -> Figures:
    """Online runs rank their targets by expected CTR, and replays by hits per mille."""
    scores, settings = {}, {}
    for run, summary in summaries.items():
        targets = summary["targets"]
        offline = any(each["offline"] for each in targets.values())
        values = {
            name: each["offline"]["all"]["per_mille"] if offline else each["ctr"]["expected"]
            for name, each in targets.items()
        }
        if len(known := {name: value for name, value in values.items() if value is not None}) > 1:
            scores[run], settings[run] = (
                dict(sorted(known.items(), key=lambda entry: -entry[1])),
                "offline" if offline else "online",
            )
    agreement = [{"runs": [a, b], "tau": rank_agreement(scores[a], scores[b])} for a, b in combinations(scores, 2)]
    return {"scores": scores, "settings": settings, "agreement": agreement}


def _experiment(runs: dict[str, tuple[RunFolder, Figures]], baseline: str | None) -> Figures | None:
    """Each split run of several days is a period."""
    split = {name: run for name, run in runs.items() if run[1]["experiment"]}
    if not split:
        return None
    counts = pd.concat([daily_counts(summary["targets"]).assign(period=name) for name, (_, summary) in split.items()])
    systems = list(counts["system"].unique())
    twins = {pair for folder, _ in split.values() for pair in folder.scenario.twins}
    return assess(
        counts,
        baseline if baseline and baseline in systems else systems[0],
        [pair for pair in twins if set(pair) <= set(systems)],
    )
