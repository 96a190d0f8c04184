"""Finished messages, with their replies read, until they are recorded."""

from collections.abc import Callable, Set

from recstress.drive.sending.pages import Pages
from recstress.plan.rows import KIND, TARGET
from recstress.protocols.codec import Codec
from recstress.scenario.targets import Target
from recstress.taxonomy import REQUEST
from recstress.transport.flight import Flight

SAMPLE_BYTES = 5000
_ANSWERED = ("ok", "http_status")


def has_chained_calls(target: Target) -> bool:
    return any(call.parents for call in target.calls.values())


def replies_can_wait(target: Target) -> bool:
    """Whether no later call, cookie or click needs what they hold."""
    return not (target.keeps_sessions or has_chained_calls(target))


class Outcomes:
    """Every message ends here, and its target's codec reads the reply.

    A reply that other messages may wait for is read as it comes. So is a large one, which is then cut. The others are
    read later, many in one go, which costs half as much.
    """

    def __init__(self, codecs: dict[int, Codec], pages: Pages, can_wait: Set[int] = frozenset()) -> None:
        """`codecs` is by target. `can_wait` holds the targets whose replies can."""
        self._codecs = codecs
        self.pages = pages
        self._with_content = pages.targets
        self._awaited = pages.targets - can_wait
        self.kept_bytes = SAMPLE_BYTES  # of each body
        self.finished = 0
        self.waiting: list[Flight] = []
        self.unread: list[Flight] = []  # of those that wait
        self.problems: set[str] = set()
        self.check: Callable[[Flight], None] | None = None  # the user's own, of each list
        self._checked = 0  # of those that wait

    def add(self, flight: Flight, now: float, reason: str, status: int = 0) -> None:
        """On the hot path."""
        flight.ended, flight.reason, flight.status = now, reason, status
        self.finished += 1
        self.waiting.append(flight)
        is_awaited = self._awaited and flight.row[TARGET] in self._awaited
        is_large = flight.body and len(flight.body) > SAMPLE_BYTES
        if not (is_awaited or is_large):
            self.unread.append(flight)
            return
        self._read([flight])
        if is_awaited:
            self.pages.finish(flight, reason in _ANSWERED)
        if is_large and flight.body:
            flight.body = flight.body[: self.kept_bytes]

    def _read(self, flights: list[Flight]) -> None:
        codecs, with_content = self._codecs, self._with_content
        for flight in flights:
            row = flight.row
            should_have_list = flight.reason == "ok" and row[KIND] == REQUEST
            if should_have_list or (flight.reason in _ANSWERED and row[TARGET] in with_content):
                codecs[row[TARGET]].read(flight)

    def read(self) -> None:
        """Reads and checks the replies that have come since the last time."""
        self._read(self.unread)
        self.unread.clear()
        if self.check:
            for flight in self.waiting[self._checked :]:
                self.check(flight)
            self._checked = len(self.waiting)

    def take(self) -> list[Flight]:
        self.read()
        flights, self.waiting, self._checked = self.waiting, [], 0
        return flights
