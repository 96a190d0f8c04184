"""NewsREEL predictions files: a recommender's reply to each request of a log."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa

from recstress.ids import NOBODY
from recstress.logs.events.event import batch_of
from recstress.logs.events.order import by_time, store
from recstress.logs.events.warning_signs import Span
from recstress.logs.files.damage import Damage
from recstress.logs.files.database import Database, one_row, open_database
from recstress.logs.files.text import blocks_of
from recstress.logs.values.ids_and_counts import read_id

PREDICTIONS = pa.schema(
    {
        "time_ms": pa.int64(),
        "publisher": pa.string(),
        "user": pa.string(),
        "item": pa.string(),
        "response_ms": pa.float64(),
        "items": pa.list_(pa.string()),  # null for a reply that cannot be parsed
    }
)


class _Prediction(NamedTuple):
    time_ms: int
    publisher: str
    user: str | None
    item: str | None
    response_ms: float
    items: list[str | None] | None


class Predictions:
    def __init__(self, database: Database, path: Path, encoding: str) -> None:
        self._database = database
        self.damage = Damage()
        store(database, "predictions", _read(path, encoding, self.damage))
        self.damage.refuse_if_mostly(path)
        self.span = Span(*one_row(database, "select min(time_ms), max(time_ms) from predictions"))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Of PREDICTIONS, in time order."""
        return by_time(self._database, "predictions")


@contextmanager
def open_predictions(path: Path, encoding: str = "utf-8") -> Iterator[Predictions]:
    with open_database() as database:
        yield Predictions(database, path, encoding)


def _read(path: Path, encoding: str, damage: Damage) -> Iterator[pa.RecordBatch]:
    for block in blocks_of(path, encoding):
        rows = []
        for number, line in enumerate(block.lines(), block.first_line):
            if line.strip() and not line.startswith("#"):
                try:
                    rows.append(_parse(line.split("\t", 7)))
                except (ValueError, OverflowError) as error:
                    damage.add(path, number, error)
        damage.read += len(rows)
        damage.refuse_if_hopeless(path)
        if rows:
            yield batch_of(rows, PREDICTIONS)


def _parse(fields: list[str]) -> _Prediction:
    if len(fields) < 7 or fields[0].strip().lower() != "prediction":
        raise ValueError("expected 8 fields between tabs, the first being the word prediction")
    _, _, timestamp, response_time, item, user, publisher, *reply = fields
    time_ms = round(float(timestamp))
    response_ms = float(response_time.replace(",", "."))
    if not 0 <= time_ms < 4e12 or not math.isfinite(response_ms):
        raise ValueError("the timestamp or the response time is out of range")
    item_id, user_id, publisher_id = map(_id, (item, user, publisher))
    if publisher_id is None:
        publisher_id = str(NOBODY)
    return _Prediction(time_ms, publisher_id, user_id, item_id, response_ms, _items("".join(reply).strip()))


def _id(value: object) -> str | None:
    found = read_id(value)
    return None if found is None else str(found)


def _items(reply: str) -> list[str | None] | None:
    if reply.startswith('"{'):  # quoted by a spreadsheet
        reply = reply[1:-1].replace('""', '"')
    try:
        items = msgspec.json.decode(reply)["recs"]["ints"]["3"]
        return list(map(_id, items)) if isinstance(items, list) else None
    except (ValueError, msgspec.DecodeError, LookupError, TypeError, RecursionError):
        return None
