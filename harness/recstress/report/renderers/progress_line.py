"""How far a long job has come: one line that changes on a terminal, and a line now and then anywhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.live import Live
from rich.text import Text

from recstress.report.renderers.terminal import console, say
from recstress.report.text import plain

_QUIET_FOR = 1.0  # seconds, so that a short job says nothing
_LINE_EVERY = 5.0


@contextmanager
def status(quiet: bool = False) -> Iterator[Callable[[str], None]]:
    """Gives a function to tell it. What stands before a colon names the stage, and each new stage is shown."""
    out = console(stderr=True)
    live = Live(console=out, auto_refresh=False, transient=True)
    began = monotonic()
    due = 0.0  # when the next line is
    stage = ""

    def tell(text: str) -> None:
        nonlocal due, stage
        if quiet or monotonic() < began + _QUIET_FOR:
            return
        if out.is_interactive:
            live.start()
            live.update(Text(plain(text)), refresh=True)
        elif monotonic() >= due or text.partition(":")[0] != stage:
            say(text, stderr=True)
            due = monotonic() + _LINE_EVERY
            stage = text.partition(":")[0]

    try:
        yield tell
    finally:
        quiet = True  # the thread that reads a log may still be at work
        live.stop()
