"""`calm.parquet`: the witnesses, and what the targets answered them outside the load."""

from enum import StrEnum
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from recstress.plan.witnesses.visits import Group

CALM = "calm.parquet"
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("target", "call", "group", "stage"), pa.string()),
        "seq": pa.int64(),
        "reason": pa.string(),
        "status": pa.int16(),
        "latency_ms": pa.float64(),
        "items": pa.list_(pa.string()),
        "hook_flag": pa.string(),
        "publisher": pa.string(),
        "user": pa.string(),
        "item": pa.string(),
        "next_views": pa.list_(pa.string()),
    }
)


class Stage(StrEnum):
    UNTOLD = "untold"  # a probe asks before its views are told
    FIRST = "first"  # the request of its visit
    AGAIN = "again"  # a probe asks again right after that
    LATER = "later"  # once the load has drained


class CalmAnswer(msgspec.Struct):
    """The first answer to a loaded witness is in the records, and its row here has no outcome."""

    target: str
    call: str  # of a target with several
    group: Group
    stage: Stage
    seq: int  # which names the witness
    reason: str = "ok"
    status: int = 0
    latency_ms: float = 0
    items: list[str] = []
    hook_flag: str = ""
    publisher: str = ""
    # These three stand with the first answer, unless that is a request of the run's own traffic.
    user: str | None = None
    item: str | None = None
    next_views: list[str] = []


def write_calm(folder: Path, answers: list[CalmAnswer]) -> None:
    draft = folder / f".{CALM}"
    pq.write_table(pa.Table.from_pylist(msgspec.to_builtins(answers), _SCHEMA), draft, compression="zstd")
    draft.replace(folder / CALM)
