"""A call's `match`: which recorded requests are its own, and where their ids stand. It is written like a request."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic import AfterValidator

from recstress.errors import suggest

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
FIELDS = ("user", "item", "publisher", "limit")
ANYTHING = "*"
BRACES = re.compile(r"\{([^{}]*)\}")
_PARTS = re.compile(r"\s*([A-Za-z]+)\s+(/[^\s?#]*)(?:\?([^\s#]*))?(?:\s+(.*?))?\s*", re.DOTALL)
_LONGEST = 2000


class Entry(NamedTuple):
    """A value of the query or of the body."""

    where: str  # query, form or json
    keys: tuple[str, ...]  # that lead to it; there are several only in JSON
    value: str  # a placeholder, ANYTHING, or the text that it must be

    @property
    def field(self) -> str | None:
        found = BRACES.fullmatch(self.value)
        return found[1] if found else None


class Match(NamedTuple):
    method: str
    path: str
    entries: list[Entry]

    @property
    def fields(self) -> list[str]:
        """Those that it finds in a request."""
        return [*BRACES.findall(self.path), *(entry.field for entry in self.entries if entry.field)]

    @property
    def reads_body(self) -> bool:
        return any(entry.where != "query" for entry in self.entries)


def _pairs(where: str, text: str) -> list[Entry]:
    try:
        pairs = parse_qsl(text, keep_blank_values=True, strict_parsing=True)
    except ValueError:
        raise ValueError(f"write the {where} as NAME=VALUE&NAME=VALUE, as in user={{user}}&slot=home") from None
    return [Entry(where, (name,), value) for name, value in pairs]


def _leaves(value: object, keys: tuple[str, ...]) -> Iterator[Entry]:
    if isinstance(value, dict | list) and value:
        inner = value.items() if isinstance(value, dict) else enumerate(value)
        for key, each in inner:
            yield from _leaves(each, (*keys, str(key)))
    elif isinstance(value, dict | list) or value is None:
        yield Entry("json", keys, ANYTHING)
    else:
        yield Entry("json", keys, value if isinstance(value, str) else json.dumps(value))


def _body(text: str) -> list[Entry]:
    if not text.startswith(("{", "[")):
        return _pairs("form", text)
    try:
        return list(_leaves(json.loads(text), ()))
    except (ValueError, RecursionError):
        raise ValueError('the body is no JSON; put each placeholder in quotes, as in {"user": "{user}"}') from None


@lru_cache(maxsize=256)
def parse_match(text: str) -> Match:
    parts = _PARTS.fullmatch(text) if len(text) <= _LONGEST else None
    if not parts:
        raise ValueError('write a method and a path with no host, as in "GET /users/{user}/recs"')
    method, path, query, body = parts.groups("")
    if method.upper() not in METHODS:
        raise ValueError(f"unknown method {method!r:.60}; {suggest(method, METHODS)}")
    match = Match(method.upper(), path, _pairs("query", query) + _body(body))
    for field in match.fields:
        if field not in FIELDS:
            raise ValueError(f"unknown placeholder {{{field:.60}}}; {suggest(field, FIELDS)} (* stands for anything)")
        if match.fields.count(field) > 1:
            raise ValueError(f"{{{field}}} stands twice; write * for a part that may be anything")
    for entry in match.entries:
        if not entry.field and any(f"{{{field}}}" in entry.value for field in FIELDS):
            raise ValueError(f"in a query or a body, a placeholder is a whole value, unlike {entry.value:.60}")
    return match


def _checked(text: str) -> str:
    parse_match(text)
    return text


MatchText = Annotated[str, AfterValidator(_checked)]


def with_recorded_method(call: dict[str, Any]) -> dict[str, Any]:
    """A call's table. With a match and no path, its requests go as they were recorded."""
    if call.get("path") or ("path" not in call and "match" not in call):
        return call
    if "match" not in call:
        raise ValueError("path: write one that starts with /")
    try:
        method = parse_match(str(call["match"])).method
    except ValueError as error:
        raise ValueError(f"match: {error}") from None
    has_body = any(call.get(key) is not None for key in ("json", "form", "raw"))
    if has_body or str(call.get("method", method)).upper() != method:
        raise ValueError(
            "a recorded request has its own method and body; to send another in its place, give a path too"
        )
    return call | {"path": "", "method": method}
