"""All kinds of server in the bench, and the scenario that tests them. No scenario sets a gate."""

from pathlib import Path
from typing import Any

from benchmarks.moving import defects, healthy, held_out
from benchmarks.moving.defects import RATE, Sound
from benchmarks.moving.shop import LIMIT

HEALTHY = healthy.HEALTHY | held_out.HEALTHY
DEFECTS = defects.DEFECTS | held_out.DEFECTS
NO_DEFECT = "none"


def server_of(kind: str, defect: str, seed: int) -> Sound:
    return DEFECTS.get(defect, Sound)(HEALTHY[kind](seed), seed)


def is_held_out(kind: str, defect: str) -> bool:
    return kind in held_out.HEALTHY or defect in held_out.DEFECTS


def settings(log: Path, url: str, seed: int) -> dict[str, Any]:
    target = {
        "name": "t",
        "url": url,
        "protocol": "http",
        "recommend": {"path": "/recs?user={user}", "items": "items"},
        "impression": {"path": "/views", "json": {"user": "{user}", "item": "{item}"}},
    }
    load = {"log": str(log), "rate": RATE, "duration": "10s"}
    return {"seed": seed, "load": load, "world": {"limit": LIMIT}, "targets": [target]}
