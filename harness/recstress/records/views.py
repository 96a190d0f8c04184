"""`views.parquet`: a replayed log's page views. A target's records lack those that it was not sent."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recstress.errors import Refusal
from recstress.logs.event import VIEWS, views_in
from recstress.plan.plan import Plan
from recstress.plan.spool import read_batches

_BATCH = 2**16  # rows
_IN_GROUP = 32  # of the spool's batches
_ENCODINGS = {"time_ms": "DELTA_BINARY_PACKED", "seq": "DELTA_BINARY_PACKED"}


def write_views(path: Path, plan: Plan) -> None:
    views = _views(plan)
    options = {"use_dictionary": ["publisher"], "column_encoding": _ENCODINGS, "write_statistics": ["time_ms"]}
    with pq.ParquetWriter(path, VIEWS, compression="zstd", **options) as writer:
        while group := list(islice(views, _IN_GROUP)):
            writer.write_table(pa.Table.from_batches(group))


def _views(plan: Plan) -> Iterator[pa.RecordBatch]:
    assert plan.spool and plan.inputs.events
    seq = 0
    for events in read_batches(plan.spool, plan.inputs.events):
        yield views_in(events, seq)
        seq += len(events)


def read_views(path: Path) -> Iterator[pa.RecordBatch]:
    """Batches of VIEWS, in time order. A folder of format 1 does not know `seq`, which is then -1."""
    try:
        for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(_BATCH):
            known = "seq" in batch.schema.names
            yield (batch if known else batch.append_column("seq", pa.repeat(-1, len(batch)))).select(VIEWS.names)
    except (pa.ArrowException, OSError, KeyError) as error:
        raise Refusal(f"{path} is missing or damaged ({str(error)[:200]})") from None
