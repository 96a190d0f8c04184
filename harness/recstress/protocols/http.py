"""`protocol = "http"`: a recommender described by templates and a JMESPath."""

import json
from collections.abc import Callable
from urllib.parse import quote

import msgspec

from recstress.ids import Id
from recstress.plan.rows import DETAIL, KIND, Row
from recstress.protocols.address import URL_SAFE, Address, merge_headers
from recstress.protocols.codec import Codec, Head, Reply, Request
from recstress.protocols.replies import ItemsAt, Reader
from recstress.protocols.templates import Part, in_header, in_url, json_parts, renderer, text_parts
from recstress.scenario.calls import Call, Pairs
from recstress.scenario.placeholders import placeholders_in
from recstress.scenario.targets import TOKEN, Target
from recstress.secret import VARIABLE, Secrets
from recstress.taxonomy import REQUEST


class Described(Codec):
    def __init__(self, target: Target, address: Address, secrets: Secrets, text_ids: set[str]) -> None:
        self._target, self._address, self._secrets, self._text_ids = target, address, secrets, text_ids
        self._items = ItemsAt((target.recommend and target.recommend.items) or "@")
        requests = list(map(self._compile, target.requests.values()))
        self._calls = {kind: self._compile(call) for kind, call in target.notifications.items()}
        self._calls[REQUEST] = requests[0] if target.recommend else lambda row: requests[row[DETAIL]["call"]](row)
        parents = {parent for call in target.calls.values() for parent in call.parents}
        self._request_readers = [Reader(call, name in parents) for name, call in target.requests.items()]
        self._readers = {kind: Reader(call) for kind, call in target.notifications.items()}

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
        method, path, headers = call.method, renderer(parts), self._headers(call)
        if call.body is None and call.form is None:
            return lambda row: (Head(method, path(row), headers(row)), None)
        body = renderer(
            json_parts(call.body, self._secrets, self._text_ids) if call.form is None else self._pairs(call.form, "")
        )
        return lambda row: (Head(method, path(row), headers(row)), body(row).encode())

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

    def _headers(self, call: Call) -> Callable[[Row], tuple[tuple[str, str], ...]]:
        """Those with the token are added as a request goes."""
        expand, usual = self._secrets.expand, {"Accept": "application/json"}
        if call.body is not None or call.form is not None:
            usual["Content-Type"] = "application/json" if call.form is None else "application/x-www-form-urlencoded"
        shared = {name: text for name, text in self._target.headers.items() if TOKEN not in text}
        texts = merge_headers(self._address.headers, usual, shared, call.headers)
        merge_headers({name: expand(text) for name, text in texts.items()})  # refuses a line break in a variable
        values = [(name, renderer(text_parts(text, expand, in_header))) for name, text in texts.items()]
        if not any(placeholders_in(texts)):
            fixed = tuple((name, value(())) for name, value in values)
            return lambda _: fixed
        return lambda row: tuple([(name, value(row)) for name, value in values])

    def encode(self, row: Row) -> Request:
        return self._calls[row[KIND]](row)

    def read(self, body: bytes) -> list[Id] | str:
        return self._items.ids(msgspec.json.decode(body))

    def reply_to(self, row: Row, status: int, head: bytes, body: bytes) -> Reply:
        reader = self._readers[row[KIND]] if row[KIND] else self._request_readers[row[DETAIL]["call"]]
        return reader.read(status, head, body)


CODEC = Described
