"""`protocol = "http"`: a recommender described by templates and a JMESPath."""

import json
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from recstress.plan.rows import CONTENT, KIND, Row
from recstress.protocols.codec import Codec, Peer
from recstress.protocols.http.raw_bodies import raw_pieces
from recstress.protocols.http.recorded import recorded_encoder
from recstress.protocols.http.replies import JsonReader, Reader
from recstress.protocols.http.templates import (
    Piece,
    byte_renderer,
    in_header,
    in_url,
    json_pieces,
    renderer,
    text_pieces,
)
from recstress.scenario.calls import Call, Pairs
from recstress.scenario.placeholders import placeholders_in
from recstress.scenario.targets import TOKEN
from recstress.secret import VARIABLE
from recstress.taxonomy import REQUEST
from recstress.transport.address import URL_SAFE, merge_headers
from recstress.transport.flight import Flight
from recstress.transport.request import Head, Request


class Described(Codec):
    def __init__(self, peer: Peer) -> None:
        self._target = target = peer.target
        self._address, self._secrets, self._text_ids = peer.address, peer.secrets, peer.text_ids
        requests = list(map(self._compile, target.requests.values()))
        self._encoders = {kind: self._compile(call) for kind, call in target.notifications.items()}
        if target.recommend:
            self._encoders[REQUEST] = requests[0]
        else:
            self._encoders[REQUEST] = lambda row: requests[row[CONTENT]["call"]](row)
        parents = set[str]().union(*(call.parents for call in target.calls.values()))
        self._request_readers = [self.reader_for(call, name in parents) for name, call in target.requests.items()]
        self._notification_readers = {kind: self.reader_for(call, False) for kind, call in target.notifications.items()}
        first = self._request_readers[0]
        self._quickly = first.quickly if target.recommend and first.only_lists else None

    def reader_for(self, call: Call, keep_items: bool) -> Reader:
        """With `keep_items`, a later call of its page may need its list."""
        return JsonReader(call, keep_items)

    def _compile(self, call: Call) -> Callable[[Row], Request]:
        if call.as_recorded:
            return recorded_encoder(self._address, partial(self._head_with, call), self._pairs(call.query, "&"))
        renderer_of = partial(byte_renderer, text_ids=self._text_ids)
        path = renderer_of(self._path(call))
        head = self._head(call)
        if call.form is not None:
            body = renderer_of(self._pairs(call.form, ""))
        elif call.body is not None:
            body = renderer_of(json_pieces(call.body, self._secrets, self._text_ids))
        elif call.raw is not None:
            content_type = self._target.content_type(call) or ""
            body = renderer_of(raw_pieces(call.raw, content_type, self._secrets, self._text_ids))
        else:
            return lambda row: (head(row), path(row), None)
        return lambda row: (head(row), path(row), body(row))

    def _path(self, call: Call) -> list[Piece]:
        pieces: list[Piece] = [self._address.path.rstrip("/"), *text_pieces(call.path, self._in_path, in_url)]
        joint = "&" if "?" in call.path else "?"
        if self._address.query:
            pieces.append(joint + self._address.query)
            joint = "&"
        return pieces + self._pairs(call.query, joint)

    def _in_path(self, text: str) -> str:
        """A variable's value is escaped as a whole, and the text around it only where a URL needs it."""
        escaped = []
        for place, piece in enumerate(VARIABLE.split(text)):
            is_variable = place % 2  # splitting on the pattern leaves the variables' names at the odd places
            escaped.append(in_url(self._secrets.expand(f"${{{piece}}}")) if is_variable else quote(piece, URL_SAFE))
        return "".join(escaped)

    def _pairs(self, pairs: Pairs, joint: str) -> list[Piece]:
        pieces: list[Piece] = []
        for name, value in pairs.items():
            text = value if isinstance(value, str) else json.dumps(value)
            pieces += (
                f"{joint}{in_url(name)}=",
                *text_pieces(text, lambda text: quote(self._secrets.expand(text), ""), in_url),
            )
            joint = "&"
        return pieces

    def _head(self, call: Call) -> Callable[[Row], Head]:
        usual = {"Accept": "application/json"}
        if call.form is not None:
            usual["Content-Type"] = "application/x-www-form-urlencoded"
        elif call.body is not None:
            usual["Content-Type"] = "application/json"
        return self._head_with(call, self._address.headers | usual)

    def _head_with(self, call: Call, usual: dict[str, str]) -> Callable[[Row], Head]:
        """Headers with the token are added as a request goes."""
        expand = self._secrets.expand
        method = call.method
        shared = {name: text for name, text in self._target.headers.items() if TOKEN not in text}
        texts = merge_headers(usual, shared, call.headers)
        merge_headers({name: expand(text) for name, text in texts.items()})  # refuses a line break in a variable
        values = [(name, renderer(text_pieces(text, expand, in_header))) for name, text in texts.items()]
        if not any(placeholders_in(texts)):
            constant = Head(method, tuple((name, value(())) for name, value in values))
            return lambda _: constant
        return lambda row: Head(method, tuple([(name, value(row)) for name, value in values]))

    def encode(self, row: Row) -> Request:
        return self._encoders[row[KIND]](row)

    def read(self, flight: Flight) -> None:
        kind = flight.row[KIND]
        if kind != REQUEST:
            self._notification_readers[kind].read(flight)
            return
        if self._quickly and flight.status < 300:
            flight.items = self._quickly(flight.body or b"")
            if flight.items:
                return
        call = flight.row[CONTENT]["call"] if self._target.calls else 0
        self._request_readers[call].read(flight)


CODEC = Described
