"""The runner of every study: a variant of the scenario goes in, and a trial comes out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from recstress.analyze.comparing.pairing import Pairing, Side
from recstress.analyze.run.summary import Summary, summarise
from recstress.errors import Refusal
from recstress.records.folder import RunFolder, write_json
from recstress.scenario.model import Scenario
from recstress.study.fresh_users import FreshUsers
from recstress.supervise.options import Options
from recstress.supervise.start import recorded
from recstress.verdict import Verdict

RUNS = "runs"


class Trial(NamedTuple):
    """One run of a study, kept in a folder of its own."""

    folder: RunFolder
    summary: Summary
    sides: dict[str, Side]  # by target, with its tallies

    @classmethod
    def of(cls, folder: RunFolder) -> "Trial":
        summary = summarise(RunFolder(folder.path, folder.manifest))  # of a copy, so that its catalogue is not kept
        sides = {name: Side(name, folder, name, figures) for name, figures in summary.targets.items()}
        return cls(folder, summary, sides)

    def against(self, baseline: "Trial", target: str) -> Pairing:
        return Pairing(baseline.sides[target], self.sides[target])


def trial(scenario: Scenario, options: Options, out: Path) -> Trial:
    """Waits first for a target that is still busy with the trial before. Raises KeyboardInterrupt as the user did."""
    options = replace(options, out=out, drain=True, raises_interrupt=True)
    with recorded(scenario.model_copy(update={"stop_early": False}), options) as folder:
        found = Trial.of(folder)
        write_json(folder.path / "summary.json", found.summary)
    return found


class Runner:
    def __init__(self, options: Options, folder: Path, announce: Callable[[str], None]) -> None:
        self._options = options
        self._folder = folder / RUNS
        self._has_a_result = False
        self.announce = announce
        self.users = FreshUsers()  # its notes belong in the study's report
        self.stopped: str | None = None  # a sentence on why the study ended before it was done

    def run(self, variant: Scenario, place: str) -> Trial:
        """`place` is the trial's folder, below that of the study's runs."""
        found = trial(self.users.given_to(variant), self._options, self._folder / place)
        self._has_a_result = True
        return found

    def run_for_verdict(self, variant: Scenario, place: str, title: str) -> Trial:
        """Announces the verdict, and runs once more if there is none: one hiccup should not end a search."""
        for attempt in (place, f"{place}-again"):
            found = trial(self.users.given_to(variant), self._options, self._folder / attempt)
            self.announce(f"{title}: {found.summary.verdict}")
            if found.summary.verdict is not Verdict.INCONCLUSIVE:
                break
        self._has_a_result = True
        return found

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """An interruption, or a target that an earlier trial has killed, ends a study but keeps what it has found."""
        try:
            yield
        except KeyboardInterrupt:
            self.stopped = "It was interrupted."
        except Refusal as refusal:
            if not self._has_a_result:
                raise
            self.stopped = f"It stopped early: {refusal}."
