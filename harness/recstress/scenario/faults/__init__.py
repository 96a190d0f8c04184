"""`[[faults]]`: what goes wrong during the load. Each kind is a file here, and a line in _FILES."""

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
    "kill",
    "pause",
    "restart",
    "command",
)


def _kind_in(file: str) -> type[Fault]:
    """The class in slow_close.py would be SlowClose."""
    kind: type[Fault] = getattr(import_module(f"{__name__}.{file}"), file.title().replace("_", ""))
    return kind


KINDS = tuple(map(_kind_in, _FILES))

if TYPE_CHECKING:
    AnyFault = Fault
else:
    AnyFault = one_of("kind", KINDS, "a {name} fault takes no {key}")
