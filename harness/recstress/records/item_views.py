"""`views.parquet`: a replayed log's views. A target's records lack those that it was not sent."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recstress.errors import Refusal
from recstress.logs.events.event import VIEWS
from recstress.plan.inputs.events import spooled_views
from recstress.plan.plan import Plan

_BATCH = 2**16  # rows
_IN_GROUP = 32  # of the spool's batches


def write_views(path: Path, plan: Plan) -> None:
    if not (plan.spool and plan.inputs.events):
        return
    views = spooled_views(plan.spool, plan.inputs)
    options = {"use_dictionary": ["publisher"], "column_encoding": {"time_ms": "DELTA_BINARY_PACKED"}}
    with pq.ParquetWriter(path, VIEWS, compression="zstd", write_statistics=["time_ms"], **options) as writer:
        while group := list(islice(views, _IN_GROUP)):
            writer.write_table(pa.Table.from_batches(group))


def read_views(path: Path) -> Iterator[pa.RecordBatch]:
    """Batches of VIEWS, in time order."""
    try:
        for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(_BATCH):
            yield batch.select(VIEWS.names)
    except (pa.ArrowException, OSError, KeyError) as error:
        raise Refusal(f"{path} is missing or damaged ({str(error)[:200]})") from None
