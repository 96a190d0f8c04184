"""The `Server-Timing` of each reply, as text. The analysis parses it."""

import re

from recstress.secret import Secrets
from recstress.transport.flight import Flight

_LONGEST = 1000  # bytes that are kept of one reply's
_NAME = b"\nserver-timing:"
_VALUE = re.compile(_NAME + rb"[ \t]*([^\r\n]*)", re.IGNORECASE)
# A description is free text, which may hold a query or a user's data. So may any parameter but the duration.
_FREE_TEXT = re.compile(
    r';[ \t]*+(?!dur[ \t]*=)[^=,;"\n]*+=[ \t]*(?:"(?:[^"\\\n]|\\.)*+"?|[^,;\n]*)|[^ -~\n]', re.IGNORECASE
)


def _of_reply(head: bytes) -> bytes:
    text = b",".join(_VALUE.findall(head))
    if len(text) > _LONGEST:
        text, _, _ = text[:_LONGEST].rpartition(b",")  # a number that is cut would be another number
    return text


def server_timings(flights: list[Flight], secrets: Secrets) -> str:
    """A line for each message, or nothing at all if no reply has the header. On the hot path."""
    if _NAME not in b"".join([flight.head for flight in flights]).lower():
        return ""
    # Without a body, the head is whatever came before the failure.
    lines = [b"" if flight.body is None else _of_reply(flight.head) for flight in flights]
    text = _FREE_TEXT.sub("", b"\n".join(lines).decode("latin-1"))
    if secrets.mask(text) == text:
        return text
    return "\n".join(map(secrets.mask, text.split("\n")))
