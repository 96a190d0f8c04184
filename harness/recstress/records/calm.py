"""`calm.parquet`: what the targets answered when a sample of the run's requests was asked without hurry."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from recstress.errors import Refusal

CALM = "calm.parquet"
_SCHEMA = pa.schema(
    {
        "target": pa.string(),
        "stage": pa.string(),
        "seq": pa.int64(),
        "items": pa.list_(pa.string()),
        "call": pa.string(),
    }
)


class Stage(StrEnum):
    BEFORE = "before"  # the load
    AFTER = "after"  # it has drained
    AGAIN = "again"  # right after that, which shows the target's own randomness
    LATER = "later"  # which shows whether it moves with the clock
    CONTROL_START = "control_start"  # on a new instance, which then gets the whole plan with no fault and no hurry
    CONTROL = "control"  # in its place in that plan
    CONTROL_END = "control_end"  # after it


class Answer(NamedTuple):
    target: str
    stage: str
    seq: int  # of the request; below 0 for one that is not the run's
    items: list[str]
    call: str = ""  # of a target with several


def write_calm(folder: Path, answers: list[Answer]) -> None:
    draft = folder / f".{CALM}"
    pq.write_table(pa.Table.from_pylist([answer._asdict() for answer in answers], _SCHEMA), draft, compression="zstd")
    draft.replace(folder / CALM)


def read_calm(folder: Path, target: str, call: str = "") -> list[Answer]:
    if not (folder / CALM).exists():
        return []
    try:
        answers = (Answer(**row) for row in pq.read_table(folder / CALM).to_pylist())
        return [answer for answer in answers if (answer.target, answer.call) == (target, call)]
    except (pa.ArrowException, OSError) as error:
        raise Refusal(f"{folder / CALM} is damaged ({str(error)[:200]})") from None
