"""All that the pacer needs to reach the targets."""

from collections.abc import Callable
from dataclasses import dataclass, field

from recstress.drive.pool import Pool
from recstress.drive.transport import Transport
from recstress.plan.rows import TARGET, Row
from recstress.protocols.codec import Codec, Request

FOLLOW_UPS = -1  # in place of a mask: clicks and error notices have a pool of their own, and never hold up a request


@dataclass
class Routes:
    """The first three are by target."""

    codecs: dict[int, Codec] = field(default_factory=dict)
    transports: dict[int, Transport] = field(default_factory=dict)
    pools: dict[int, dict[int, Pool]] = field(default_factory=dict)  # then by mask of faults
    outages: list[tuple[int, float, float, int]] = field(default_factory=list)  # target, start, end, mask
    events: list[tuple[float, Callable[[], None]]] = field(default_factory=list)  # what to do at which second
    hook: Callable[[Row, Request], Request] | None = None  # may change a request just before it goes

    def request(self, row: Row) -> bytes:
        request = self.codecs[row[TARGET]].encode(row)
        return self.transports[row[TARGET]].frame(*(self.hook(row, request) if self.hook else request))

    def all(self) -> list[Pool]:
        return list({pool: None for pools in self.pools.values() for pool in pools.values()})
