"""Logs as tests write and read them."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from recstress.ids import canonical
from recstress.logs.events.log import Log, open_log
from recstress.scenario.log_options import Reading
from recstress.taxonomy import IMPRESSION

MS = 1_711_893_909_000  # 2024-03-31 14:05:09
S = MS // 1000
TWO = [(MS, IMPRESSION, 1, 7, 5), (MS + 1000, IMPRESSION, 1, 8, 6)]


class Read(NamedTuple):
    events: list[tuple]  # time, kind, publisher, user and item, in time order
    log: Log
    notes: list[str]


def write(content, name="export"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def parquet(name="export", **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name)
    return Path(name)


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def read(content, kinds=None, encoding="utf-8", **columns):
    """`content` is a path, or that of a file."""
    path = content if isinstance(content, Path) else write(content)
    with open_log(path, Reading(columns, kinds or {}, encoding)) as log:
        rows = [tuple(row.values()) for batch in log.in_order() for row in batch.to_pylist()]
        return Read([(*row[:2], *(each and canonical(each) for each in row[2:5])) for row in rows], log, log.notes())


def events(content, **options):
    return read(content, **options).events


def advised(refusal):
    """The columns in the command that a refusal offers."""
    words = shlex.split(str(refusal).partition("recstress inspect export")[2])
    return dict(word.split("=", 1) for word in words[1::2])
