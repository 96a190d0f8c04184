"""How far a run has come: a live display on a terminal, and plain lines anywhere else."""

from collections import Counter
from time import monotonic

import numpy as np
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from recstress.records.record import OUTCOME, REASON_CODES, Batch
from recstress.report.renderers.terminal import console
from recstress.report.text import plain
from recstress.taxonomy import CLASSES, REASONS, REQUEST, SKIPPED

LINE_EVERY = 5.0


class Progress:
    def __init__(self, label: str, length: float, quiet: bool) -> None:
        self._label = plain(label)
        self._length = length
        self._quiet = quiet
        self._console = console(stderr=True)
        live = self._console.is_interactive and not quiet
        self._live = Live(console=self._console, auto_refresh=False, transient=True) if live else None
        self._interval = 0.25 if live else max(LINE_EVERY, length / 100)
        self._messages = 0
        self._codes: Counter[int] = Counter()
        self._shown = monotonic()
        if self._live:
            self._live.start()

    def add(self, batch: Batch) -> None:
        out = np.frombuffer(batch.outcomes, OUTCOME)
        self._messages += int((out["seq"] >= 0).sum())
        for reason, count in enumerate(np.bincount(out["reason"][out["kind"] == REQUEST]).tolist()):
            if REASONS[reason] not in SKIPPED:
                self._codes[int(REASON_CODES[reason])] += count

    def show(self, elapsed: float) -> None:
        if self._quiet or monotonic() - self._shown < self._interval:
            return
        self._shown = monotonic()
        errors = "  ".join(f"{word}: {self._codes[code]:,}" for code, word in CLASSES.items())
        clock = f"{max(elapsed, 0):.0f}/{self._length:.0f} s" if elapsed <= self._length else "awaiting replies"
        figures = f"{clock}  messages: {self._messages:,}  requests: {self._codes.total():,}  {errors}"
        if self._live:
            line = Table.grid(padding=(0, 2))
            line.add_row(Text(self._label, "bold"), ProgressBar(self._length, elapsed, 16), Text(figures))
            self._live.update(line, refresh=True)
        else:
            self._console.print(Text(f"{self._label}  {figures}"), soft_wrap=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
