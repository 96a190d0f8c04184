"""`[[faults]]`: what goes wrong on the network. Each kind is a file here, and a line in KINDS."""

from typing import TYPE_CHECKING

from recstress.scenario.faults import bandwidth, blackhole, down, latency, reset, slicer, truncate
from recstress.scenario.faults.fault import Fault
from recstress.scenario.units import one_of

KINDS: tuple[type[Fault], ...] = (
    latency.Latency,
    bandwidth.Bandwidth,
    slicer.Slicer,
    reset.Reset,
    blackhole.Blackhole,
    truncate.Truncate,
    down.Down,
)

if TYPE_CHECKING:
    AnyFault = Fault
else:
    AnyFault = one_of("kind", KINDS, "a {name} fault takes no {key}")
