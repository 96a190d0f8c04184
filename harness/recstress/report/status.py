"""How far a long job has come: one line that changes on a terminal, and a line now and then anywhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.live import Live
from rich.text import Text

from recstress.report.terminal import console, say
from recstress.report.text import plain

_QUIET_FOR = 1.0  # seconds, so that a short job says nothing
_LINE_EVERY = 5.0


@contextmanager
def status(quiet: bool = False) -> Iterator[Callable[[str], None]]:
    out = console(stderr=True)
    live, due = Live(console=out, auto_refresh=False, transient=True), monotonic() + _QUIET_FOR

    def tell(text: str) -> None:
        nonlocal due
        if quiet or monotonic() < due:
            return
        if out.is_interactive:
            live.start()
            live.update(Text(plain(text)), refresh=True)
        else:
            say(text, stderr=True)
            due = monotonic() + _LINE_EVERY

    try:
        yield tell
    finally:
        quiet = True  # a reader's thread may still be at work
        live.stop()
