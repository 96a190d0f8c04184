"""What a route of recorded requests seems to be: its `match`, and whether it is plainly safe to send again."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from recstress.cli.curl_evidence import field_named
from recstress.logs.requests.credentials import FORM
from recstress.logs.requests.routes import COLLECTIONS, Example, Route
from recstress.logs.tables.columns import plain
from recstress.logs.tables.formats.json_places import parsed
from recstress.logs.values.url_paths import ASSET
from recstress.scenario.match import ANYTHING, FIELDS, METHODS, Entry

_PLAIN_KEY = re.compile(r"[A-Za-z_][\w.-]{0,40}", re.ASCII)
_DEEPEST = 3  # keys in a body
# These are held against the last word of a route.
_ASKS = re.compile(
    r"(get|top|my)?(recommend(ed|ations?|er)?|recs?|reco|similar|related|personali[sz]ed|foryou|predict|rank|rerank)"
    r"(items|products|articles)?"
)
_ASKS_IF_GET = re.compile(r"feed|suggest(ions)?|popular|trending")
_TELLS = re.compile(r"(page|product|item)?(views?|impressions?)")


class Role(StrEnum):
    ASKS = "asks for a list"
    PAGE = "opens an item"
    TELLS = "tells of a view"
    OTHER = ""


class LikelyCall(NamedTuple):
    route: Route
    match: str
    role: Role
    word: str  # the last in its path

    @property
    def lacks_bodies(self) -> bool:
        return self.route.method in ("POST", "PUT", "PATCH") and not any(body for _, body in self.route.examples)

    @property
    def is_safe(self) -> bool:
        """Whether it only reads, and can be sent."""
        return self.role in (Role.ASKS, Role.PAGE) and not self.lacks_bodies


def can_be_matched(route: Route) -> bool:
    return route.method in METHODS and not ASSET.search(route.path)


def likely_call(route: Route) -> LikelyCall:
    parts = list(route.parts)
    fields = set()
    for place, part in enumerate(parts):
        field = COLLECTIONS.get(parts[place - 1]) if part.startswith(ANYTHING) else None
        if field and field not in fields:
            fields.add(field)
            parts[place] = part.replace(ANYTHING, f"{{{field}}}")
    entries = []
    counts = Counter(entry for example in route.examples for entry in dict.fromkeys(_entries(example)))
    for entry, count in counts.most_common():
        if entry.field and entry.field not in fields and count >= len(route.examples) / 2:
            fields.add(entry.field)
            entries.append(entry)
    words = [word for part in route.parts for word in re.sub(r"\.\w+$", "", part).split(":") if word not in ("", "*")]
    words = [word for word in words if word not in COLLECTIONS] or words
    word = words[-1] if words else "home"
    return LikelyCall(route, _written(route.method, "/".join(parts), entries), _role(route, parts, plain(word)), word)


def _role(route: Route, parts: list[str], word: str) -> Role:
    reads = route.method == "GET"
    if not route.acknowledged and route.method in ("GET", "POST"):
        if _ASKS.fullmatch(word) or (reads and _ASKS_IF_GET.fullmatch(word)):
            return Role.ASKS
        before = [part for part in parts[1:-2] if not re.fullmatch(r"api|v\d.*|[a-z]{2}", part)]
        if reads and parts[-1].startswith("{item}") and not before:  # unlike /cart/add/item/17
            return Role.PAGE
    return Role.TELLS if _TELLS.fullmatch(word) else Role.OTHER


def _entries(example: Example) -> Iterator[Entry]:
    """Those whose names say that they hold a field."""
    found = [Entry("query", (name,), "") for name, _ in parse_qsl(example.query.removeprefix("?"), True)]
    if re.fullmatch(FORM, example.body):
        found += [Entry("form", (name,), "") for name, _ in parse_qsl(example.body, True)]
    found += [Entry("json", keys, "") for keys in _keys_in(parsed(example.body), ())]
    for entry in found:
        field = field_named(entry.keys)
        if field in FIELDS and all(map(_PLAIN_KEY.fullmatch, entry.keys)):
            yield entry._replace(value=f"{{{field}}}")


def _keys_in(value: object, keys: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict) and len(keys) < _DEEPEST:
        for key, inner in value.items():
            yield from _keys_in(inner, (*keys, key))
    elif keys and not isinstance(value, dict | list):
        yield keys


def _written(method: str, path: str, entries: list[Entry]) -> str:
    def pairs(where: str) -> str:
        return "&".join(f"{entry.keys[0]}={entry.value}" for entry in entries if entry.where == where)

    body: dict[str, Any] = {}
    for entry in entries:
        if entry.where == "json":
            inner = body
            for key in entry.keys[:-1]:
                inner = inner.setdefault(key, {})
            inner[entry.keys[-1]] = entry.value
    url = f"{path}?{pairs('query')}".removesuffix("?")
    return f"{method} {url} {json.dumps(body) if body else pairs('form')}".strip()
