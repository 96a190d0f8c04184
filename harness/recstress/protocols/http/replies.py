"""Reading the reply to a described call: its list, its check, its labels, and the values that later calls need."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from recstress.ids import Id, canonical
from recstress.plan.rows import Row
from recstress.protocols.codec import MAX_ITEMS, NO_LIST, Reply, parse
from recstress.protocols.http.search import Search
from recstress.protocols.http.templates import as_text
from recstress.protocols.http.typed_paths import Step, TypedIds, plain_path
from recstress.scenario.calls import Call, Recommend
from recstress.scenario.expressions import HEADER

_ID_NAMES = re.compile(r"(^|_)(id|sku|ids|skus)$|[a-z]Ids?$|^(item|product|article)s?$|^data$")


def _as_ids(found: Any) -> list[Id] | str:
    if not isinstance(found, list):
        return "wrong_shape"
    if len(found) > MAX_ITEMS:
        return "too_large"
    items = [int(item) if type(item) is float and item.is_integer() else item for item in found]
    if not all(type(item) in (int, str) and item != "" for item in items):
        return "wrong_shape"
    return list(map(canonical, items)) or "empty_list"


class Finder:
    """Of a header or a field."""

    def __init__(self, where: str) -> None:
        self._search = None
        if where.startswith(HEADER):
            self._line = re.compile(rb"\n%b:([^\r\n]*)" % re.escape(where.removeprefix(HEADER).encode()), re.IGNORECASE)
        else:
            self._search = Search(where)

    def find(self, head: bytes, content: Any, row: Row = ()) -> Any:
        """In a reply's head and its JSON; None if it is not there."""
        if self._search is None:
            found = self._line.search(head)
            return found[1].strip().decode(errors="replace") if found else None
        try:
            return self._search.value(content, row)
        except NO_LIST:  # a function met a value of the wrong type
            return None


def is_empty(value: object) -> bool:
    return value is None or value in ("", [], {})


class Reader:
    """Of a reply in JSON."""

    def __init__(self, call: Call, keep_items: bool = False) -> None:
        request = call if isinstance(call, Recommend) else None
        self._expect = Finder(call.expect).find if call.expect else None
        self._items = Search(request.items) if request and request.items else None
        self._labels, self._keep = (
            {name: Finder(where).find for name, where in table.items()}
            for table in ((request.labels, request.keep) if request else ({}, {}))
        )
        if keep_items and request and request.items:
            self._keep["items"] = Finder(request.items).find
        self._parses = bool(request or call.expect)
        in_body = request and not all(where.startswith(HEADER) for where in request.labels.values())
        self._searches = bool(call.expect or self._keep or in_body)  # for more than its list
        # This finds nothing in a reply that is not plainly good, which `read` then looks into.
        self.quickly: Callable[[bytes], list[Id] | None] = lambda _: None
        if path := plain_path(request.items) if request and request.items else None:
            with suppress(ValueError):
                self.quickly = self._typed(*path)

    def _typed(self, before: list[Step], after: list[Step]) -> Callable[[bytes], list[Id] | None]:
        return TypedIds(before, after).read

    def parse(self, body: bytes) -> tuple[Any, str | None]:
        return parse(body)

    def _ids(self, found: Any) -> list[Id] | str:
        return _as_ids(found)

    def read(self, status: int, head: bytes, body: bytes, row: Row = ()) -> Reply:
        """`row` is the message that was answered, and fills the placeholders in the call's expressions."""
        items: list[Id] | str | None = self.quickly(body)
        content, unreadable = self.parse(body) if self._parses and (self._searches or not items) else (None, None)
        labels = {
            name: as_text(value)
            for name, find in self._labels.items()
            if not is_empty(value := find(head, content, row))
        }
        if status >= 300:
            return Reply("http_status", labels=labels)
        if unreadable and (self._items or (self._expect and unreadable != "empty_body")):
            return Reply(unreadable, labels=labels)
        if self._expect and ((met := self._expect(head, content, row)) is False or is_empty(met)):
            return Reply("unexpected", labels=labels)
        try:
            items = items or (self._ids(self._items.with_gaps(content, row)) if self._items else [])
        except NO_LIST:
            items = "wrong_shape"
        if isinstance(items, str):
            return Reply(items, labels=labels)
        return Reply("ok", items, labels, {name: find(head, content, row) for name, find in self._keep.items()})


def _paths(value: Any, path: str) -> Iterator[str]:
    """Those that lead to a list's entries, or to a field of them."""
    if isinstance(value, dict):
        for key, part in list(value.items())[:100]:
            step = key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else json.dumps(key)
            yield from _paths(part, f"{path}.{step}" if path else step)
    elif isinstance(value, list) and value:
        if isinstance(value[0], dict) and len(value) == 1:  # an envelope, such as KServe's outputs
            yield from _paths(value[0], f"{path}[0]")
        yield from _paths(value[0], f"{path}[]") if isinstance(value[0], dict | list) else [path or "@"]
    elif "[]" in path:
        yield path


def _ids_at(expression: str, content: Any) -> list[Id] | None:
    """Without the entries that have none."""
    found = _as_ids(Finder(expression).find(b"", content))
    return found if isinstance(found, list) else None


def suggest_items(body: bytes, tried: str | None = None) -> str | None:
    """The JMESPath in a reply that looks most like a list of ids; none if the one that was `tried` finds some."""
    content, ranked = parse(body)[0], []
    if tried and _ids_at(tried, content):
        return None
    for place, path in enumerate(_paths(content, "")):
        if (ids := _ids_at(path, content)) and not re.search(r"^errors?\b|\bshape$", path):
            named = bool(_ID_NAMES.search(path.rpartition(".")[2].strip('"[]')))
            ranked.append((len(set(ids)) == len(ids) > 1, named, len(set(ids)), -place, path))
    return max(ranked)[-1] if ranked else None
