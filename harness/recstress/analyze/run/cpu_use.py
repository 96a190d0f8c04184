"""The CPU of the processes that a run started for one target: its own, and each service's."""

import numpy as np
from msgspec import Struct

from recstress.records.manifest import Manifest, Usage

# A process that is held at about one core cannot use a second. One that uses far more can, so it proves nothing.
_ONE_CORE = (80, 115)
_ALL_CORES = 80  # percent of each
_GROWN = 1.15  # times its usual CPU, since a process that polls is always busy
_USUAL_MOMENTS = 0.25  # the least share of a run that can show what is usual


class CpuUse(Struct, frozen=True):
    """In percent of one core, with its child processes."""

    mean: float
    max: float


class OutOfCpu(Struct, frozen=True):
    process: str
    percent: float  # of one core, while there was trouble
    usual_percent: float | None


def _usages(manifest: Manifest, target: str) -> dict[str, Usage]:
    usages = {target: manifest.usage.get(target, Usage())} | manifest.service_usage.get(target, {})
    return {name: usage for name, usage in usages.items() if usage.at_s}


def cpu_use(manifest: Manifest, target: str) -> dict[str, CpuUse]:
    return {
        name: CpuUse(float(np.mean(usage.cpu_percent)), max(usage.cpu_percent))
        for name, usage in _usages(manifest, target).items()
    }


def out_of_cpu(manifest: Manifest, target: str, trouble_s: np.ndarray, usual: dict[str, CpuUse]) -> list[OutOfCpu]:
    """Those that could get no more CPU at these moments, the busiest first.

    `usual` is from a lighter run. Without it, the other moments of this one stand in.
    """
    found = []
    for name, usage in _usages(manifest, target).items():
        readings = np.minimum(np.searchsorted(usage.at_s, trouble_s), len(usage.at_s) - 1)
        total = np.array(usage.cpu_percent)
        busiest = np.array(usage.busiest_percent or total)
        percent = float(np.median(total[readings]))
        low, high = _ONE_CORE
        has_all_cores = percent >= _ALL_CORES * (manifest.machine.get("cores") or np.inf)
        if not (has_all_cores or low <= np.median(busiest[readings]) <= high):
            continue
        before = usual[name].mean if name in usual else _outside(total, readings)
        if before is None or percent >= _GROWN * before:
            found.append(OutOfCpu(name, percent, before))
    return sorted(found, key=lambda each: -each.percent)


def _outside(percents: np.ndarray, readings: np.ndarray) -> float | None:
    others = np.delete(percents, readings)
    return float(np.median(others)) if len(others) >= _USUAL_MOMENTS * len(percents) else None
