"""`protocol = "http"`: a recommender described by templates and a JMESPath."""

import json
from collections.abc import Callable
from urllib.parse import quote

import jmespath
import msgspec

from recstress.ids import Id, canonical
from recstress.plan.rows import KIND, Row
from recstress.protocols.address import URL_SAFE, Address, merge_headers
from recstress.protocols.codec import MAX_ITEMS, Codec, Head, Request
from recstress.protocols.templates import Part, in_header, in_url, json_parts, renderer, text_parts
from recstress.scenario.targets import PLACEHOLDER, Call, Target
from recstress.secret import VARIABLE, Secrets


class Described(Codec):
    def __init__(self, target: Target, address: Address, secrets: Secrets, text_ids: set[str]) -> None:
        assert target.recommend
        self._search = jmespath.compile(target.recommend.items).search
        self._target, self._address, self._secrets, self._text_ids = target, address, secrets, text_ids
        self._calls = {kind: self._compile(call) for kind, call in target.calls.items()}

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
        for name, value in call.query.items():
            text = value if isinstance(value, str) else json.dumps(value)
            parts += f"{joint}{in_url(name)}=", *text_parts(text, lambda text: quote(expand(text), ""), in_url)
            joint = "&"
        method, path, headers = call.method, renderer(parts), self._headers(call)
        if call.body is None:
            return lambda row: (Head(method, path(row), headers(row)), None)
        body = renderer(json_parts(call.body, self._secrets, self._text_ids))
        return lambda row: (Head(method, path(row), headers(row)), body(row).encode())

    def _headers(self, call: Call) -> Callable[[Row], tuple[tuple[str, str], ...]]:
        expand = self._secrets.expand
        usual = {"Accept": "application/json"} | ({} if call.body is None else {"Content-Type": "application/json"})
        texts = merge_headers(self._address.headers, usual, self._target.headers, call.headers)
        # Merging refuses a line break that came from the environment.
        fixed = tuple(merge_headers({name: expand(text) for name, text in texts.items()}).items())
        if not any(map(PLACEHOLDER.search, texts.values())):
            return lambda _: fixed
        values = [(name, renderer(text_parts(text, expand, in_header))) for name, text in texts.items()]
        return lambda row: tuple([(name, value(row)) for name, value in values])

    def encode(self, row: Row) -> Request:
        return self._calls[row[KIND]](row)

    def read(self, body: bytes) -> list[Id] | str:
        found = self._search(msgspec.json.decode(body))
        if not isinstance(found, list):
            return "wrong_shape"
        if len(found) > MAX_ITEMS:
            return "too_large"
        items = [int(item) if type(item) is float and item.is_integer() else item for item in found]
        if not all(type(item) in (int, str) and item != "" for item in items):
            return "wrong_shape"
        return list(map(canonical, items)) or "empty_list"


CODEC = Described
