"""The Open Recommendation Platform's protocol. `encode` and `decode` are on the hot path."""

import json
from collections.abc import Callable
from typing import Annotated
from urllib.parse import quote_plus

import msgspec

from recstress.ids import Id, canonical
from recstress.plan.catalogue import Article
from recstress.plan.rows import Row
from recstress.protocols import orp_bodies
from recstress.protocols.wire import MAX_ITEMS, Address, merge_headers, too_deep, why_unusable
from recstress.scenario.targets import Target
from recstress.secret import Secrets
from recstress.taxonomy import CLICK, ERROR_NOTICE, ITEM_UPDATE, REQUEST

_TYPES = ("recommendation_request", "event_notification", "item_update", "event_notification", "error_notification")
_VARIANTS = 61
_COMMON = [(bytes([byte]), b"%%%02X" % byte) for byte in b'"{}[]:,'] + [(b" ", b"+")]
_PLAIN = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-~" + b"".join(old for old, _ in _COMMON)


def form(text: bytes) -> bytes:
    """`quote_plus`, a dozen times as fast on JSON that holds only numbers and plain words."""
    if text.translate(None, _PLAIN):
        return quote_plus(text).encode()
    for old, new in _COMMON:
        text = text.replace(old, new)
    return text


def _pieces(template: str) -> list[bytes]:
    return [form(piece.encode()) for piece in template.split("?")]


def _any_id(value: Id) -> bytes:
    return b"%d" % value if type(value) is int else form(json.dumps(value).encode())


class _Numbers(msgspec.Struct):
    items: list[Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]] = msgspec.field(name="3")


class _NumberRecs(msgspec.Struct):
    ints: _Numbers


class _NumberReply(msgspec.Struct):
    recs: _NumberRecs


_decode_numbers = msgspec.json.Decoder(_NumberReply, strict=False).decode


class Orp:
    def __init__(self, target: Target, address: Address, secrets: Secrets, text_ids: set[str]) -> None:
        given = {name: secrets.expand(value) for name, value in target.headers.items()}
        # No charset: on that spelling ORP's Java client decodes the body twice.
        headers = merge_headers(address.headers, {"Content-Type": "application/x-www-form-urlencoded"}, given)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        path = (address.path or "/") + (f"?{address.query}" if address.query else "")
        self._head = f"POST {path} HTTP/1.1\r\n{lines}Content-Length: ".encode()
        self._starts = [f"type={name}&body=".encode() for name in _TYPES]
        self._text_items = "item" in text_ids
        self._id: Callable[[Id], bytes] | None = _any_id if text_ids else None
        spelling = b"%b" if text_ids else b"%d"
        simple = _pieces('{"context": {"simple": {"27": ?, "25": ?, "57": ?, "7": ?, "9": ?, "23": ?, ')
        slots = [spelling] * 3 + [b"%d"] * 3 + [b""]
        self._simple = b"".join(piece.replace(b"%", b"%%") + slot for piece, slot in zip(simple, slots, strict=True))
        self._contexts = [form(orp_bodies.context(variant).encode()) for variant in range(_VARIANTS)]
        self._request_end, self._event_end = (
            b"%d".join(piece.replace(b"%", b"%%") for piece in _pieces(template))
            for template in ('?]}}, "limit": ?, "vectors": [3], "timestamp": ?}', '?]}}, "timestamp": ?, ')
        )
        self._impression_end = form(b'"type": "impression", "recs": {"ints": {"3": []}}}')

    def encode(self, row: Row) -> bytes:
        _, kind, _, _, publisher, user, item, limit, time_ms, region, category, detail = row[:12]
        if type(detail) is bytes:
            body = form(detail)
        elif kind == ITEM_UPDATE:
            body = form(orp_bodies.item_update(publisher, item, time_ms, detail or Article(time_ms, False, False)))
        elif kind == ERROR_NOTICE:
            body = form(b'{"code": %d, "timestamp": %d}' % (detail, time_ms))
        else:
            if kind == REQUEST:
                end = self._request_end % (category, limit, time_ms)
            elif kind == CLICK:
                clicked = json.dumps({"type": "click", "recs": {"ints": {"3": [detail or item]}}})[1:]
                end = self._event_end % (category, time_ms) + form(clicked.encode())
            else:
                end = self._event_end % (category, time_ms) + self._impression_end
            hour = time_ms // 3_600_000
            if self._id:
                variant = len(str(user)) + region
                publisher, user, item = self._id(publisher), self._id(user), self._id(item)
            else:
                variant = user
            simple = self._simple % (publisher, item, user, region, (hour // 24 + 3) % 7, hour % 24)
            body = simple + self._contexts[variant % _VARIANTS] + end
        start = self._starts[kind]
        return b"%b%d\r\n\r\n%b%b" % (self._head, len(start) + len(body), start, body)

    def decode(self, body: bytes) -> list[Id] | str:
        if len(body) > 200 and too_deep(body):
            return "not_json"
        items: list[Id]
        try:
            items = self._decode_texts(body) if self._text_items else _decode_numbers(body).recs.ints.items  # type: ignore[assignment]
        except (ValueError, LookupError, TypeError):
            return why_unusable(body)
        return "too_large" if len(items) > MAX_ITEMS else items if any(items) else "empty_list"

    @staticmethod
    def _decode_texts(body: bytes) -> list[Id]:
        return list(map(canonical, msgspec.convert(msgspec.json.decode(body)["recs"]["ints"]["3"], list[Id])))
