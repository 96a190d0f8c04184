"""Ctrl-C and SIGTERM, while work is under way that should end in good order."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interruptions:
    def __init__(self) -> None:
        self.count = 0
        self._allowed: int | None = None

    def bear_one_more(self) -> None:
        """From now on, the second signal raises KeyboardInterrupt, so that a user can always get out."""
        self._allowed = self.count + 1

    def note(self, *_: object) -> None:
        self.count += 1
        if self._allowed is not None and self.count > self._allowed:
            raise KeyboardInterrupt


@contextmanager
def noted_interruptions() -> Iterator[Interruptions]:
    """Inside, the two signals are only counted. Python lets only its main thread catch them."""
    found = Interruptions()
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            earlier[number] = signal.signal(number, found.note)
    try:
        yield found
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def finishing() -> Iterator[None]:
    """For writing the reports of work that is done. One signal does not stop that."""
    with noted_interruptions() as interruptions:
        interruptions.bear_one_more()
        yield
