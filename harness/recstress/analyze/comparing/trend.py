"""Many runs of one scenario, as a series for each measure, with the runs at which it changed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import Struct

from recstress.analyze.comparing.compare import CONDITIONS, run_names
from recstress.analyze.comparing.regression import changed
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.measure import Estimate, Margins, Measure
from recstress.analyze.run.summary import Summary, summarise
from recstress.analyze.run.target import with_parts
from recstress.analyze.statistics.change_points import FEWEST_BEFORE, lone_step, steps
from recstress.errors import Refusal
from recstress.records.folder import RunFolder
from recstress.verdict import Verdict

MAX_RUNS = 1000
_CHANCE = 0.02  # of a false change in any of a target's measures
_CHANCE_OF_NEWEST = 0.002  # that the newest run stands out in any of them
_LATENCY_SHARE, _LATENCY_MS, _LEAST_SHARE = 0.1, 0.5, 0.05
_WATCHED = [each for name, each in MEASURES.items() if each.margin or name in ("p99", "degraded", "commonest")]


class TrendRun(Struct, frozen=True):
    name: str
    started: str
    tags: dict[str, str]
    verdict: Verdict


class Change(Struct, frozen=True):
    target: str
    measure: str
    run: str  # the first at the new level
    tags: dict[str, str]
    before: float
    after: float
    worse: bool
    scenario_changed: list[str]  # the keys in which that run's scenario differs from the one before
    confirmed: bool  # false if only the newest run shows it


class Trend(Struct, frozen=True):
    runs: list[TrendRun]
    series: dict[str, dict[str, list[Estimate | None]]]  # by target and measure, an entry for each run
    changes: list[Change]
    notes: list[str]
    left_out: int  # the folders that could not be read, and the targets' runs that could not be trusted


def _matters(measure: Measure, before: float, after: float) -> bool:
    if measure.unit == "ms":  # finer than `compare`, since many runs show what one pair cannot
        return abs(after - before) > max(_LATENCY_SHARE * min(before, after), _LATENCY_MS)
    margins = [measure.margin(Margins(), each) for each in (before, after)] if measure.margin else [_LEAST_SHARE]
    return abs(after - before) > min(margins)


def _readable(
    paths: Sequence[Path], announce: Callable[[str], None], notes: list[str]
) -> list[tuple[RunFolder, Summary]]:
    """In the order in which they started. A folder that is damaged is left out, with a note."""
    found = []
    for number, path in enumerate(paths, 1):
        announce(f"{path.resolve().name} ({number} of {len(paths)})")
        try:
            folder = RunFolder.open(path)
            found.append((folder, summarise(RunFolder(path, folder.manifest))))  # a copy, so its catalogue is not kept
        except Refusal as refusal:
            notes.append(f"{path} is left out: {refusal}.")
    if len(found) < 2:
        raise Refusal(f"a trend takes at least 2 runs that can be read. {notes[0]}")
    return sorted(found, key=lambda run: run[0].manifest.started)


def trend(paths: Sequence[Path], announce: Callable[[str], None]) -> Trend:
    if not 2 <= len(paths) <= MAX_RUNS:
        raise Refusal(f"a trend takes 2 to {MAX_RUNS:,} run folders")
    runs, series, notes = list[TrendRun](), dict[str, dict[str, list[Estimate | None]]](), list[str]()
    readable = _readable(paths, announce, notes)
    folders = [folder for folder, _ in readable]
    for place, (name, (folder, summary)) in enumerate(zip(run_names(folders), readable, strict=True)):
        runs.append(TrendRun(name, folder.manifest.started, summary.tags, summary.verdict))
        for target, figures in summary.targets.items():
            if not figures.trusted or target in folder.manifest.stopped_early:
                notes.append(f"{target} is left out for {name}, where its run was incomplete or could not be trusted.")
                continue
            for part, each in with_parts({target: figures}).items():
                for key, measure in MEASURES.items():
                    absent = Estimate(0.0) if not measure.always_shown and measure.compared else None
                    found = each.measures.get(key, absent)
                    entries = series.setdefault(part, {}).setdefault(key, [None] * len(folders))
                    entries[place] = found if found and found.value is not None else None
    series = {
        target: {
            key: entries
            for key, entries in its.items()
            if key == "error_rate" or any(each and each.value for each in entries)
        }
        for target, its in series.items()
    }
    left_out = len(notes)
    if len(folders) <= FEWEST_BEFORE:
        notes.append(f"A small change shows only with {FEWEST_BEFORE} runs before it.")
    changes = [each for target, its in series.items() for each in _changes(target, its, runs, folders)]
    order = [run.name for run in runs]
    return Trend(
        runs, series, sorted(changes, key=lambda each: (-order.index(each.run), not each.worse)), notes, left_out
    )


def _changes(
    target: str, series: dict[str, list[Estimate | None]], runs: list[TrendRun], folders: Sequence[RunFolder]
) -> Iterator[Change]:
    watched = [measure for measure in _WATCHED if measure.name in series]
    for measure in watched:
        known = {place: each for place, each in enumerate(series[measure.name]) if each}
        values = np.array([each.value for each in known.values()], float)
        errors = np.array([np.ptp(each.interval or [0]) / 4 for each in known.values()])
        places = list(known)
        found = steps(values, errors, partial(_matters, measure), _CHANCE / len(watched))
        since = found[-1].at if found else 0
        if len(known) - since > 1 and places[-1] == len(runs) - 1:
            step = lone_step(values[since:-1], values[-1], errors[since:])._replace(at=len(known) - 1)
            beyond_noise = step.chance < _CHANCE_OF_NEWEST / len(watched) and _matters(measure, step.before, step.after)
            if beyond_noise or _far_from_all(measure, list(known.values())[since:]):
                found.append(step)
        for step in found:
            last, first = places[step.at - 1], places[step.at]
            keys = sorted(changed(folders[last], folders[first], tuple(set(CONDITIONS) - {"seed"})))
            worse = (step.after < step.before) == measure.higher_is_better
            run, confirmed = runs[first], step.at < len(known) - 1
            yield Change(target, measure.name, run.name, run.tags, step.before, step.after, worse, keys, confirmed)


def _far_from_all(measure: Measure, estimates: list[Estimate]) -> bool:
    """Whether the last lies as far from each of the others as would fail `compare`. That takes no series."""
    low, high = _ends(estimates[-1])
    gaps = []
    for earlier in estimates[:-1]:
        earlier_low, earlier_high = _ends(earlier)
        margin = measure.margin(Margins(), earlier.value or 0) if measure.margin else _LEAST_SHARE
        gaps.append(((low - earlier_high) / max(margin, 1e-9), (earlier_low - high) / max(margin, 1e-9)))
    return bool((np.min(gaps, axis=0) > 1).any())


def _ends(estimate: Estimate) -> list[float]:
    return estimate.interval or [estimate.value or 0] * 2
