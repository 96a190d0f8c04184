"""`compare`, `trend`, `export`, `score` and `ctr`: commands that read results and send no load."""

import gzip
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TextIO

import recstress.analyze.comparing.compare
import recstress.analyze.comparing.trend
from recstress.analyze.cost.hit_matching import Rules
from recstress.analyze.cost.scoring import score_files
from recstress.analyze.live_experiments.experiment import assess
from recstress.analyze.measures.measure import Margins
from recstress.cli.arguments import given_reading
from recstress.cli.output import deliver, folder_for
from recstress.errors import Refusal
from recstress.export import write_csv, write_log, write_predictions
from recstress.logs.experiment_counts import read_counts
from recstress.records.folder import RunFolder
from recstress.records.parts import part_named
from recstress.report.documents.comparison import compare_document
from recstress.report.documents.experiment import experiment_document
from recstress.report.documents.score import score_document
from recstress.report.documents.trend import trend_document
from recstress.report.renderers.terminal import say
from recstress.scenario.units import seconds


def compare(given: Namespace) -> int:
    paths = list(map(Path, given.runs))
    baseline = given.baseline
    if baseline and (Path(baseline) / "manifest.json").exists():
        others = [path for path in paths if path.resolve() != Path(baseline).resolve()]
        paths = [Path(baseline), *(others or paths)]
        baseline = None  # so the first run is the baseline
    folders = list(map(RunFolder.open, paths))
    result = recstress.analyze.comparing.compare.compare(folders, baseline, Margins(), _margins(given), given.target)
    with folder_for("compare", given.out) as folder:
        return deliver(compare_document(result), given, result, folder)


def _margins(given: Namespace) -> dict[str, float]:
    """Those that the options set, by their names among the `Margins`."""
    in_percent = {
        "error_rate": given.error_margin,
        "ctr_share": given.ctr_margin,
        "lists_share": given.lists_margin,
        "changed_share": given.change_margin,
    }
    margins = {name: value / 100 for name, value in in_percent.items() if value is not None}
    others = {"latency_ms": given.latency_margin, "least_overlap": given.least_overlap}
    return margins | {name: value for name, value in others.items() if value is not None}


def trend(given: Namespace) -> int:
    paths = {Path(run).resolve(): run for run in given.runs}  # one that is named twice would count twice
    result = recstress.analyze.comparing.trend.trend(list(map(Path, paths.values())), partial(say, stderr=True))
    with folder_for("trend", given.out) as folder:
        return deliver(trend_document(result), given, result, folder)


def export(given: Namespace) -> int:
    folder = RunFolder.open(given.run)
    if given.predictions:
        folder, target = part_named(folder, given.target)
        if calls := folder.scenario.target_named(target).calls:
            raise Refusal(f"{target} has several calls; name one, as in --target {target}/{next(iter(calls))}")
        _write_new(given.predictions, partial(write_predictions, folder, target))
    elif given.csv:
        _write_new(given.csv, partial(write_csv, folder))
    else:
        _write_new(given.log, partial(write_log, folder))
    return 0


def _write_new(path: Path, write: Callable[[TextIO], object]) -> None:
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        file = opener(path, "xt", encoding="utf-8", newline="")
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from None
    try:
        with file:
            write(file)
    except BaseException:
        path.unlink()  # half a file would pass for a whole one
        raise
    say(f"Wrote {path}")


def score(given: Namespace) -> int:
    def milliseconds(option: str, text: str) -> float:
        try:
            return seconds(text) * 1000
        except ValueError as error:
            raise Refusal(f"{option}: {error}") from None

    deadline_ms = milliseconds("--deadline", given.deadline)
    window_ms = round(milliseconds("--window", given.window))
    rules = Rules(deadline_ms, given.slots, window_ms)
    figures = score_files(given.predictions, given.log, given_reading(given), rules)
    return deliver(score_document(figures), given, figures, None)


def ctr(given: Namespace) -> int:
    counts, notes = read_counts(given.counts, given.encoding)
    figures = assess(counts, given.baseline, given.twins, notes)
    destination = folder_for("ctr", given.out) if given.out else nullcontext()
    with destination as folder:
        return deliver(experiment_document(figures, given.counts.name), given, figures, folder)
