"""Finished messages, with their replies decoded, until they are recorded."""

from recstress.plan.rows import KIND, TARGET
from recstress.protocols.codec import Codec
from recstress.taxonomy import REQUEST
from recstress.transport.flight import Flight

SAMPLE_BYTES = 5000


class Outcomes:
    def __init__(self, codecs: dict[int, Codec]) -> None:
        """`codecs` is by target."""
        self._codecs = codecs
        self.kept_bytes = SAMPLE_BYTES  # of each body
        self.finished = 0
        self.waiting: list[Flight] = []
        self.problems: set[str] = set()

    def add(self, flight: Flight, now: float, reason: str, status: int = 0) -> None:
        """On the hot path. Small bodies are read later, all in one go, which costs half as much."""
        flight.ended, flight.reason, flight.status = now, reason, status
        if flight.body and len(flight.body) > SAMPLE_BYTES:
            self._decode([flight])
            flight.body = flight.body[: self.kept_bytes]
        self.finished += 1
        self.waiting.append(flight)

    def _decode(self, flights: list[Flight]) -> None:
        codecs = self._codecs
        for flight in flights:
            if flight.reason == "ok" and flight.row[KIND] == REQUEST and flight.items is None:
                found = codecs[flight.row[TARGET]].decode(flight.body or b"")
                if type(found) is list:
                    flight.items = found
                else:
                    flight.reason = str(found)

    def take(self) -> list[Flight]:
        flights, self.waiting = self.waiting, []
        self._decode(flights)
        return flights
