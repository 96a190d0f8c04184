"""The time, as the send loop knows it."""

from collections.abc import Callable
from typing import Protocol


class Clock(Protocol):
    now: Callable[[], float]
    hiccup: float  # a pause of the generator that is longer than this may have changed an outcome
    heard: float  # a reply that is handled now has lain unread since then at most
    stalled: float  # the sum of all hiccups so far

    def sleep_until(self, moment: float) -> None:
        """Connections are served meanwhile."""

    def await_event(self, until: float) -> None:
        """Like `sleep_until`, but over as soon as a connection has been served."""
