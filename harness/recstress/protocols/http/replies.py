"""Reading the reply to a described call: its list, its check, its labels, and the values that later calls need."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from contextlib import suppress
from typing import Any

import numpy as np

from recstress.ids import Id, canonical
from recstress.plan.rows import LIMIT, Row
from recstress.protocols.codec import MAX_ITEMS, NO_LIST, parse
from recstress.protocols.http.search import Fields, Search
from recstress.protocols.http.templates import as_text
from recstress.protocols.http.typed_paths import Glance, Step, TypedIds, plain_path
from recstress.scenario.calls import Call, Recommend
from recstress.scenario.expressions import HEADER
from recstress.taxonomy import ACCEPTED
from recstress.transport.flight import Flight

_EMPTY: tuple[object, ...] = ("", [], {})


def as_ids(found: Any) -> list[Id] | str:
    if not isinstance(found, list):
        return "wrong_shape"
    if len(found) > MAX_ITEMS:
        return "too_large"
    items = [int(item) if type(item) is float and item.is_integer() else item for item in found]
    if not all(type(item) in (int, str) and item != "" for item in items):
        return "wrong_shape"
    return list(map(canonical, items)) if items else "empty_list"


class Finder:
    """Of a header or a field."""

    def __init__(self, where: str) -> None:
        self._search = None
        self.looks_at: Set[Fields] = frozenset()  # in the body
        if where.startswith(HEADER):
            self._line = re.compile(rb"\n%b:([^\r\n]*)" % re.escape(where.removeprefix(HEADER).encode()), re.IGNORECASE)
        else:
            self._search = Search(where)
            self.looks_at = self._search.looks_at

    def find(self, head: bytes, parsed: Any, row: Row = ()) -> Any:
        """In a reply's head and its JSON; None if it is not there."""
        if self._search is None:
            found = self._line.search(head)
            return found[1].strip().decode(errors="replace") if found else None
        try:
            return self._search.value(parsed, row)
        except NO_LIST:  # a function met a value of the wrong type
            return None


class _Ranking:
    """The items with the highest scores, as many as were asked for. It stands in for a Search and for a Finder."""

    def __init__(self, items: str, scores: str) -> None:
        self._items = Search(items)
        self._scores = Search(scores)

    def with_gaps(self, parsed: Any, row: Row) -> list[Any]:
        """Raises one of NO_LIST unless each item has one number. A model may nest them, as in [[0.2], [0.7]]."""
        items = self._items.with_gaps(parsed, row)
        scores = np.ravel(self._scores.with_gaps(parsed, row))
        if not isinstance(items, list) or len(scores) != len(items):
            raise ValueError("not a score for each item")
        if scores.dtype.kind not in "iuf" or np.isnan(scores).any():
            raise ValueError("a score is no number")
        best_first = np.argsort(-scores.astype(float), kind="stable")
        return [items[place] for place in best_first[: row[LIMIT]].tolist()]

    def find(self, head: bytes, parsed: Any, row: Row) -> list[Any]:
        return self.with_gaps(parsed, row)


def is_empty(value: object) -> bool:
    return value is None or value in _EMPTY


class Reader(ABC):
    """Of the replies to one call. A subclass says how a body is parsed."""

    def __init__(self, call: Call, keep_items: bool = False) -> None:
        self._expect = Finder(call.expect) if call.expect else None
        self._accepted = call.accepted_statuses
        self._items: Search | _Ranking | None = None
        self._labels: dict[str, Finder] = {}
        self._keep: dict[str, Finder] = {}
        self._keep_items: Finder | _Ranking | None = None
        self._is_request = isinstance(call, Recommend)
        # These find nothing in a reply that is not plainly good, which `read` then looks into.
        self.quickly: Callable[[bytes], list[Id] | None] = lambda _: None
        self._glance: Callable[[bytes], Glance] | None = None  # finds all that the call needs of a reply
        labels_in_body = False
        if isinstance(call, Recommend):
            self._labels = {name: Finder(where) for name, where in call.labels.items()}
            self._keep = {name: Finder(where) for name, where in call.keep.items()}
            labels_in_body = not all(where.startswith(HEADER) for where in call.labels.values())
            if call.items and call.scores:
                self._items = _Ranking(call.items, call.scores)
                if keep_items:
                    self._keep_items = self._items
            elif call.items:
                self._look_for_items(call.items, keep_items)
        self._searches_beyond_list = bool(self._expect or self._keep or self._keep_items or labels_in_body)
        self.only_lists = not (self._searches_beyond_list or self._labels or self._accepted)

    def _look_for_items(self, expression: str, keep: bool) -> None:
        self._items = Search(expression)
        if keep:
            self._keep_items = Finder(expression)
        if path := plain_path(expression):
            finders = [*self._labels.values(), *self._keep.values(), self._expect]
            beside = {fields for finder in finders if finder for fields in finder.looks_at}
            with suppress(ValueError):
                self.quickly = self._typed(*path)
                self._glance = self._typed_with(*path, beside)

    @abstractmethod
    def parse(self, body: bytes) -> tuple[Any, str | None]:
        """A body as JMESPath searches it; or None, and the reason for which it cannot be read."""

    def _typed(self, before: list[Step], after: list[Step]) -> Callable[[bytes], list[Id] | None]:
        """A quick way to the ids at a plain path. Raises ValueError if there is none."""
        raise ValueError("no quick way")

    def _typed_with(self, before: list[Step], after: list[Step], beside: Set[Fields]) -> Callable[[bytes], Glance]:
        """Likewise, for the ids and the values beside them."""
        raise ValueError("no quick way")

    def _ids(self, found: Any) -> list[Id] | str:
        return as_ids(found)

    def read(self, flight: Flight) -> None:
        """The flight's row fills the placeholders in the call's expressions."""
        row, head, body = flight.row, flight.head, flight.body or b""
        written = parsed = unreadable = None
        if self._glance:
            items, written, parsed = self._glance(body)
        else:
            items = self.quickly(body)
        if not written and (self._searches_beyond_list or (self._is_request and not items)):
            parsed, unreadable = self.parse(body)
        flight.labels = labels = {}
        for name, finder in self._labels.items():
            value = finder.find(head, parsed, row)
            if value and type(value) is str:  # the usual case, without two further calls
                labels[name] = value
            elif not is_empty(value):
                labels[name] = as_text(value)
        if flight.status in self._accepted:
            flight.reason = ACCEPTED if self._is_request else "ok"
            return
        if flight.status >= 300:
            return
        if unreadable and (self._items or (self._expect and unreadable != "empty_body")):
            flight.reason = unreadable
            return
        if self._expect:
            met = self._expect.find(head, parsed, row)
            if met is False or is_empty(met):
                flight.reason = "unexpected"
                return
        found = items if items else self._search_items(parsed, row)
        if isinstance(found, str):
            flight.reason = found
            return
        flight.items = found
        if self._keep:
            flight.kept = {name: finder.find(head, parsed, row) for name, finder in self._keep.items()}
        if self._keep_items:
            flight.kept = (flight.kept or {}) | {"items": written or self._keep_items.find(head, parsed, row)}

    def _search_items(self, parsed: Any, row: Row) -> list[Id] | str:
        if not self._items:
            return []
        try:
            return self._ids(self._items.with_gaps(parsed, row))
        except NO_LIST:
            return "wrong_shape"


class JsonReader(Reader):
    def parse(self, body: bytes) -> tuple[Any, str | None]:
        return parse(body)

    def _typed(self, before: list[Step], after: list[Step]) -> Callable[[bytes], list[Id] | None]:
        return TypedIds(before, after).read

    def _typed_with(self, before: list[Step], after: list[Step], beside: Set[Fields]) -> Callable[[bytes], Glance]:
        return TypedIds(before, after, beside).glance
