"""The Open Recommendation Platform's protocol. `encode` and `read` are on the hot path."""

import json
from functools import lru_cache
from typing import Annotated
from urllib.parse import quote_plus

import msgspec

from recstress.ids import Id, canonical
from recstress.plan.content.fields import Content, ItemUpdate
from recstress.plan.rows import Row
from recstress.protocols.codec import MAX_ITEMS, NO_LIST, Codec, Peer, parse
from recstress.protocols.orp import bodies
from recstress.taxonomy import CLICK, ERROR_NOTICE, ITEM_UPDATE, KINDS, REQUEST
from recstress.transport.address import merge_headers
from recstress.transport.flight import Flight
from recstress.transport.request import Head, Request

_TYPES = ("recommendation_request", "event_notification", "item_update", "event_notification", "error_notification")
_UNSHAPED = {ITEM_UPDATE, ERROR_NOTICE}  # the kinds that are not joined from pieces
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


def _any_id(value: Id) -> bytes:
    return b"%d" % value if type(value) is int else form(json.dumps(value).encode())


# A request or an impression is joined from pieces, each encoded once: opening, item, user, setting, context, closing.
_STARTS = [f"type={name}&body=".encode() for name in _TYPES]
_BEFORE_USER = form(b', "57": ')
_END = form(b"}")


@lru_cache(4096)
def _opening(kind: int, publisher: Id) -> bytes:
    return _STARTS[kind] + form(b'{"context": {"simple": {"27": %b, "25": ' % json.dumps(publisher).encode())


@lru_cache(4096)
def _setting(region: int, hour: int) -> bytes:
    return form(b', "7": %d, "9": %d, "23": %d, ' % (region, (hour // 24 + 3) % 7, hour % 24))


@lru_cache(4096)
def _closing(kind: int, category: int, limit: int, clicked: Id | None) -> bytes:
    fields: dict[str, object] = {"limit": limit, "vectors": [3]}
    if kind != REQUEST:
        fields = {"type": KINDS[kind], "recs": {"ints": {"3": [clicked] if kind == CLICK else []}}}
    return form(f'{category}]}}}}, {json.dumps(fields)[1:-1]}, "timestamp": '.encode())


def _unshaped(kind: int, publisher: Id, item: Id, time_ms: int, content: Content) -> bytes:
    if kind == ERROR_NOTICE:
        return bodies.error_notice(content["error_code"], time_ms)
    if "update" in content:
        return bodies.item_update(publisher, item, time_ms, content["update"])
    # An event log says no more than that the item was updated.
    return bodies.item_update(publisher, item, time_ms, ItemUpdate(created_ms=time_ms, local=False, withdrawn=False))


class _Numbers(msgspec.Struct, gc=False):
    items: list[Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]] = msgspec.field(name="3")


class _NumberRecs(msgspec.Struct, gc=False):
    ints: _Numbers


class _NumberReply(msgspec.Struct, gc=False):
    recs: _NumberRecs


_decode_numbers = msgspec.json.Decoder(_NumberReply, strict=False).decode


class Orp(Codec):
    def __init__(self, peer: Peer) -> None:
        address, text_ids = peer.address, peer.text_ids
        given = {name: peer.secrets.expand(value) for name, value in peer.target.headers.items()}
        # No charset: on that spelling ORP's Java client decodes the body twice.
        headers = merge_headers(address.headers, {"Content-Type": "application/x-www-form-urlencoded"}, given)
        path = (address.path or "/") + (f"?{address.query}" if address.query else "")
        self._head = Head("POST", tuple(headers.items()))
        self._path = path.encode()
        self._text_ids = bool(text_ids)
        self._text_items = "item" in text_ids
        self._contexts = [form(bodies.context(variant).encode()) for variant in range(_VARIANTS)]

    def encode(self, row: Row) -> Request:
        content: Content | None
        _, kind, _, _, publisher, user, item, limit, time_ms, region, category, content, _, _ = row
        if content and "logged_body" in content:
            return self._head, self._path, _STARTS[kind] + form(content["logged_body"])
        if kind in _UNSHAPED:
            body = _unshaped(kind, publisher, item, time_ms, content or {})
            return self._head, self._path, _STARTS[kind] + form(body)
        clicked = None
        if kind == CLICK:
            clicked = content["clicked"] if content and content.get("clicked") else item
        opening = _opening(kind, publisher)
        setting = _setting(region, time_ms // 3_600_000)
        closing = _closing(kind, category, limit, clicked)
        if self._text_ids:
            ids = _any_id(item) + _BEFORE_USER + _any_id(user)
            variant = len(opening) + len(ids) + len(setting)
        else:
            ids = b"%d%b%d" % (item, _BEFORE_USER, user)
            variant = user
        context = self._contexts[variant % _VARIANTS]
        return self._head, self._path, b"".join((opening, ids, setting, context, closing, b"%d" % time_ms, _END))

    def read(self, flight: Flight) -> None:
        body = flight.body or b""
        try:
            items = self._ids_in(body)
        except NO_LIST:  # it may be JSON of a sort that only a lenient client reads
            value, unreadable = parse(body)
            try:
                items = self._ids_in(msgspec.json.encode(value))
            except NO_LIST:
                flight.reason = unreadable or "wrong_shape"
                return
        if len(items) > MAX_ITEMS:
            flight.reason = "too_large"
        elif any(items):
            flight.items = items
        else:
            flight.reason = "empty_list"

    def _ids_in(self, body: bytes) -> list[Id]:
        """Of strict JSON."""
        if self._text_items:
            return self._decode_texts(body)
        try:
            return _decode_numbers(body).recs.ints.items  # type: ignore[return-value]
        except msgspec.ValidationError:  # as for an unsigned 64-bit id, to which msgspec can set no bound
            items = self._decode_texts(body)
            if not all(type(item) is int for item in items):
                raise
            return items

    @staticmethod
    def _decode_texts(body: bytes) -> list[Id]:
        return list(map(canonical, msgspec.convert(msgspec.json.decode(body)["recs"]["ints"]["3"], list[Id])))


CODEC = Orp
