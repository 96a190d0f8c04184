"""recstress from Python. Load is driven in other processes, so gevent never patches the caller's."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from msgspec.structs import replace

from recstress.analyze.comparing.compare import Compared
from recstress.analyze.comparing.release import judge_release, with_release
from recstress.analyze.loading.added_columns import AddedColumns
from recstress.analyze.loading.frames import Records
from recstress.analyze.run.breakdown import breakdown
from recstress.analyze.run.summary import Summary, summarise
from recstress.records.folder import RunFolder, as_builtins
from recstress.records.parts import part_named
from recstress.report.document import Document
from recstress.report.documents.comparison import release_document
from recstress.report.documents.run import run_document
from recstress.report.renderers.files import write_document
from recstress.report.sentences.findings import sentences
from recstress.report.sentences.release_story import story
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import read_scenario
from recstress.supervise.options import Options
from recstress.supervise.start import recorded
from recstress.supervise.workers import WorkerOptions


class Run:
    """A run folder. Its figures are worked out from the records when first asked for."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.path = folder.path

    @cached_property
    def _of_each_target(self) -> Summary:
        return summarise(self._folder)

    @cached_property
    def _release(self) -> Compared | None:
        return judge_release(self._folder, self._of_each_target)

    @cached_property
    def _summary(self) -> Summary:
        return with_release(self._of_each_target, self._release) if self._release else self._of_each_target

    @cached_property
    def summary(self) -> dict[str, Any]:
        """As in `summary.json`."""
        return dict(as_builtins(self._summary))

    @cached_property
    def records(self) -> pd.DataFrame:
        """A row for each message."""
        return AddedColumns(self._folder).add_to(self._folder.records())

    @property
    def verdict(self) -> str:
        return self._summary.verdict.value

    @property
    def findings(self) -> list[str]:
        found = sentences(self._summary, self._folder.scenario)
        of_the_release = story(self._release).opening.happened if self._release else []
        return [*self._summary.problems, *of_the_release, *found.every]

    @cached_property
    def document(self) -> Document:
        if not self._release:
            return run_document(self._folder, self._summary)
        figures = replace(self._of_each_target, comparisons=self._summary.comparisons)
        return release_document(run_document(self._folder, figures), self._release)

    def by(self, column: str, target: str | None = None) -> pd.DataFrame:
        """A target's errors and latency for each value of a column.

        That is `phase`, `publisher`, `day`, `hour`, `time`, `user`, `item`, `call`, `history`, `labels.NAME`, or
        `user.COLUMN` or `item.COLUMN` for a column of the users or the catalogue.
        One call or page of a target is named as TARGET/NAME.
        """
        records = Records.of(*part_named(self._folder, target), one_by_one=True)
        return breakdown(records.with_warm_up if column == "phase" else records, column)

    def write_reports(self) -> None:
        write_document(self.path, self.document, "summary.json", self._summary)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


def load_run(path: str | Path) -> Run:
    return Run(RunFolder.open(path))


def run_scenario(
    scenario: str | Path = "smoke",
    target: str | Sequence[str] = (),
    *,
    out: str | Path | None = None,
    seed: int | None = None,
    rate: float | None = None,
    duration: str | None = None,
    replay: str | Path | None = None,
    speed: float | None = None,
    workers: int = 1,
    tags: Mapping[str, str] | None = None,
) -> Run:
    """`recstress run`, without the output. Raises `Refusal` where the command would exit with 2."""
    targets = [target] if isinstance(target, str) else list(target)
    overrides = Overrides(targets, seed, rate, duration, str(replay) if replay else None, speed)
    command = overrides.command("run", str(scenario), workers)
    options = Options(out, WorkerOptions(workers), command, quiet=True, raises_interrupt=True, tags=dict(tags or {}))
    with recorded(read_scenario(scenario, overrides), options) as folder:
        run = Run(folder)
        run.write_reports()
    return run
