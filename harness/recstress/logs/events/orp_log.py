"""ORP's three log formats: Idomaar, the 2016 contest log and JSON lines."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa

from recstress.logs.events.event import EVENTS, SLOTS, batch_of
from recstress.logs.files.damage import Damage
from recstress.logs.files.text import blocks_of, head_of
from recstress.logs.tables.table import is_parquet
from recstress.logs.values.event_kinds import IGNORED, NAMES, Kinds
from recstress.logs.values.ids_and_counts import read_id
from recstress.taxonomy import CLICK, ERROR_NOTICE, IMPRESSION, ITEM_UPDATE, REQUEST

_KINDS = {
    "recommendation_request": REQUEST,
    "recommendation": REQUEST,
    "impression": IMPRESSION,
    "impression_empty": IMPRESSION,
    "event_notification": IMPRESSION,
    "click": CLICK,
    "item_update": ITEM_UPDATE,
    "item_create": ITEM_UPDATE,
    "error_notification": ERROR_NOTICE,
}
_LOOKS_LIKE_ORP = re.compile(rf'^\s*({"|".join(_KINDS)})\t.*\{{|"context"\s*:.*"simple"|"domainid".*"flag"', re.I)

Loose = int | float | str | None


class _Simple(msgspec.Struct):
    publisher: Loose = msgspec.field(default=None, name="27")
    item: Loose = msgspec.field(default=None, name="25")
    user: Loose = msgspec.field(default=None, name="57")


class _Context(msgspec.Struct):
    simple: _Simple


class _Body(msgspec.Struct):
    context: _Context | None = None
    type: str | None = None
    event_type: str | None = None
    notification_type: str | None = None
    timestamp: float | None = None
    limit: int | None = None
    id: Loose = None
    domainid: Loose = None
    flag: Loose = None
    updated_at: str | None = None
    code: Loose = None


_decode = msgspec.json.Decoder(_Body, strict=False).decode


class _Event(NamedTuple):
    """A row of EVENTS."""

    time_ms: int
    kind: int
    publisher: str
    user: str | None
    item: str | None
    limit: int | None
    recommendable: bool
    body: str


def is_orp_log(path: Path, encoding: str) -> bool:
    if is_parquet(path):
        return False
    return any(_LOOKS_LIKE_ORP.search(line[:20_000]) for line in head_of(path, encoding)[:50])


def read_orp_log(path: Path, encoding: str, kinds: Kinds, damage: Damage) -> Iterator[pa.RecordBatch]:
    """A body is sent as it is, so its kind can be ignored, but not changed."""
    for block in blocks_of(path, encoding):
        events = []
        for number, line in enumerate(map(str.strip, block.lines()), block.first_line):
            if line and not line.startswith(("#", "null")):
                try:
                    events.append(_parse(line))
                except (ValueError, msgspec.DecodeError, OverflowError, RecursionError) as error:
                    damage.add(path, number, error)
        if events:
            batch = batch_of(events, EVENTS)
            words = pa.array([NAMES[event.kind] for event in events])
            kept = batch.filter(kinds.read_all(words) != IGNORED)
            damage.left_out += Counter({"for an ignored kind": len(batch) - len(kept)})
            damage.read += len(kept)
            yield kept
        damage.refuse_if_hopeless(path)


def _id(value: Loose) -> str | None:
    """In ORP, 0 is nobody."""
    found = value if type(value) is int else read_id(value)
    return str(found) if found else None


def _publisher(value: Loose) -> str:
    found = _id(value)
    return "0" if found is None else found


def _milliseconds(text: str) -> float:
    return datetime.fromisoformat(text.strip()).replace(tzinfo=UTC).timestamp() * 1000


def _split(line: str) -> tuple[str, float | None, str]:
    """The kind and the time, where they stand outside the body, and the body."""
    if line.startswith("{"):
        return "", None, line
    kind, *fields = (field.strip() for field in line.split("\t"))
    if fields and fields[0].startswith("{"):
        body, _, time = "\t".join(fields).rpartition("}")
        return kind, _milliseconds(time.lstrip(",\t ")), body + "}"
    if len(fields) >= 3:
        return kind, float(fields[1]), fields[2]
    raise ValueError("not a line of an ORP log")


def _kind(label: str, body: _Body) -> int:
    """The label before the body counts, unless it is missing or vague, or the body is a click's."""
    inner = (body.type or body.event_type or body.notification_type or "").lower()
    if inner == "click" or (inner and label.lower() in ("", "event_notification")):
        label = inner
    if not label:
        if body.limit:
            return REQUEST
        if body.domainid:
            return ITEM_UPDATE
        if body.code:
            return ERROR_NOTICE
    kind = _KINDS.get(label.lower())
    if kind is None:
        raise ValueError(f"unknown kind of message {label!r:.40}")
    return kind


def _time_inside(body: _Body) -> float:
    if body.timestamp:
        return body.timestamp
    if body.updated_at:
        return _milliseconds(body.updated_at)
    return 0


def _parse(line: str) -> _Event:
    label, time_ms, text = _split(line)
    body = _decode(text)
    kind = _kind(label, body)
    if time_ms is None:
        time_ms = _time_inside(body)
    if not 1e11 < time_ms < 4e12:
        raise ValueError("no timestamp in milliseconds since 1970")
    time_ms = round(time_ms)
    if kind == ITEM_UPDATE:
        return _Event(time_ms, kind, _publisher(body.domainid), None, _id(body.id), None, not _id(body.flag), text)
    if kind == ERROR_NOTICE:
        return _Event(time_ms, kind, "0", None, None, None, True, text)
    if body.context is None:
        raise ValueError("the message has no context")
    if body.limit is not None and not 0 < body.limit <= 1000:
        raise ValueError("the limit is outside 1 to 1,000")
    # Logs leave out what the platform's own sender adds.
    if kind == REQUEST and body.limit is None:
        text = f'{text[:-1]},"limit":{SLOTS}}}'
    elif kind != REQUEST and body.type is None:
        word = "click" if kind == CLICK else "impression"
        text = f'{text[:-1]},"type":"{word}"}}'
    simple = body.context.simple
    limit = SLOTS if body.limit is None else body.limit
    return _Event(time_ms, kind, _publisher(simple.publisher), _id(simple.user), _id(simple.item), limit, True, text)
