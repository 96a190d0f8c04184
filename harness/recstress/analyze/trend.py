"""Many runs of one scenario, as a series for each measure, with the runs at which it changed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from recstress.analyze.changes import FEWEST_AFTER, FEWEST_BEFORE, steps
from recstress.analyze.compare import CONDITIONS, run_names
from recstress.analyze.measure import Estimate, Margins, Measure
from recstress.analyze.measures import MEASURES
from recstress.analyze.regression import changed
from recstress.analyze.summary import summarise
from recstress.analyze.target import with_parts
from recstress.errors import Refusal
from recstress.records.folder import RunFolder
from recstress.verdict import Verdict

MAX_RUNS = 1000
_CHANCE = 0.02  # of a false change in any of a target's measures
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


class Trend(Struct, frozen=True):
    runs: list[TrendRun]
    series: dict[str, dict[str, list[Estimate | None]]]  # by target and measure, an entry for each run
    changes: list[Change]
    notes: list[str]


def _matters(measure: Measure, before: float, after: float) -> bool:
    if measure.unit == "ms":  # finer than `compare`, since many runs show what one pair cannot
        return abs(after - before) > max(_LATENCY_SHARE * min(before, after), _LATENCY_MS)
    margins = [measure.margin(Margins(), each) for each in (before, after)] if measure.margin else [_LEAST_SHARE]
    return abs(after - before) > min(margins)


def trend(folders: Sequence[RunFolder], announce: Callable[[str], None]) -> Trend:
    """The runs are put in the order in which they started."""
    if not 2 <= len(folders) <= MAX_RUNS:
        raise Refusal(f"a trend takes 2 to {MAX_RUNS:,} run folders")
    folders = sorted(folders, key=lambda folder: folder.manifest.started)
    runs, series, notes = list[TrendRun](), dict[str, dict[str, list[Estimate | None]]](), list[str]()
    for place, (name, folder) in enumerate(zip(run_names(folders), folders, strict=True)):
        announce(f"{name} ({place + 1} of {len(folders)})")
        summary = summarise(RunFolder(folder.path, folder.manifest))  # so that its catalogue is not kept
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
    if len(folders) < FEWEST_BEFORE + FEWEST_AFTER:
        notes.append(f"A change shows only with {FEWEST_BEFORE} runs before it and {FEWEST_AFTER} after it.")
    changes = [each for target, its in series.items() for each in _changes(target, its, runs, folders)]
    order = [run.name for run in runs]
    return Trend(runs, series, sorted(changes, key=lambda each: (-order.index(each.run), not each.worse)), notes)


def _changes(
    target: str, series: dict[str, list[Estimate | None]], runs: list[TrendRun], folders: Sequence[RunFolder]
) -> Iterator[Change]:
    watched = [measure for measure in _WATCHED if measure.name in series]
    for measure in watched:
        known = {place: each for place, each in enumerate(series[measure.name]) if each}
        values = np.array([each.value for each in known.values()], float)
        errors = np.array([np.ptp(each.interval or [0]) / 4 for each in known.values()])
        places = list(known)
        for step in steps(values, errors, partial(_matters, measure), _CHANCE / len(watched)):
            last, first = places[step.at - 1], places[step.at]
            keys = changed(folders[last].scenario, folders[first].scenario, tuple(set(CONDITIONS) - {"seed"}))
            worse = (step.after < step.before) == measure.higher_is_better
            yield Change(
                target, measure.name, runs[first].name, runs[first].tags, step.before, step.after, worse, sorted(keys)
            )
