"""All that the pacer needs to reach the targets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from recstress.drive.sending.lanes import Lane
from recstress.plan.rows import TARGET, TRACE, Row
from recstress.protocols.codec import Codec
from recstress.transport.interfaces import Transport
from recstress.transport.request import Request


@dataclass
class Routes:
    """The first three are by target."""

    codecs: dict[int, Codec] = field(default_factory=dict)
    transports: dict[int, Transport] = field(default_factory=dict)
    # Then by `effects` for a request, and by `~effects` for a notification.
    lanes: dict[int, dict[int, Lane]] = field(default_factory=dict)
    outages: list[tuple[int, float, float, int]] = field(default_factory=list)  # target, start, end, effects
    events: list[tuple[float, Callable[[], None]]] = field(default_factory=list)  # what to do at which second
    hooks: list[Callable[[Row, Request], Request]] = field(default_factory=list)  # change a request as it goes

    def request(self, row: Row, outside: bool = False) -> Any:
        codec = self.codecs[row[TARGET]]
        request = codec.encode(row)
        if outside:
            request = codec.unhurried(request)
        for hook in self.hooks:
            request = hook(row, request)
        return self.transports[row[TARGET]].frame(request, row[TRACE])

    def all(self) -> list[Lane]:
        """Each lane once."""
        lanes = chain.from_iterable(by_effects.values() for by_effects in self.lanes.values())
        return list(dict.fromkeys(lanes))
