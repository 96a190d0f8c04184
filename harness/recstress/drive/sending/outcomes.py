"""Finished messages, with their replies read, until they are recorded."""

from collections.abc import Callable

from recstress.drive.sending.pages import Pages
from recstress.plan.rows import KIND, TARGET
from recstress.protocols.codec import Codec
from recstress.taxonomy import REQUEST
from recstress.transport.flight import Flight

SAMPLE_BYTES = 5000
_ANSWERED = ("ok", "http_status")


class Outcomes:
    """Every message ends here, and its target's codec reads the reply.

    A reply to a target that needs content is read as it comes, since a call or a cookie may wait for it. So is a large
    one, which is then cut. The others are read later, all in one go, which costs half as much.
    """

    def __init__(self, codecs: dict[int, Codec], pages: Pages) -> None:
        """`codecs` is by target."""
        self._codecs = codecs
        self.pages = pages
        self._with_content = pages.targets
        self.kept_bytes = SAMPLE_BYTES  # of each body
        self.finished = 0
        self.waiting: list[Flight] = []
        self.problems: set[str] = set()
        self.check: Callable[[Flight], None] | None = None  # the user's own, of each list
        self._checked = 0  # of those that wait

    def add(self, flight: Flight, now: float, reason: str, status: int = 0) -> None:
        """On the hot path."""
        flight.ended, flight.reason, flight.status = now, reason, status
        if self._with_content and flight.row[TARGET] in self._with_content:
            answered = reason in _ANSWERED
            if answered:
                self._codecs[flight.row[TARGET]].read(flight)
            self.pages.finish(flight, answered)
        if flight.body and len(flight.body) > SAMPLE_BYTES:
            self._read_lists([flight])
            flight.body = flight.body[: self.kept_bytes]
        self.finished += 1
        self.waiting.append(flight)

    def _read_lists(self, flights: list[Flight]) -> None:
        """Of those that are not read yet."""
        codecs = self._codecs
        for flight in flights:
            if flight.reason == "ok" and flight.row[KIND] == REQUEST and flight.items is None:
                codecs[flight.row[TARGET]].read(flight)

    def check_lists(self) -> None:
        """Those that have come since the last time. A slow check would make a long pause of a whole batch."""
        assert self.check
        while self._checked < len(self.waiting):
            flight = self.waiting[self._checked]
            self._checked += 1
            self._read_lists([flight])
            self.check(flight)

    def take(self) -> list[Flight]:
        if self.check:
            self.check_lists()
            self._checked = 0
        flights, self.waiting = self.waiting, []
        self._read_lists(flights)
        return flights
