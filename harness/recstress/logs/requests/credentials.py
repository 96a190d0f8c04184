"""Taking tokens, keys and passwords out of a recorded query or body. All else in it stays as it was, byte for byte."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_plus

import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.values.ids_and_counts import read_each

# These are held against a name in lower case, with _ between its words.
_NAME = re.compile(
    r"(token|secret|passw(or)?d|signature|credentials?|cookies?|authorization|jsessionid|phpsessid)$"
    r"|(api|access|secret|private|app|client|subscription|auth|session|license)_?key(_?id)?$"
    r"|(^|_)(auth|pwd|jwt|bearer|sig|hmac|csrf|xsrf)$|^(pass|pw)$"
)
_HARMLESS = re.compile(r"(page|next|continuation|pagination|cursor|scroll|attribution|recommendation)_?token$")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{16,}")  # makes a credential of what is only named `key`
_JWT = r"eyJ[\w-]{8,}\.[\w-]{8,}\."
_MAKERS_KEY = r"(AIza|AKIA|gh[ps]_|[sr]k_live_)[\w-]{16}"
_VALUE = re.compile(rf"{_JWT}|^{_MAKERS_KEY}|^(?i:bearer) \S{{12,}}$|://[^/\s@]*:[^/\s@]*@")
# A name and its value within a text: in a URL, in JSON or GraphQL, and in a multipart form.
_INNER = re.compile(r"""(?<![\w.-])([\w.-]{2,60})(?:=|["']?\s*:\s*["']|"\r?\n\r?\n)([^\s&"']+)""")
# Quick to search for in a whole column. It finds all that the patterns above do.
_SUSPECT = (
    r"(?i:token|secret|passw|pass\b|pwd?\b|sig(\b|nature)|credential|cookie|auth(\b|oriz)|phpsessid|jsessionid|key(\b|_?id)|jwt"
    r"|bearer|hmac|[cx]srf)|eyJ|AIza|AKIA|gh[ps]_|k_live_|(://|%2[Ff]%2[Ff]|\\/\\/)[^/\s&\"]*(@|%40)"
)
FORM = r"[\w.%\[\]+~*-]+=[^\r\n]*"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_JSON_PIECE = re.compile(rf"({_STRING})(\s*:\s*)?", re.DOTALL)
_BETWEEN_MEMBERS = re.compile(r"\s*,\s*")
_MOST_NAMES = 10
_DECODER = json.JSONDecoder()


@lru_cache(maxsize=4096)
def _in_words(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+", "_", name).lower().strip("_")


@lru_cache(maxsize=4096)
def names_a_credential(name: str) -> bool:
    return bool(_NAME.search(_in_words(name))) and not _HARMLESS.search(_in_words(name))


def _is_credential(name: str, value: str) -> bool:
    return names_a_credential(name) or (name.lower() == "key" and bool(_RANDOM.fullmatch(value)))


def _holds_one(text: str) -> bool:
    return bool(_VALUE.search(text)) or any(_is_credential(name, value) for name, value in _INNER.findall(text))


def has_a_token(paths: pa.Array) -> pa.Array:
    return pc.match_substring_regex(paths, _JWT)


class _Span(NamedTuple):
    start: int
    end: int


class Scrubber:
    def __init__(self, ids: Collection[str] = ()) -> None:
        """`ids` are names that a match calls a user or an item, whatever they sound like."""
        self._ids = ids
        self.names: dict[str, None] = {}  # of what it has taken out; only the first few

    def queries(self, queries: pa.Array) -> pa.Array:
        """Each is empty, or starts with its question mark."""
        return _changed(queries, self._query)

    def bodies(self, bodies: pa.Array) -> pa.Array:
        """Null for one from which a credential cannot be taken out."""
        return _changed(bodies, self._body)

    def _goes(self, name: str, value: object) -> bool:
        if name in self._ids or value in ("", None) or isinstance(value, bool):
            return False
        text = value if isinstance(value, str) else ""
        goes = _is_credential(name, text) or _holds_one(text)
        if goes and len(self.names) < _MOST_NAMES and re.fullmatch(r"[A-Za-z_.\[\]-]{1,40}", name):
            self.names[name] = None
        return goes

    def _pairs(self, text: str) -> str:
        kept = []
        for pair in text.split("&"):
            name, _, value = pair.partition("=")
            if not self._goes(unquote_plus(name), unquote_plus(value)) and not _VALUE.search(name):
                kept.append(pair)
        return "&".join(kept)

    def _query(self, query: str) -> str:
        pairs = self._pairs(query.removeprefix("?"))
        return f"?{pairs}" if pairs else ""

    def _body(self, body: str) -> str | None:
        if re.fullmatch(FORM, body):
            return self._pairs(body)
        if not body.lstrip().startswith(("{", "[")):
            return None if _holds_one(body) else body
        try:
            spans = list(self._members(body))
        except (ValueError, RecursionError):
            return None
        for span in reversed(spans):
            body = _without(body, span)
        return body

    def _members(self, body: str) -> Iterator[_Span]:
        """Of JSON or JSON Lines, those that are credentials. Raises ValueError for one that has no name."""
        position = 0
        while found := _JSON_PIECE.search(body, position):
            text = json.loads(found[1])
            position = found.end()
            if not found[2]:
                if _holds_one(text):
                    raise ValueError("a credential in a list")
            elif not body.startswith(("{", "["), position) or (names_a_credential(text) and text not in self._ids):
                value, position = _DECODER.raw_decode(body, position)
                if self._goes(text, value):
                    yield _Span(found.start(), position)


def _without(body: str, member: _Span) -> str:
    """One of the commas beside it goes too."""
    before = body[: member.start]
    if comma := _BETWEEN_MEMBERS.match(body, member.end):
        return before + body[comma.end() :]
    return before.rstrip().removesuffix(",") + body[member.end :]


def _changed(texts: pa.Array, change: Callable[[str], str | None]) -> pa.Array:
    suspects = pc.match_substring_regex(texts, _SUSPECT)
    if not pc.any(suspects).as_py():
        return texts
    return pc.replace_with_mask(texts, suspects, pa.array(read_each(texts, suspects, change, {}), pa.string()))
