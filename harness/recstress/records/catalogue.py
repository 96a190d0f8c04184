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
    until_ms = int(plan.timeline.time_ms(np.array([plan.timeline.length]))[0])
    publishers = pa.array(map(str, plan.catalogue.publishers), pa.string())
    options = {"use_dictionary": ["publisher"], "column_encoding": {"added_ms": "DELTA_BINARY_PACKED"}}
    with pq.ParquetWriter(path, SCHEMA, compression="zstd", write_statistics=False, **options) as writer:
        for items, publisher_indexes, added_ms, turns in plan.catalogue.entries(until_ms):
            if turns:
                withdrawn_ms = [turns.get(index) for index in range(len(publisher_indexes))]
            else:
                withdrawn_ms = pa.nulls(len(publisher_indexes), SCHEMA.field("withdrawn_ms").type)
            columns = [
                pa.array(items).cast(pa.string()),
                publishers.take(pa.array(publisher_indexes, mask=publisher_indexes < 0)),
                added_ms,
                withdrawn_ms,
            ]
            writer.write_table(pa.table(columns, schema=SCHEMA))
