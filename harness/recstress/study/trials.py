"""One run of a study, kept in a folder of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from recstress.analyze.run.summary import Summary, summarise
from recstress.errors import Refusal
from recstress.records.folder import RunFolder, write_json
from recstress.scenario.model import Scenario
from recstress.supervise.options import Options
from recstress.supervise.start import recorded

RUNS = "runs"


def trial(scenario: Scenario, options: Options, out: Path) -> tuple[RunFolder, Summary]:
    """Waits first for a target that is still busy with the trial before. Raises KeyboardInterrupt as the user did."""
    options = replace(options, out=out, drain=True, raises_interrupt=True)
    with recorded(scenario.model_copy(update={"stop_early": False}), options) as run:
        summary = summarise(run)
        write_json(run.path / "summary.json", summary)
    return run, summary


@contextmanager
def until_stopped(problems: list[str], begun: Callable[[], object]) -> Iterator[None]:
    """An interruption, or a target that an earlier trial has killed, ends a study but keeps what it has found."""
    try:
        yield
    except KeyboardInterrupt:
        problems.append("It was interrupted.")
    except Refusal as refusal:
        if not begun():
            raise
        problems.append(f"It stopped early: {refusal}.")
