"""`history.parquet`: the items that users had seen before the run, if its catalogue or users come from a log."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recstress.errors import Refusal
from recstress.logs.events.event import HISTORY
from recstress.plan.inputs.spool import read_batches
from recstress.plan.plan import Plan


def write_history(path: Path, plan: Plan) -> None:
    if plan.spool and plan.inputs.history:
        with pq.ParquetWriter(path, HISTORY, compression="zstd", use_dictionary=False) as writer:
            for batch in read_batches(plan.spool, plan.inputs.history):
                writer.write_batch(batch)


def read_history(path: Path) -> Iterator[pa.RecordBatch]:
    """Batches of HISTORY; none if the run had no history."""
    try:
        if path.exists():
            yield from pq.ParquetFile(path).iter_batches(columns=HISTORY.names)
    except (pa.ArrowException, OSError, KeyError) as error:
        raise Refusal(f"{path} is damaged ({str(error)[:200]})") from None
