"""`history.parquet`: the items that users had seen before the run, if its catalogue or users come from a log."""

from pathlib import Path

import pyarrow.parquet as pq

from recstress.logs.event import HISTORY
from recstress.plan.plan import Plan
from recstress.plan.spool import read_batches


def write_history(path: Path, plan: Plan) -> None:
    if plan.spool and plan.inputs.history:
        with pq.ParquetWriter(path, HISTORY, compression="zstd", use_dictionary=False) as writer:
            for batch in read_batches(plan.spool, plan.inputs.history):
                writer.write_batch(batch)
