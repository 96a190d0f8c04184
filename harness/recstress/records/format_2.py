"""Reading a run folder of format 2 as one of today's. Nothing on disk is changed.

It had no witnesses. Some requests were asked before the load, and those and some of the run's were asked after it.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from recstress.records.calm import CALM
from recstress.records.manifest import VERDICT_LOST

_GATES_ON_CALM_ANSWERS = ("degraded", "collapsed")
_FIRST_FREE = 2**60  # a seq that no request has


def migrate_manifest(old: dict[str, Any], folder: Path) -> dict[str, Any]:
    if not _asked_in_calm(old["scenario"]) or not _ran_to_its_end(old):
        return old
    failed = _failed_then(folder)
    return old | {"files": [CALM], "failed_then": failed or [], "verdict_lost": failed is None}


def _asked_in_calm(scenario: dict[str, Any]) -> bool:
    by_default = any(target.get("protocol", "orp") != "orp" for target in scenario["targets"])
    return bool(scenario.get("calm", by_default))


def _ran_to_its_end(old: dict[str, Any]) -> bool:
    if old.get("problems") or old.get("stopped_early"):
        return False
    return bool(old.get("finished") and old.get("workers"))


def _failed_then(folder: Path) -> list[dict[str, Any]] | None:
    """The gates on its lists that the run failed, by a method that is gone; None if that is no longer known.

    They are in its summary, and each new summary keeps them.
    """
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        targets = json.loads((folder / "summary.json").read_bytes())["targets"]
        gates = []
        for name, target in targets.items():
            gates += [gate | {"target": name} for gate in target["gates"]]
        if all(gate["reason"] != VERDICT_LOST for gate in gates):
            return [gate for gate in gates if gate["name"] in _GATES_ON_CALM_ANSWERS and gate["verdict"] == "fail"]
    return None


def migrate_calm(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that were asked before the load are the calm group, and the others are loaded witnesses."""

    def witness(row: dict[str, Any]) -> tuple[str, str, int]:
        return row["target"], row["call"], row["seq"]

    def as_of(row: dict[str, Any], group: str, stage: str) -> dict[str, Any]:
        """A request of the run that is in another group too gets a number of its own there."""
        shift = {"loaded": 0, "calm": _FIRST_FREE, "probe": 2 * _FIRST_FREE}[group]
        return row | {"group": group, "stage": stage, "seq": row["seq"] + shift}

    before = {witness(row) for row in rows if row["stage"] == "before"}
    again = {witness(row) for row in rows if row["stage"] == "again"}
    found = []
    for row in rows:
        if row["stage"] == "before":
            found.append(as_of(row, "calm", "first"))
        elif row["stage"] == "again":
            found.append(as_of(row, "probe", "again"))
        elif row["stage"] == "after":
            if witness(row) in again:
                found.append(as_of(row, "probe", "first"))
            if witness(row) in before:
                found.append(as_of(row, "calm", "later"))
            if row["seq"] >= 0:
                found += [as_of(row, "loaded", "first"), as_of(row, "loaded", "later")]
    return found
