"""Many runs of one scenario, as a series for each measure, with the runs at which it changed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from recstress.analyze.comparing.compare import CONDITIONS, run_names
from recstress.analyze.comparing.pairing import differing_keys
from recstress.analyze.measures import MEASURES
from recstress.analyze.measures.hits import KNEW_THE_VIEWS
from recstress.analyze.measures.measure import Estimate, Margins, Measure
from recstress.analyze.run.summary import Summary, summarise
from recstress.analyze.run.target import TargetSummary, with_parts
from recstress.analyze.statistics.change_points import FEWEST_BEFORE, Step, lone_step, steps
from recstress.analyze.statistics.intervals import reach_of
from recstress.errors import Refusal
from recstress.records.folder import RunFolder
from recstress.verdict import Verdict

MAX_RUNS = 1000
_CHANCE = 0.02  # of a false change in any of a target's measures
_CHANCE_OF_NEWEST = 0.002  # that the newest run stands out in any of them
_LATENCY_SHARE = 0.1
_LATENCY_MS = 0.5
_LEAST_SHARE = 0.05  # the margin of a measure that has none
_WATCHED = [measure for measure in MEASURES.values() if measure.margin or measure.watched]
_CONDITIONS_BUT_SEED = sorted(set(CONDITIONS) - {"seed"})

Series = dict[str, list[Estimate | None]]  # by measure, an entry for each run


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
    series: dict[str, Series]  # by target
    changes: list[Change]
    notes: list[str]
    left_out: int  # the folders that could not be read, and the targets' runs that could not be trusted


class _Run(NamedTuple):
    folder: RunFolder
    summary: Summary


def trend(paths: Sequence[Path], announce: Callable[[str], None]) -> Trend:
    if not 2 <= len(paths) <= MAX_RUNS:
        raise Refusal(f"a trend takes 2 to {MAX_RUNS:,} run folders")
    notes: list[str] = []
    readable = _readable(paths, announce, notes)
    folders = [run.folder for run in readable]
    runs = [
        TrendRun(name, run.folder.manifest.started, run.summary.tags, run.summary.verdict)
        for name, run in zip(run_names(folders), readable, strict=True)
    ]

    figures: dict[str, dict[int, TargetSummary]] = {}  # by target or part, and then by the place of the run
    for place, run in enumerate(readable):
        for target, summary in run.summary.targets.items():
            if not summary.trusted or target in run.folder.manifest.stopped_early:
                name = runs[place].name
                notes.append(f"{target} is left out for {name}, where its run was incomplete or could not be trusted.")
                continue
            for label, each in with_parts({target: summary}).items():
                figures.setdefault(label, {})[place] = each
    series = {label: _series(by_place, len(runs)) for label, by_place in figures.items()}
    left_out = len(notes)
    for label, by_place in figures.items():
        if knowing := [runs[place].name for place, each in by_place.items() if each.leftover]:
            notes.append(f"The hits of {label} are left out for {', '.join(knowing)}, as {KNEW_THE_VIEWS.reason}.")
    if len(runs) <= FEWEST_BEFORE:
        notes.append(f"A small change shows only with {FEWEST_BEFORE} runs before it.")

    changes: list[Change] = []
    for label, its_series in series.items():
        changes += _changes(label, its_series, runs, folders)
    order = [run.name for run in runs]
    changes.sort(key=lambda change: (-order.index(change.run), not change.worse))
    return Trend(runs, series, changes, notes, left_out)


def _readable(paths: Sequence[Path], announce: Callable[[str], None], notes: list[str]) -> list[_Run]:
    """In the order in which they started. A folder that is damaged is left out, with a note."""
    found = []
    for number, path in enumerate(paths, 1):
        announce(f"{path.resolve().name} ({number} of {len(paths)})")
        try:
            folder = RunFolder.open(path)
            summary = summarise(RunFolder(path, folder.manifest))  # of a copy, so that its catalogue is not kept
            found.append(_Run(folder, summary))
        except Refusal as refusal:
            notes.append(f"{path} is left out: {refusal}.")
    if len(found) < 2:
        raise Refusal(f"a trend takes at least 2 runs that can be read. {notes[0]}")
    return sorted(found, key=lambda run: run.folder.manifest.started)


def _series(by_place: dict[int, TargetSummary], runs: int) -> Series:
    series = {}
    for name, measure in MEASURES.items():
        entries = [_entry(measure, by_place.get(place)) for place in range(runs)]
        if measure.in_every_table or any(each and each.value for each in entries):
            series[name] = entries
    return series


def _entry(measure: Measure, target: TargetSummary | None) -> Estimate | None:
    if target is None:
        return None
    found = target.measures.get(measure.name)
    if found is None:
        left_out_as_zero = measure.compared and not measure.always_shown
        return Estimate(0.0) if left_out_as_zero else None
    return None if found.value is None else found


def _changes(target: str, series: Series, runs: list[TrendRun], folders: Sequence[RunFolder]) -> Iterator[Change]:
    watched = [measure for measure in _WATCHED if measure.name in series]
    for measure in watched:
        entries = series[measure.name]
        places = [place for place, each in enumerate(entries) if each]
        for step in _steps(measure, entries, len(watched)):
            last_before = places[step.at - 1]
            first_after = places[step.at]
            yield Change(
                target=target,
                measure=measure.name,
                run=runs[first_after].name,
                tags=runs[first_after].tags,
                before=step.before,
                after=step.after,
                worse=(step.after < step.before) == measure.higher_is_better,
                scenario_changed=differing_keys(folders[last_before], folders[first_after], _CONDITIONS_BUT_SEED),
                confirmed=step.at < len(places) - 1,
            )


def _steps(measure: Measure, entries: list[Estimate | None], measures: int) -> list[Step]:
    """Among the runs that have the figure. The chance of a false one is shared out among so many `measures`."""
    known = [each for each in entries if each]
    values = np.array([each.value for each in known], float)
    errors = np.array([reach_of(each.interval) / 2 for each in known])
    found = steps(values, errors, partial(_matters, measure), _CHANCE / measures)
    since = found[-1].at if found else 0
    if entries[-1] and len(known) - since > 1:
        step = lone_step(values[since:-1], values[-1], errors[since:])._replace(at=len(known) - 1)
        beyond_noise = step.chance < _CHANCE_OF_NEWEST / measures and _matters(measure, step.before, step.after)
        if beyond_noise or _far_from_all(measure, known[-1], known[since:-1]):
            found.append(step)
    return found


def _margin(measure: Measure, baseline: float) -> float:
    return measure.margin(Margins(), baseline) if measure.margin else _LEAST_SHARE


def _matters(measure: Measure, before: float, after: float) -> bool:
    if measure.unit == "ms":  # finer than `compare`, since many runs show what one pair cannot
        return abs(after - before) > max(_LATENCY_SHARE * min(before, after), _LATENCY_MS)
    return abs(after - before) > min(_margin(measure, before), _margin(measure, after))


def _far_from_all(measure: Measure, newest: Estimate, earlier: list[Estimate]) -> bool:
    """Whether it lies as far from each earlier one as would fail `compare`. That takes no series."""
    low, high = _ends(newest)
    above_all = below_all = True
    for each in earlier:
        its_low, its_high = _ends(each)
        margin = max(_margin(measure, each.value or 0), 1e-9)
        above_all &= low - its_high > margin
        below_all &= its_low - high > margin
    return above_all or below_all


def _ends(estimate: Estimate) -> list[float]:
    value = estimate.value or 0
    return estimate.interval or [value, value]
