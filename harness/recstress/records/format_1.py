"""Reading a run folder of format 1 as one of today's. Nothing on disk is changed."""

from typing import Any

_LOAD_KEYS = {
    "constant": ("rate", "duration"),
    "steps": ("steps",),
    "ramp": ("rate", "start_rate", "duration"),
    "diurnal": ("rate", "duration", "days", "hourly", "weekdays", "bursts"),
    "replay": ("log", "speed", "request_share", "duration"),
}


def migrate_manifest(old: dict[str, Any]) -> dict[str, Any]:
    scenario, load = old["scenario"], old["scenario"]["load"]
    # It held the keys of every shape.
    load = {key: load[key] for key in ("shape", *_LOAD_KEYS[load["shape"]]) if key in load}
    return old | {"scenario": scenario | {"load": load}}
