"""`protocol = "http"`: a recommender described by templates and a JMESPath."""

import json
from collections.abc import Callable
from urllib.parse import quote

from recstress.plan.rows import CONTENT, KIND, Row
from recstress.protocols.codec import Codec, Peer
from recstress.protocols.http.replies import JsonReader, Reader
from recstress.protocols.http.templates import Part, byte_renderer, in_header, in_url, json_parts, renderer, text_parts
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
        self._calls = {kind: self._compile(call) for kind, call in target.notifications.items()}
        self._calls[REQUEST] = requests[0] if target.recommend else lambda row: requests[row[CONTENT]["call"]](row)
        parents = {parent for call in target.calls.values() for parent in call.parents}
        self._request_readers = [self.reader_for(call, name in parents) for name, call in target.requests.items()]
        self._readers = {kind: self.reader_for(call, False) for kind, call in target.notifications.items()}
        first = self._request_readers[0]
        self._quickly = first.quickly if target.recommend and first.only_lists else None

    def reader_for(self, call: Call, keep_items: bool) -> Reader:
        """With `keep_items`, a later call of its page may need its list."""
        return JsonReader(call, keep_items)

    def _compile(self, call: Call) -> Callable[[Row], Request]:
        expand = self._secrets.expand

        def in_path(text: str) -> str:
            # Splitting on the pattern leaves the variables' names at the odd places.
            pieces = enumerate(VARIABLE.split(text))
            return "".join(
                in_url(expand(f"${{{piece}}}")) if odd % 2 else quote(piece, URL_SAFE) for odd, piece in pieces
            )

        parts: list[Part] = [self._address.path.rstrip("/"), *text_parts(call.path, in_path, in_url)]
        joint = "&" if "?" in call.path else "?"
        if self._address.query:
            parts.append(joint + self._address.query)
            joint = "&"
        parts += self._pairs(call.query, joint)
        path, head = byte_renderer(parts), self._head(call)
        if call.body is None and call.form is None:
            return lambda row: (head(row), path(row), None)
        body = byte_renderer(
            json_parts(call.body, self._secrets, self._text_ids) if call.form is None else self._pairs(call.form, "")
        )
        return lambda row: (head(row), path(row), body(row))

    def _pairs(self, pairs: Pairs, joint: str) -> list[Part]:
        parts: list[Part] = []
        for name, value in pairs.items():
            text = value if isinstance(value, str) else json.dumps(value)
            parts += (
                f"{joint}{in_url(name)}=",
                *text_parts(text, lambda text: quote(self._secrets.expand(text), ""), in_url),
            )
            joint = "&"
        return parts

    def _head(self, call: Call) -> Callable[[Row], Head]:
        usual = {"Accept": "application/json"}
        if call.body is not None or call.form is not None:
            usual["Content-Type"] = "application/json" if call.form is None else "application/x-www-form-urlencoded"
        return self._head_with(call, self._address.headers | usual)

    def _head_with(self, call: Call, usual: dict[str, str]) -> Callable[[Row], Head]:
        """Headers with the token are added as a request goes."""
        expand, method = self._secrets.expand, call.method
        shared = {name: text for name, text in self._target.headers.items() if TOKEN not in text}
        texts = merge_headers(usual, shared, call.headers)
        merge_headers({name: expand(text) for name, text in texts.items()})  # refuses a line break in a variable
        values = [(name, renderer(text_parts(text, expand, in_header))) for name, text in texts.items()]
        if not any(placeholders_in(texts)):
            fixed = Head(method, tuple((name, value(())) for name, value in values))
            return lambda _: fixed
        return lambda row: Head(method, tuple([(name, value(row)) for name, value in values]))

    def encode(self, row: Row) -> Request:
        return self._calls[row[KIND]](row)

    def read(self, flight: Flight) -> None:
        kind = flight.row[KIND]
        if kind != REQUEST:
            self._readers[kind].read(flight)
            return
        if self._quickly and flight.status < 300:
            flight.items = self._quickly(flight.body or b"")
            if flight.items:
                return
        call = flight.row[CONTENT]["call"] if self._target.calls else 0
        self._request_readers[call].read(flight)


CODEC = Described
