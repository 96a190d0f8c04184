"""Run folders with records made to order, for tests of the analysis that need exact figures."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recstress.plan.routing import Routing
from recstress.records.catalogue import SCHEMA as CATALOGUE
from recstress.records.folder import RunFolder
from recstress.records.manifest import Manifest, fault_bits
from recstress.records.writer import SCHEMA
from recstress.scenario.model import Scenario
from recstress.taxonomy import CODE_OF, FLAGS

_USUAL = {
    **dict.fromkeys([*FLAGS, "anonymous", "no_item", "disturbed", "clicked"], False),
    **dict.fromkeys(["worker", "time_ms", "hour", "effects", "send_lag_ms", "lag_ms"], 0),
    **{"target": "t", "kind": "recommendation_request", "planned": True, "phase": "steady", "day": 1, "limit": 6},
    **{"publisher": "1", "user": "1", "item": "1", "faults": "", "status": 200, "service_ms": 1.0, "items": []},
    **{"reason": "ok", "latency_ms": 2.0, "appeal": 0.01},
}


LATE = {"reason": "late", "latency_ms": 300.0}


def every(step, **columns):
    return lambda index, due: columns if index % step == 0 else {}


def synthetic(path, count=1000, change=lambda index, due: {}, missing=0, manifest=None, catalogue=None, **settings):
    """`count` requests to the target t, evenly over 10 s. `change(index, due)` gives the columns that differ."""
    scenario = Scenario.model_validate({"targets": [{"name": "t", "url": "http://127.0.0.1:1"}]} | settings)
    rows = []
    for index, due in enumerate(np.arange(count) * 10 / max(count, 1)):
        row = _USUAL | {"seq": index, "due_s": float(due)} | change(index, due)
        row = {"code": CODE_OF[row["reason"]], "usable": row["reason"] in ("ok", "late")} | row
        rows.append(row if row["usable"] else row | {"appeal": np.nan})
    planned = {each.name: missing + sum(row["target"] == each.name for row in rows) for each in scenario.targets}
    manifest = Manifest(
        **{"started": ""} | (manifest or {}),
        scenario=scenario.settings(),
        seed=1,
        command="",
        planned=planned,
        finished=True,
        fault_bits=fault_bits(Routing(scenario)),
    )
    folder = RunFolder.create(path, manifest)
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), path / "records" / "part-000000.parquet")
    pq.write_table(catalogue or CATALOGUE.empty_table(), path / "catalogue.parquet")
    return folder


def nights(path, latencies_ms):
    """A run for each, with some noise within it and some of its own."""
    dice = np.random.default_rng(len(path.name))
    for night, usual in enumerate(latencies_ms, 1):
        latency = usual * dice.lognormal(0, 0.01) * dice.lognormal(0, 0.1, 300)
        manifest = {"started": f"2026-03-{night:02}T02:00:00+00:00", "tags": {"commit": f"c{night}"}}
        synthetic(path / f"night-{night}", 300, lambda index, _, ms=latency: {"latency_ms": ms[index]}, 0, manifest)
    return sorted(path.iterdir())
