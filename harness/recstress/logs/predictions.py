"""NewsREEL predictions files: a recommender's reply to each request of a log."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from recstress.ids import Id
from recstress.logs.cells import read_id
from recstress.logs.files import Damage, lines_of


class Prediction(NamedTuple):
    time_ms: int
    publisher: Id
    user: Id
    item: Id
    response_ms: float
    items: list[Id] | None  # None for a reply that cannot be parsed


def read_predictions(path: Path, damage: Damage) -> Iterator[Prediction]:
    for number, line in enumerate(lines_of(path), 1):
        if line.strip() and not line.startswith("#"):
            try:
                yield _parse(line.rstrip("\n").split("\t", 7))
                damage.read += 1
            except (ValueError, OverflowError) as error:
                damage.add(path, number, error)
    damage.refuse_if_mostly(path)


def _parse(fields: list[str]) -> Prediction:
    if len(fields) < 7 or fields[0].strip().lower() != "prediction":
        raise ValueError("expected 8 fields between tabs, the first being the word prediction")
    time_ms, response_ms = round(float(fields[2])), float(fields[3].replace(",", "."))
    if not 0 <= time_ms < 4e12 or not math.isfinite(response_ms):
        raise ValueError("the timestamp or the response time is out of range")
    item, user, publisher = map(read_id, fields[4:7])
    return Prediction(time_ms, publisher, user, item, response_ms, _items("".join(fields[7:]).strip()))


def _items(reply: str) -> list[Id] | None:
    if reply.startswith('"{'):  # quoted by a spreadsheet
        reply = reply[1:-1].replace('""', '"')
    try:
        items = msgspec.json.decode(reply)["recs"]["ints"]["3"]
        return [read_id(item) for item in items] if isinstance(items, list) else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
