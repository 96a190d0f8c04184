"""Reading a run folder of format 1 as one of today's. Nothing on disk is changed.

What a fault's bits meant then is written out here, so that no change to the planner can reread an old run.
"""

import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recstress.records import catalogue
from recstress.records.manifest import Manifest
from recstress.scenario.units import seconds
from recstress.taxonomy import UNANSWERED

_LOAD_KEYS = {
    "constant": ("rate", "duration"),
    "steps": ("steps",),
    "ramp": ("rate", "start_rate", "duration"),
    "diurnal": ("rate", "duration", "days", "hourly", "weekdays", "bursts"),
    "replay": ("log", "speed", "request_share", "duration"),
}
_REASONS = {  # by kind and direction, which is taken as upstream where there was none
    **dict.fromkeys([("down", "upstream"), ("reset", "upstream"), ("blackhole", "upstream")], UNANSWERED),
    ("reset", "downstream"): ("reset",),
    ("blackhole", "downstream"): ("no_reply", "connect_timeout", "not_sent"),
    ("truncate", "upstream"): ("truncated", "tls"),
}


def migrate_manifest(old: dict[str, Any]) -> dict[str, Any]:
    scenario = old["scenario"]
    load = scenario["load"]  # it held the keys of every shape
    own_keys = ("shape", *_LOAD_KEYS[load["shape"]])
    load = {key: load[key] for key in own_keys if key in load}
    bits = []
    for fault in scenario["faults"]:
        bits += _fault_bits(fault, seconds(scenario["deadline"]) * 1000)
    return old | {"scenario": scenario | {"load": load}, "fault_bits": bits}


def _fault_bits(fault: dict[str, Any], deadline_ms: float) -> list[dict[str, Any]]:
    return [
        {
            "fault": fault["name"],
            "on_link": "link" in fault,
            "least_ms": least,
            "reasons": _REASONS.get((fault["kind"], fault.get("direction", "upstream")), ()),
            "after_bytes": 0,  # its records lack `received`, so blame cannot depend on that
        }
        for least in _least_delays(fault, deadline_ms)
    ]


def _least_delays(fault: dict[str, Any], deadline_ms: float) -> list[int]:
    """A fault had one bit, or two if its jitter straddled the deadline."""
    latency = round(seconds(fault.get("latency", "0s")) * 1000)
    jitter = round(seconds(fault.get("jitter", "0s")) * 1000)
    least = latency - jitter
    cut = least + 2 * math.ceil((deadline_ms - least) / 2)
    if "link" not in fault and least < cut < latency + jitter:
        return [least, cut]
    return [least]


def migrate_records(records: pa.Table) -> pa.Table:
    """The id 0 always meant nobody, or no item."""
    for mark, column in (("anonymous", "user"), ("no_item", "item")):
        records = records.set_column(records.schema.get_field_index(mark), mark, pc.equal(records[column], "0"))
    return records


def catalogue_from(records: pa.Table, from_log: bool) -> pa.Table:
    """None was kept, so the items that the target was sent stand in for it. Only a log's order tells their age."""
    items = records.filter(pc.invert(records["no_item"])).group_by("item").aggregate([("time_ms", "min")])
    known = {"item": items["item"]}
    if from_log:
        known["added_ms"] = items["time_ms_min"]
    columns = [known.get(field.name, pa.nulls(len(items), field.type)) for field in catalogue.SCHEMA]
    return pa.table(columns, schema=catalogue.SCHEMA)


def lost_the_publishers(manifest: Manifest) -> bool:
    """Whether the catalogue is that stand-in, which cannot tell how many publishers there were."""
    return manifest.format == 1


def ignored_the_catalogue(manifest: Manifest) -> bool:
    """Whether items were flagged as unknown with no look at the user's catalogue, as a replay then did."""
    return manifest.format == 1 and bool(manifest.scenario["load"].get("log"))
