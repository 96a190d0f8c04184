"""A plain JMESPath, such as `data[].id`, as a decoder that skips all else. It is five times as quick as the search."""

import re
from collections.abc import Callable, Set
from operator import attrgetter, itemgetter
from typing import Annotated, Any, TypedDict

import jmespath
import msgspec

from recstress.ids import Id, canonical
from recstress.protocols.codec import MAX_ITEMS, NO_LIST
from recstress.protocols.http.search import Fields

Step = str | int | None  # a field, an index, or each entry of a list
_NUMBER = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_TEXT = Annotated[str, msgspec.Meta(min_length=1)]
_MOST_KEPT, _LONGEST_KEPT = 100_000, 64
_DEEPEST_BESIDE = 4  # a deeper value is left to the general way, which has a limit of its own
_has_digits_alone = re.compile(r",-?[0-9]++,").search

# A reply's ids; the same as they were written; and its JSON, of which only what lies beside the list can be searched.
Glance = tuple[list[Id] | None, list[Id] | None, Any]


def _steps(node: Any) -> list[Step]:
    kind, children = node["type"], node["children"]
    if kind in ("field", "index"):
        return [node["value"]]
    if kind in ("identity", "current"):
        return []
    if kind == "projection":
        left, right = children
        return [*_steps(left["children"][0] if left["type"] == "flatten" else left), None, *_steps(right)]
    if kind not in ("subexpression", "index_expression"):
        raise ValueError(kind)
    *earlier, last = map(_steps, children)
    if any(None in steps for steps in earlier):  # what follows a projection in brackets is not done for each entry
        raise ValueError(kind)
    return [step for steps in (*earlier, last) for step in steps]


def plain_path(expression: str) -> tuple[list[Step], list[Step]] | None:
    """The steps to a list, and those from each of its entries to the id. None if the expression does more."""
    if "{" in expression:  # it may have a placeholder
        return None
    try:
        steps = [*_steps(jmespath.compile(expression).parsed), None]
    except ValueError:
        return None
    the_list = steps.index(None)
    before, after = steps[:the_list], steps[the_list + 1 : -1]
    return None if None in after else (before, after)


def chained(getters: list[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    if len(getters) == 1:
        return getters[0]

    def get(value: Any) -> Any:
        for getter in getters:
            value = getter(value)
        return value

    return get


class Canonical(dict[str | bytes, Id]):
    """Lists hold the same few ids again and again, and looking one up is five times as quick as working it out."""

    def __missing__(self, text: str | bytes) -> Id:
        found = canonical(text if isinstance(text, str) else text.decode(errors="replace"))
        if len(self) >= _MOST_KEPT:
            self.clear()
        if len(text) <= _LONGEST_KEPT:
            self[text] = found
        return found


def _any_value(depth: int) -> Any:
    plain = str | int | float | bool | None
    if not depth:
        return plain
    inner = _any_value(depth - 1)
    return plain | list[inner] | dict[str, inner]  # type: ignore[valid-type]


def _typed(steps: list[Step], inner: Any) -> Any:
    for step in reversed(steps):
        if isinstance(step, str):
            inner = msgspec.defstruct("At", [("at", inner)], rename={"at": step}, gc=False)
        else:
            inner = list[inner]
    return inner


def _typed_with(steps: list[Step], inner: Any, beside: Set[Fields]) -> Any:
    """Dicts that hold the way to the list, and the values beside it. Raises ValueError if one lies on that way."""
    step, *steps = steps or [None]
    if isinstance(step, str) and () not in beside:
        fields = {first: _any_value(_DEEPEST_BESIDE) for first, *_ in beside}
        further = {tuple(rest) for first, *rest in beside if first == step}
        fields[step] = _typed_with(steps, inner, further)
        return TypedDict("At", fields, total=False)  # type: ignore[operator]
    if beside:
        raise ValueError("a value holds the list, or is in it")
    return list[inner if step is None else _typed_with(steps, inner, beside)]  # type: ignore[misc]


def _getter(steps: list[Step]) -> Callable[[Any], Any]:
    return chained([attrgetter("at") if isinstance(step, str) else itemgetter(step) for step in steps])


class TypedIds:
    def __init__(self, before: list[Step], after: list[Step], beside: Set[Fields] = frozenset()) -> None:
        """`beside` leads to further values that are wanted. Raises ValueError if it cannot be done this way."""
        types = (_typed_with(before, _typed(after, each), beside) for each in (_NUMBER, _TEXT))
        self._decode, self._other = (msgspec.json.Decoder(each).decode for each in types)
        self._entries = chained(list(map(itemgetter, before)))
        self._id = _getter(after) if after else None
        self._one_field = len(after) == 1 and isinstance(after[0], str)
        self._texts = False
        self._canonical = Canonical().__getitem__

    def glance(self, body: bytes, again: bool = True) -> Glance:
        """Finds nothing unless the reply is strict JSON whose ids are all numbers or all texts."""
        try:
            parsed = self._decode(body)
            entries = self._entries(parsed)
            if self._one_field:  # the usual case, at a third of the cost of a getter
                ids: list[Any] = [entry.at for entry in entries]
            else:
                ids = list(map(self._id, entries)) if self._id else entries
        except NO_LIST:
            if not again:
                return None, None, None
            # The ids may be of the other type, and then the next reply's will be too.
            self._decode, self._other = self._other, self._decode
            self._texts = not self._texts
            return self.glance(body, again=False)
        if len(ids) > MAX_ITEMS:
            return None, None, None
        if self._texts and _has_digits_alone(f",{','.join(ids)},"):  # no other text can stand for a number
            return list(map(self._canonical, ids)), ids, parsed
        return ids, ids, parsed

    def read(self, body: bytes) -> list[Id] | None:
        ids, _, _ = self.glance(body)
        return ids
