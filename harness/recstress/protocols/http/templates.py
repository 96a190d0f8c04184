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
from recstress.scenario.placeholders import COLUMNS, EACH, LISTS, Loop, Placeholder, alone, as_loop, split
from recstress.secret import Secrets
from recstress.taxonomy import CLICK

Piece = str | Callable[[Row], str]
_PLACES = {
    "user": rows.USER,
    "item": rows.ITEM,
    "publisher": rows.PUBLISHER,
    "limit": rows.LIMIT,
    "time_ms": rows.TIME_MS,
    "region": rows.REGION,
    "category": rows.CATEGORY,
}


def _item(row: Row) -> Any:
    """In a click it is the item that was clicked. The click of a log names its item as any event does."""
    if row[rows.KIND] == CLICK:
        content: Content | None = row[rows.CONTENT]
        if content and "clicked" in content:
            return content["clicked"]
    return row[rows.ITEM]


_VALUES: dict[str, Callable[[Row], Any]] = {
    **{name: itemgetter(place) for name, place in _PLACES.items()},
    "item": _item,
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
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value)


class _Field:
    """A piece that is a field of the row."""

    def __init__(self, name: str, escape: Callable[[str], str]) -> None:
        self.place = _PLACES.get(name)
        self._value = _VALUES[name]
        self._escape = escape

    def __call__(self, row: Row) -> str:
        value = self._value(row)
        return str(value) if type(value) is int else self._escape(value)


def _in_content(found: Placeholder) -> Callable[[Row], Any]:
    name, size, place = found.name, found.size, rows.CONTENT
    if name == "history":
        return lambda row: row[place]["history"][-size:]
    if name == "candidates":
        return lambda row: row[place]["candidates"][:size]
    if name == "session":
        return lambda row: row[place]["session"]
    if name == EACH:
        return itemgetter(-1)
    if found.source in COLUMNS:
        return lambda row: row[place]["columns"][name]
    return lambda row: row[place]["kept"][name]


def value_of(found: Placeholder) -> Callable[[Row], Any]:
    """From a field of the row, or else from its content."""
    value = _VALUES[found.name] if found.name in _VALUES else _in_content(found)

    def length(row: Row) -> int:
        whole = value(row)
        return len(whole) if isinstance(whole, list) else 1

    return length if found.form == "length" else value


def filler(found: Placeholder, escape: Callable[[str], str]) -> Piece:
    if found.name in _VALUES:
        return _Field(found.name, escape)
    value = value_of(found)

    def for_a_url(row: Row) -> str:
        """The commas of a list stay, so that one within an id can be told from them."""
        given = value(row)
        if isinstance(given, list):
            return ",".join([in_url(as_text(entry)) for entry in given])
        return in_url(as_text(given))

    if escape is in_url:
        return for_a_url
    return lambda row: escape(as_text(value(row)))


def text_pieces(template: str, literal: Callable[[str], str], escape: Callable[[str], str]) -> list[Piece]:
    return [literal(piece) if isinstance(piece, str) else filler(piece, escape) for piece in split(template)]


def _as_texts(value: object) -> object:
    if isinstance(value, list):
        return list(map(as_text, value))
    return None if value is None else as_text(value)


def _goes_as_text(found: Placeholder, text_ids: Set[str]) -> bool:
    """Ids are numbers only if all such are."""
    sort_of_id = "item" if found.name in LISTS else found.name
    return found.form == "text" or (not found.form and sort_of_id in text_ids)


def rows_of(loop: Loop, text_ids: Set[str]) -> Callable[[Row], list[Row]]:
    """The row once for each entry of the loop's list. That stands at its end, where `{each}` finds it."""
    value = value_of(loop.over)
    as_texts = _goes_as_text(loop.over, text_ids)

    def repeated(row: Row) -> list[Row]:
        entries = _as_texts(value(row)) if as_texts else value(row)
        if not isinstance(entries, list):
            entries = [] if entries is None else [entries]
        return [(*row, entry) for entry in entries]

    return repeated


def loop_piece(loop: Loop, inner: list[Piece], joint: str, text_ids: Set[str]) -> Piece:
    """`inner` is the loop's template."""
    repeated = rows_of(loop, text_ids)
    render = renderer(inner)
    return lambda row: joint.join(map(render, repeated(row)))


def typed_pieces(found: Placeholder, text_ids: Set[str]) -> list[Piece]:
    """The value as JSON of its own type."""
    as_texts = _goes_as_text(found, text_ids)
    if found.name in _VALUES:
        return ['"', filler(found, in_json), '"'] if as_texts else [filler(found, json.dumps)]
    value = value_of(found)
    encode = msgspec.json.encode
    if as_texts:
        return [lambda row: encode(_as_texts(value(row))).decode()]
    return [lambda row: encode(value(row)).decode()]


def _with_commas(entries: list[list[Piece]]) -> list[Piece]:
    pieces: list[Piece] = []
    for entry in entries:
        if pieces:
            pieces.append(",")
        pieces += entry
    return pieces


def json_pieces(value: object, secrets: Secrets, text_ids: Set[str]) -> list[Piece]:
    if loop := as_loop(value):
        return ["[", loop_piece(loop, json_pieces(loop.template, secrets, text_ids), ",", text_ids), "]"]
    if isinstance(value, dict):
        members = [[f"{json.dumps(key)}:", *json_pieces(inner, secrets, text_ids)] for key, inner in value.items()]
        return ["{", *_with_commas(members), "}"]
    if isinstance(value, list):
        return ["[", *_with_commas([json_pieces(inner, secrets, text_ids) for inner in value]), "]"]
    if not isinstance(value, str):
        return [json.dumps(value)]
    if found := alone(value):
        return typed_pieces(found, text_ids)
    return ['"', *text_pieces(value, lambda text: in_json(secrets.expand(text)), in_json), '"']


def renderer(pieces: list[Piece]) -> Callable[[Row], str]:
    layout = "".join(piece.replace("%", "%%") if isinstance(piece, str) else "%s" for piece in pieces)
    fillers = [piece for piece in pieces if not isinstance(piece, str)]
    return lambda row: layout % tuple([fill(row) for fill in fillers])


def byte_renderer(pieces: list[Piece]) -> Callable[[Row], bytes]:
    """Where every placeholder is a number in the row, as is usual, one formatting fills them all."""
    general = renderer(pieces)
    places = [piece.place if isinstance(piece, _Field) else None for piece in pieces if not isinstance(piece, str)]
    if not places:
        constant = general(()).encode()
        return lambda _: constant
    if None in places:
        return lambda row: general(row).encode()
    layout = "".join(piece.replace("%", "%%") if isinstance(piece, str) else "%d" for piece in pieces).encode()
    numbers = itemgetter(*places)
    kind = rows.KIND

    def render(row: Row) -> bytes:
        try:
            return layout % numbers(row) if row[kind] != CLICK else general(row).encode()
        except TypeError:  # an id is text
            return general(row).encode()

    return render
