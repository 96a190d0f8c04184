"""A row of results/scale.md."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.bench import BIN, measure

RECSTRESS = BIN / "recstress"


class Row(NamedTuple):
    job: str
    measured: str
    goal: str = ""


def timed(job: str, command: Sequence[object], goal: str = "") -> Row:
    used = measure(command)
    return Row(job, f"{used.seconds:.1f} s, {used.memory_mb:,.0f} MiB", goal)
