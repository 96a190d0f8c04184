"""Texts with placeholders, compiled once. A value is escaped for the place where it lands."""

import json
import re
from collections.abc import Callable, Set
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any
from urllib.parse import quote

import msgspec

from recstress.plan import rows
from recstress.plan.content.fields import Content
from recstress.plan.rows import Row
from recstress.plan.traces import TRACE_ID
from recstress.scenario.placeholders import FILES, LISTS, Placeholder, alone, split
from recstress.secret import Secrets
from recstress.taxonomy import CLICK

Part = str | Callable[[Row], str]
_PLACES = {
    "user": rows.USER,
    "item": rows.ITEM,
    "publisher": rows.PUBLISHER,
    "limit": rows.LIMIT,
    "time_ms": rows.TIME_MS,
    "region": rows.REGION,
    "category": rows.CATEGORY,
}


def _clicked(row: Row) -> Any:
    """The click of a log names its item as any event does."""
    content: Content | None = row[rows.CONTENT]
    if content and "clicked" in content:
        return content["clicked"]
    return row[rows.ITEM]


_VALUES: dict[str, Callable[[Row], Any]] = {
    **{name: itemgetter(place) for name, place in _PLACES.items()},
    "item": lambda row: _clicked(row) if row[rows.KIND] == CLICK else row[rows.ITEM],
    "time": lambda row: f"{datetime.fromtimestamp(row[rows.TIME_MS] / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}",
    "request_id": lambda row: row[rows.TRACE][TRACE_ID].decode(),
}


def in_url(text: str) -> str:
    """Dots are escaped in "." and "..", which a server would take for steps in the path."""
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


def in_header(text: str) -> str:
    return re.sub(r"[^ -$&-~]+", lambda match: quote(match[0]), text)


def in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def as_text(value: object) -> str:
    """A list has commas between its entries, and a value that is missing is empty."""
    if isinstance(value, list):
        return ",".join(map(as_text, value))
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


class _Field:
    """A part that is a field of the row."""

    def __init__(self, name: str, escape: Callable[[str], str]) -> None:
        self.place, self._value, self._escape = _PLACES.get(name), _VALUES[name], escape

    def __call__(self, row: Row) -> str:
        return str(each) if type(each := self._value(row)) is int else self._escape(each)


def _in_content(found: Placeholder) -> Callable[[Row], Any]:
    name, size, place = found.name, found.size, rows.CONTENT
    if name == "history":
        return lambda row: row[place]["history"][-size:]
    if name == "candidates":
        return lambda row: row[place]["candidates"][:size]
    if name == "session":
        return lambda row: row[place]["session"]
    if found.source in FILES:
        return lambda row: row[place]["columns"][name]
    return lambda row: row[place]["kept"][name]


def value_of(found: Placeholder) -> Callable[[Row], Any]:
    """From a field of the row, or else from its content."""
    value = _VALUES[found.name] if found.name in _VALUES else _in_content(found)

    def length(row: Row) -> int:
        whole = value(row)
        return len(whole) if isinstance(whole, list) else 1

    return length if found.form == "length" else value


def _filler(found: Placeholder, escape: Callable[[str], str]) -> Part:
    if found.name in _VALUES:
        return _Field(found.name, escape)
    value = value_of(found)
    if escape is in_url:  # the commas of a list stay, so that one within an id can be told from them
        return lambda row: (
            ",".join([in_url(as_text(part)) for part in each])
            if isinstance(each := value(row), list)
            else in_url(as_text(each))
        )
    return lambda row: escape(as_text(value(row)))


def text_parts(template: str, literal: Callable[[str], str], escape: Callable[[str], str]) -> list[Part]:
    return [literal(part) if isinstance(part, str) else _filler(part, escape) for part in split(template)]


def _typed(found: Placeholder, text_ids: Set[str]) -> list[Part]:
    """A JSON string that is only a placeholder takes the type of its value. Ids are numbers only if all such are."""
    as_texts = found.form == "text" or (not found.form and ("item" if found.name in LISTS else found.name) in text_ids)
    if found.name in _VALUES:
        return ['"', _filler(found, in_json), '"'] if as_texts else [_filler(found, json.dumps)]
    value, encode = value_of(found), msgspec.json.encode

    def texts(each: object) -> object:
        return list(map(as_text, each)) if isinstance(each, list) else None if each is None else as_text(each)

    return [lambda row: encode(texts(value(row)) if as_texts else value(row)).decode()]


def json_parts(value: object, secrets: Secrets, text_ids: Set[str]) -> list[Part]:
    if isinstance(value, dict | list):
        labelled = (
            [(f"{json.dumps(key)}:", part) for key, part in value.items()]
            if isinstance(value, dict)
            else [("", part) for part in value]
        )
        parts: list[Part] = []
        for label, part in labelled:
            parts += ("," if parts else "") + label, *json_parts(part, secrets, text_ids)
        return ["{", *parts, "}"] if isinstance(value, dict) else ["[", *parts, "]"]
    if not isinstance(value, str):
        return [json.dumps(value)]
    if found := alone(value):
        return _typed(found, text_ids)
    return ['"', *text_parts(value, lambda text: in_json(secrets.expand(text)), in_json), '"']


def renderer(parts: list[Part]) -> Callable[[Row], str]:
    layout = "".join(part.replace("%", "%%") if isinstance(part, str) else "%s" for part in parts)
    fillers = [part for part in parts if not isinstance(part, str)]
    return lambda row: layout % tuple([fill(row) for fill in fillers])


def byte_renderer(parts: list[Part]) -> Callable[[Row], bytes]:
    """Where every placeholder is a number in the row, as is usual, one formatting fills them all."""
    general = renderer(parts)
    places = [part.place if isinstance(part, _Field) else None for part in parts if not isinstance(part, str)]
    if not places:
        fixed = general(()).encode()
        return lambda _: fixed
    if None in places:
        return lambda row: general(row).encode()
    layout = "".join(part.replace("%", "%%") if isinstance(part, str) else "%d" for part in parts).encode()
    numbers, kind = itemgetter(*places), rows.KIND

    def render(row: Row) -> bytes:
        try:
            return layout % numbers(row) if row[kind] != CLICK else general(row).encode()
        except TypeError:  # an id is text
            return general(row).encode()

    return render
