"""`catalogue.parquet`: the items that existed during a run."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recstress.plan.plan import Plan

SCHEMA = pa.schema(
    {
        "item": pa.string(),
        "publisher": pa.string(),  # null for an item that several carry
        "added_ms": pa.int64(),  # null if nothing tells
        "withdrawn_ms": pa.list_(pa.int64()),  # the times at which it was withdrawn, restored, withdrawn...
    }
)


def write_catalogue(path: Path, plan: Plan) -> None:
    found = plan.catalogue.entries(int(plan.timeline.time_ms(np.array([plan.timeline.length]))[0]))
    publishers = pa.array(map(str, plan.catalogue.publishers), pa.string())
    columns = [
        pa.array(map(str, found.items.tolist()), pa.string()),
        publishers.take(pa.array(found.sites, mask=found.sites < 0)),
        pa.nulls(len(found.items), pa.int64()) if found.added_ms is None else found.added_ms,
        [found.withdrawn_ms.get(code) for code in range(len(found.items))],
    ]
    pq.write_table(pa.table(columns, schema=SCHEMA), path, compression="zstd")
