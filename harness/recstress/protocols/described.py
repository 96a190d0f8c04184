"""`protocol = "http"`: a recommender described by templates and a JMESPath."""

import json
from collections.abc import Callable
from urllib.parse import quote

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError

from recstress.ids import Id, canonical
from recstress.plan.rows import KIND, Row
from recstress.protocols.templates import Part, in_header, in_url, json_parts, renderer, text_parts
from recstress.protocols.wire import MAX_ITEMS, URL_SAFE, Address, merge_headers, too_deep, why_unusable
from recstress.scenario.targets import Call, Target
from recstress.secret import VARIABLE, Secrets


class Described:
    def __init__(self, target: Target, address: Address, secrets: Secrets, text_ids: set[str]) -> None:
        assert target.recommend
        self._search = jmespath.compile(target.recommend.items).search
        self._target, self._address, self._secrets, self._text_ids = target, address, secrets, text_ids
        self._calls = {kind: self._compile(call) for kind, call in target.calls.items()}

    def _compile(self, call: Call) -> Callable[[Row], bytes]:
        expand = self._secrets.expand

        def in_path(text: str) -> str:
            # Splitting on the pattern leaves the variables' names at the odd places.
            pieces = enumerate(VARIABLE.split(text))
            return "".join(
                in_url(expand(f"${{{piece}}}")) if odd % 2 else quote(piece, URL_SAFE) for odd, piece in pieces
            )

        parts: list[Part] = [f"{call.method} {self._address.path.rstrip('/')}", *text_parts(call.path, in_path, in_url)]
        joint = "&" if "?" in call.path else "?"
        if self._address.query:
            parts.append(joint + self._address.query)
            joint = "&"
        for name, value in call.query.items():
            text = value if isinstance(value, str) else json.dumps(value)
            parts += f"{joint}{in_url(name)}=", *text_parts(text, lambda text: quote(expand(text), ""), in_url)
            joint = "&"
        parts.append(" HTTP/1.1\r\n")
        usual = {"Accept": "application/json"} | ({} if call.body is None else {"Content-Type": "application/json"})
        for name, text in merge_headers(self._address.headers, usual, self._target.headers, call.headers).items():
            merge_headers({name: expand(text)})  # refuses a line break that came from the environment
            parts += f"{name}: ", *text_parts(text, expand, in_header), "\r\n"
        if call.body is None:
            return renderer([*parts, "\r\n" if call.method == "GET" else "Content-Length: 0\r\n\r\n"])
        head, body = renderer(parts), renderer(json_parts(call.body, self._secrets, self._text_ids))
        return lambda row: b"%bContent-Length: %d\r\n\r\n%b" % (head(row), len(content := body(row)), content)

    def encode(self, row: Row) -> bytes:
        return self._calls[row[KIND]](row)

    def decode(self, body: bytes) -> list[Id] | str:
        if too_deep(body):
            return "not_json"
        try:
            found = self._search(msgspec.json.decode(body))
        except (ValueError, TypeError, JMESPathError):
            return why_unusable(body)
        if not isinstance(found, list):
            return "wrong_shape"
        if len(found) > MAX_ITEMS:
            return "too_large"
        items = [int(item) if type(item) is float and item.is_integer() else item for item in found]
        if not all(type(item) in (int, str) and item != "" for item in items):
            return "wrong_shape"
        return list(map(canonical, items)) or "empty_list"
