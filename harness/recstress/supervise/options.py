"""How a scenario is to be run, beside what it says itself."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from recstress.supervise.workers import WorkerOptions

if TYPE_CHECKING:
    from recstress.supervise.watching.metrics import Metrics


@dataclass(frozen=True)
class Options:
    out: str | Path | None = None
    workers: WorkerOptions = field(default_factory=WorkerOptions)
    command: str = ""  # repeats the run
    quiet: bool = False
    raises_interrupt: bool = False  # once the reports are written, for a caller that has more to do
    drain: bool = False  # wait for a target that an earlier run may have left busy
    tags: dict[str, str] = field(default_factory=dict)
    metrics: "Metrics | None" = None
