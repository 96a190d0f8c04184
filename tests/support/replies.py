"""A reply as a codec reads it, with no socket in between."""

from recstress.transport.flight import Flight

REQUEST_ROW = (0.0, 0, 0, 0, 1677, 7, 8, 6, 0, 1, 2, None, b"", b"")


def answered(reader, body, row=REQUEST_ROW):
    """The flight of a message that got a 200 with this body, once a codec or a reader has read it."""
    flight = Flight(row, 0, status=200, body=body)
    reader.read(flight)
    return flight


def items_or_reason(reader, body):
    flight = answered(reader, body)
    return flight.items if flight.reason == "ok" else flight.reason
