"""A recorded request goes as its row has it, but to the target's address and with the scenario's headers."""

from collections.abc import Callable
from functools import lru_cache

from recstress.plan.rows import CONTENT, Row
from recstress.protocols.http.templates import Piece, byte_renderer
from recstress.transport.address import Address
from recstress.transport.request import Head, Request

Heads = Callable[[dict[str, str]], Callable[[Row], Head]]  # is given the headers that the scenario's own may replace


def recorded_encoder(address: Address, heads: Heads, pairs: list[Piece]) -> Callable[[Row], Request]:
    """`pairs` are added to each query, as is the address's own."""
    prefix = address.path.rstrip("/").encode()
    if address.query:
        pairs = [f"&{address.query}", *pairs]
    added = byte_renderer(pairs)

    @lru_cache(maxsize=1024)
    def head_for(lines: str) -> Callable[[Row], Head]:
        recorded = dict(line.split(": ", 1) for line in lines.splitlines())
        # The scenario's headers may have placeholders and variables, but a recorded one is only text.
        plain = {name: value for name, value in recorded.items() if "{" not in value}
        return heads(address.headers | {"Accept": "application/json"} | plain)

    def encode(row: Row) -> Request:
        url, body, lines = row[CONTENT]["recorded"]
        if pairs:
            url += added(row) if b"?" in url else b"?" + added(row).removeprefix(b"&")
        return head_for(lines)(row), prefix + url, body or None

    head_for("")  # a mistake in the scenario's headers shows before the run
    return encode
