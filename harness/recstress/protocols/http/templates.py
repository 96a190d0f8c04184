"""Texts with placeholders, compiled once. A value is escaped for the place where it lands."""

import json
import re
import sys
from collections.abc import Callable, Set
from datetime import UTC, datetime
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from operator import itemgetter
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from recstress.plan import rows
from recstress.plan.content.fields import Content, parsed
from recstress.plan.rows import Row
from recstress.plan.traces import TRACE_ID
from recstress.scenario.placeholders import COLUMNS, EACH, LISTS, Loop, Placeholder, alone, as_loop, split
from recstress.secret import Secrets
from recstress.taxonomy import CLICK


class Gap(NamedTuple):
    """What a placeholder or a loop leaves open in a text."""

    name: str  # of the placeholder; a loop has none, unless its list is the `{each}` of another
    fill: Callable[[Row], str]
    fill_for_all: Callable[[list[Any]], list[str]] | None = None  # of `{each}`, its text for each of a loop's entries


Piece = str | Gap
_NOT_IN_URL = re.compile(r"[^A-Za-z0-9_.~-]+")
_NOT_IN_HEADER = re.compile(r"[^ -$&-~]+")
_ENCODER = msgspec.json.Encoder()
_REMEMBERED_BYTES = 2**25  # of cells, and as many again of what is sent for them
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


def _percent_encoded(match: re.Match[str]) -> str:
    return quote(match[0], safe="")


@lru_cache(maxsize=2**14)
def in_url(text: str) -> str:
    """Dots are escaped in "." and "..", which a server would take for steps in the path."""
    return text.replace(".", "%2E") if text in (".", "..") else _NOT_IN_URL.sub(_percent_encoded, text)


def in_header(text: str) -> str:
    return _NOT_IN_HEADER.sub(_percent_encoded, text)


def in_json(text: str) -> str:
    return encode_basestring_ascii(text)[1:-1]


def as_text(value: object) -> str:
    """A list has commas between its entries, and a value that is missing is empty."""
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    if isinstance(value, list):
        return ",".join(texts_of(value))
    return "" if value is None else json.dumps(value)


def texts_of(entries: list[Any]) -> list[str]:
    try:
        "".join(entries)  # much the quickest way to learn that all are texts already
    except TypeError:
        return list(map(as_text, entries))
    return entries


def _field(name: str, escape: Callable[[str], str]) -> Gap:
    value_in = _VALUES[name]

    def fill(row: Row) -> str:
        value = value_in(row)
        return f"{value}" if type(value) is int else escape(value)

    return Gap(name, fill)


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
        return lambda row: parsed(row[place]["columns"][name])
    return lambda row: row[place]["kept"][name]


def value_of(found: Placeholder) -> Callable[[Row], Any]:
    """From a field of the row, or else from its content."""
    value = _VALUES[found.name] if found.name in _VALUES else _in_content(found)

    def length(row: Row) -> int:
        whole = value(row)
        return len(whole) if isinstance(whole, list) else 1

    return length if found.form == "length" else value


def filler(found: Placeholder, escape: Callable[[str], str]) -> Gap:
    if found.name in _VALUES:
        return _field(found.name, escape)
    value = value_of(found)

    def for_a_url(row: Row) -> str:
        """The commas of a list stay, so that one within an id can be told from them."""
        given = value(row)
        if isinstance(given, list):
            return ",".join(map(in_url, texts_of(given)))
        return in_url(as_text(given))

    if escape is in_url:
        return Gap(found.name, for_a_url)
    return Gap(found.name, lambda row: escape(as_text(value(row))))


def text_pieces(template: str, literal: Callable[[str], str], escape: Callable[[str], str]) -> list[Piece]:
    return [literal(piece) if isinstance(piece, str) else filler(piece, escape) for piece in split(template)]


def _as_texts(value: object) -> object:
    if isinstance(value, list):
        return texts_of(value)
    return None if value is None else as_text(value)


def _goes_as_text(found: Placeholder, text_ids: Set[str]) -> bool:
    """Ids are numbers only if all such are."""
    sort_of_id = "item" if found.name in LISTS else found.name
    return found.form == "text" or (not found.form and sort_of_id in text_ids)


def entries_of(loop: Loop, text_ids: Set[str]) -> Callable[[Row], list[Any]]:
    """Those of the loop's list. `{each}` finds its entry at the end of a row."""
    value = value_of(loop.over)
    as_texts = _goes_as_text(loop.over, text_ids)

    def entries(row: Row) -> list[Any]:
        given = _as_texts(value(row)) if as_texts else value(row)
        if isinstance(given, list):
            return given
        return [] if given is None else [given]

    return entries


def _for_entries(gap: Gap, row: Row, entries: list[Any]) -> list[str]:
    if gap.name != EACH:
        return [gap.fill(row)] * len(entries)
    if gap.fill_for_all:
        return gap.fill_for_all(entries)
    return [gap.fill((*row, entry)) for entry in entries]


def loop_piece(loop: Loop, inner: list[Piece], joint: str, text_ids: Set[str]) -> Gap:
    """`inner` is the loop's template. Each of its gaps is filled for all the entries at once."""
    entries_in = entries_of(loop, text_ids)
    texts, gaps = _texts_and_gaps(inner)
    turn = [""] * (2 * len(texts))  # the texts, with room for a gap between each two, and then the joint
    turn[::2] = texts
    turn[-1] = joint

    def fill(row: Row) -> str:
        entries = entries_in(row)
        parts = turn * len(entries)
        for place, gap in enumerate(gaps):
            parts[2 * place + 1 :: len(turn)] = _for_entries(gap, row, entries)
        del parts[-1:]
        return "".join(parts)

    return Gap(EACH if loop.over.name == EACH else "", fill)


def _each_as_json(values: list[Any]) -> list[str]:
    return _ENCODER.encode_lines(values).decode().split("\n")[:-1]


class _CellsAsJson(dict[bytes, str]):
    """What is sent for the latest cells of the user's files. A vector takes longer to write than a request to send."""

    size = 0

    def __missing__(self, cell: bytes) -> str:
        if self.size > _REMEMBERED_BYTES:
            self.clear()
            self.size = 0
        self.size += sys.getsizeof(cell)
        self[cell] = text = _ENCODER.encode(parsed(cell)).decode()
        return text


_CELLS_AS_JSON = _CellsAsJson()


def _cell_as_json(name: str) -> Gap:
    def fill(row: Row) -> str:
        cell = row[rows.CONTENT]["columns"][name]
        return _CELLS_AS_JSON[cell] if isinstance(cell, bytes) else _ENCODER.encode(cell).decode()

    return Gap(name, fill)


def typed_pieces(found: Placeholder, text_ids: Set[str]) -> list[Piece]:
    """The value as JSON of its own type."""
    as_texts = _goes_as_text(found, text_ids)
    if found.name in _VALUES:
        return ['"', filler(found, in_json), '"'] if as_texts else [filler(found, encode_basestring_ascii)]
    if found.source in COLUMNS and not found.form:
        return [_cell_as_json(found.name)]
    value = value_of(found)
    encode = _ENCODER.encode
    if as_texts:
        return [Gap(found.name, lambda row: encode(_as_texts(value(row))).decode())]
    return [Gap(found.name, lambda row: encode(value(row)).decode(), None if found.form else _each_as_json)]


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


def _texts_and_gaps(pieces: list[Piece]) -> tuple[list[str], list[Gap]]:
    """A gap stands between each two of the texts."""
    texts = [""]
    gaps = []
    for piece in pieces:
        if isinstance(piece, str):
            texts[-1] += piece
        else:
            gaps.append(piece)
            texts.append("")
    return texts, gaps


def renderer(pieces: list[Piece]) -> Callable[[Row], str]:
    (first, *texts), gaps = _texts_and_gaps(pieces)
    fills_and_texts = [(gap.fill, text) for gap, text in zip(gaps, texts, strict=True)]

    def render(row: Row) -> str:
        parts = [first]
        for fill, text in fills_and_texts:
            parts.append(fill(row))
            parts.append(text)
        return "".join(parts)

    return render


def byte_renderer(pieces: list[Piece], text_ids: Set[str] = frozenset()) -> Callable[[Row], bytes]:
    """Where every placeholder is a number in the row, one formatting fills them all."""
    general = renderer(pieces)
    texts, gaps = _texts_and_gaps(pieces)
    if not gaps:
        constant = general(()).encode()
        return lambda _: constant
    if any(gap.name not in _PLACES or gap.name in text_ids for gap in gaps):
        return lambda row: general(row).encode()
    layout = "%d".join(text.replace("%", "%%") for text in texts).encode()
    numbers = itemgetter(*(_PLACES[gap.name] for gap in gaps))
    kind = rows.KIND

    def render(row: Row) -> bytes:
        try:
            return layout % numbers(row) if row[kind] != CLICK else general(row).encode()
        except TypeError:  # a stand-in for a missing id is text
            return general(row).encode()

    return render
