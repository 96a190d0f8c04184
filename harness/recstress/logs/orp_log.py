"""ORP's three log formats: Idomaar, the 2016 contest log and JSON lines."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import msgspec

from recstress.logs.cells import read_id
from recstress.logs.event import SLOTS, Event
from recstress.logs.files import Damage, lines_of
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


def is_orp_log(path: Path) -> bool:
    return any(_LOOKS_LIKE_ORP.search(line[:20_000]) for line in islice(lines_of(path), 50))


def read_orp_log(path: Path, damage: Damage) -> Iterator[Event]:
    for number, line in enumerate(lines_of(path), 1):
        line = line.strip()
        if line and not line.startswith(("#", "null")):
            try:
                yield parse_line(line)
                damage.read += 1
            except (ValueError, OverflowError, RecursionError) as error:
                damage.add(path, number, error)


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


def parse_line(line: str) -> Event:
    label, time_ms, text = _split(line)
    body = _decode(text)
    inner = (body.type or body.event_type or body.notification_type or "").lower()
    if label.lower() in ("", "event_notification") or inner == "click":
        bare = "item_update" if body.domainid else "error_notification" if body.code else ""
        label = inner or label or ("recommendation" if body.limit else bare)
    if (kind := _KINDS.get(label.lower())) is None:
        raise ValueError(f"unknown kind of message {label!r:.40}")
    if time_ms is None:
        time_ms = body.timestamp or (_milliseconds(body.updated_at) if body.updated_at else 0)
    if not 1e11 < time_ms < 4e12:
        raise ValueError("no timestamp in milliseconds since 1970")
    time_ms = round(time_ms)
    if kind == ITEM_UPDATE:
        return Event(time_ms, kind, read_id(body.domainid), 0, read_id(body.id), 0, not read_id(body.flag), text)
    if kind == ERROR_NOTICE:
        return Event(time_ms, kind, 0, 0, 0, body=text)
    if body.context is None:
        raise ValueError("the message has no context")
    if body.limit is not None and not 0 < body.limit <= 1000:
        raise ValueError("the limit is outside 1 to 1,000")
    # Logs leave out what the platform's own sender adds.
    if kind == REQUEST and body.limit is None:
        text = f'{text[:-1]},"limit":{SLOTS}}}'
    elif kind != REQUEST and body.type is None:
        text = f'{text[:-1]},"type":"{"click" if kind == CLICK else "impression"}"}}'
    simple = body.context.simple
    ids = read_id(simple.publisher), read_id(simple.user), read_id(simple.item)
    return Event(time_ms, kind, *ids, body.limit or SLOTS, True, text)
