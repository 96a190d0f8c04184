"""`views.parquet`: a replayed log's page views. A target's records lack those that it was not sent."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from recstress.errors import Refusal
from recstress.ids import canonical
from recstress.logs.event import View, views_in
from recstress.plan.spool import read_spool

_SCHEMA = pa.schema({"time_ms": pa.int64(), "publisher": pa.string(), "user": pa.string(), "item": pa.string()})
_GROUP = 50_000


def write_views(path: Path, spool: IO[bytes]) -> None:
    views = views_in(event for chunk in read_spool(spool) for event in chunk.events)
    with pq.ParquetWriter(path, _SCHEMA, compression="zstd") as writer:
        while group := list(islice(views, _GROUP)):
            times, *ids = zip(*group, strict=True)
            writer.write_table(pa.table([list(times), *(list(map(str, column)) for column in ids)], schema=_SCHEMA))


def read_views(path: Path) -> Iterator[View]:
    """In time order."""
    try:
        for batch in pq.ParquetFile(path).iter_batches(_GROUP):
            for time_ms, publisher, user, item in zip(*batch.to_pydict().values(), strict=True):
                yield View(time_ms, canonical(publisher), canonical(user), canonical(item))
    except (pa.ArrowException, OSError) as error:
        raise Refusal(f"{path} is missing or damaged ({str(error)[:200]})") from None
