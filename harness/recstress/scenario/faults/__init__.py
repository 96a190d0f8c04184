"""`[[faults]]`: what goes wrong on the network. Each kind is a file here, and a line in _FILES."""

from importlib import import_module
from typing import TYPE_CHECKING

from recstress.scenario.faults.fault import Fault
from recstress.scenario.units import one_of

_FILES = (
    "latency",
    "bandwidth",
    "slicer",
    "reset",
    "blackhole",
    "truncate",
    "down",
)
# The class of the kind slow_close would be SlowClose.
KINDS: tuple[type[Fault], ...] = tuple(
    getattr(import_module(f"{__name__}.{name}"), name.title().replace("_", "")) for name in _FILES
)

if TYPE_CHECKING:
    AnyFault = Fault
else:
    AnyFault = one_of("kind", KINDS, "a {name} fault takes no {key}")
