"""A JMESPath that is compiled once, and searches each reply with the values of the message that asked for it."""

from collections.abc import Callable
from typing import Any

from jmespath.visitor import TreeInterpreter

from recstress.ids import canonical
from recstress.plan.rows import Row
from recstress.protocols.http.templates import as_text, renderer, text_pieces, value_of
from recstress.scenario.expressions import BARE, Node, nodes_in, syntax_tree
from recstress.scenario.placeholders import alone, split

_GAP = object()  # stands for an entry that is null, or lacks the field that is taken from it
Fields = tuple[str, ...]  # lead from the top of a reply to a value
_FILLED = ("filled", "filled_field")
# The sorts of node, by which of their children are given the value that they are given.
_OF_THE_FIRST_CHILD = {
    *("subexpression", "index_expression", "pipe", "flatten", "projection", "filter_projection", "value_projection")
}
_OF_ALL_CHILDREN = {
    *("literal", "filled", "comparator", "as_id", "contains_id", "function_expression"),
    *("and_expression", "or_expression", "not_expression"),
}


def _has_braces_to_fill(template: object) -> bool:
    if isinstance(template, dict):
        return any(map(_has_braces_to_fill, template.values()))
    if isinstance(template, list):
        return any(map(_has_braces_to_fill, template))
    return isinstance(template, str) and split(template) != [template]


def _filler(template: Any) -> Callable[[Row], Any]:
    if isinstance(template, dict):
        fields = {key: _filler(inner) for key, inner in template.items()}
        return lambda row: {key: fill(row) for key, fill in fields.items()}
    if isinstance(template, list):
        entries = list(map(_filler, template))
        return lambda row: [fill(row) for fill in entries]
    if not isinstance(template, str):
        return lambda _: template
    found = alone(template.removeprefix(BARE)) if template.startswith(BARE) else None
    if found:
        return value_of(found)
    return renderer(text_pieces(template, str, str))


def _is_filled(node: Node) -> bool:
    return any(each["type"] in _FILLED for each in nodes_in(node))


def _prepared(node: Any) -> Any:
    """A copy in which a text with placeholders has become a node that takes its value from the row."""
    if not isinstance(node, dict):  # a bound of a slice
        return node
    kind, value = node["type"], node.get("value")
    if kind == "literal" and _has_braces_to_fill(value):
        return {"type": "filled", "value": _filler(value), "children": []}
    if kind == "field" and _has_braces_to_fill(value):
        return {"type": "filled_field", "value": _filler(value), "children": []}
    children = list(map(_prepared, node["children"]))
    if kind == "comparator" and any(map(_is_filled, children)):
        return node | {"children": [{"type": "as_id", "children": [side]} for side in children]}
    if kind == "function_expression" and value == "contains" and any(map(_is_filled, children)):
        return {"type": "contains_id", "children": children}
    return node | {"children": children}


def _plain_fields(node: Node) -> Fields | None:
    """If the expression is no more than that, as `meta.model` is."""
    fields = node["children"] if node["type"] == "subexpression" else [node]
    if all(field["type"] == "field" for field in fields):
        return tuple(field["value"] for field in fields)
    return None


def _looked_at(node: Node) -> set[Fields]:
    """The values on which the result depends. No field at all stands for the whole reply."""
    if fields := _plain_fields(node):
        return {fields}
    if node["type"] in _OF_THE_FIRST_CHILD:
        return _looked_at(node["children"][0])
    if node["type"] in _OF_ALL_CHILDREN:
        return set().union(*map(_looked_at, node["children"]))
    return {()}


def _as_id(value: Any) -> Any:
    """So that 17 equals "17", as it does in a list."""
    if type(value) is list:
        return list(map(_as_id, value))
    if type(value) in (str, int):
        return canonical(value)
    return value


def _is_true(value: object) -> bool:
    return not (value is None or value is False or value in ("", [], {}))


def _with_nulls_for_gaps(entries: list[Any]) -> list[Any]:
    return [None if entry is _GAP else entry for entry in entries]


class _Filling(TreeInterpreter):
    """A value from the row is only ever compared or returned, and never read as JMESPath."""

    row: Row = ()

    def visit_filled(self, node: Node, _: Any) -> Any:
        return node["value"](self.row)

    def visit_filled_field(self, node: Node, value: Any) -> Any:
        return value.get(node["value"](self.row)) if isinstance(value, dict) else None

    def visit_as_id(self, node: Node, value: Any) -> Any:
        return _as_id(self.visit(node["children"][0], value))

    def visit_contains_id(self, node: Node, value: Any) -> bool:
        subject, sought = (self.visit(child, value) for child in node["children"])
        if isinstance(subject, str):
            return as_text(sought) in subject
        if not isinstance(subject, list):
            raise TypeError("contains() takes a list or a text")
        return _as_id(sought) in _as_id(subject)


class _KeepingGaps(_Filling):
    """JMESPath drops an entry that yields null. This leaves a gap in its place, so only a filter can leave one out."""

    def __init__(self, usual: _Filling) -> None:
        """`usual` evaluates what only decides: a filter's condition, a key to sort by, and the choice of an `||`."""
        super().__init__()
        self._usual = usual

    def _projected(self, node: Node, entries: list[Any]) -> list[Any]:
        taken = node["children"][1]
        entries = _with_nulls_for_gaps(entries)
        found = [None if entry is None else self.visit(taken, entry) for entry in entries]
        if None not in found:
            return found
        # Among groups that each hold a list, as the shelves of a shop do, one without a list is an empty one.
        are_groups = any(isinstance(each, list) for each in found)
        kept = []
        for entry, each in zip(entries, found, strict=True):
            if each is not None:
                kept.append(each)
            elif not are_groups or entry is None:
                kept.append(_GAP)
        return kept

    def visit_projection(self, node: Node, value: Any) -> list[Any] | None:
        entries = self.visit(node["children"][0], value)
        return self._projected(node, entries) if isinstance(entries, list) else None

    def visit_value_projection(self, node: Node, value: Any) -> list[Any] | None:
        entries = self.visit(node["children"][0], value)
        return self._projected(node, list(entries.values())) if isinstance(entries, dict) else None

    def visit_filter_projection(self, node: Node, value: Any) -> list[Any] | None:
        source, _, condition = node["children"]
        entries = self.visit(source, value)
        if not isinstance(entries, list):
            return None
        entries = _with_nulls_for_gaps(entries)
        return self._projected(node, [entry for entry in entries if _is_true(self._usual.visit(condition, entry))])

    def visit_index(self, node: Node, value: Any) -> Any:
        """In `sections[].shelf | [0]`, the first shelf that there is."""
        if isinstance(value, list):
            value = [entry for entry in value if entry is not _GAP]
        return self._usual.visit(node, value)

    def visit_or_expression(self, node: Node, value: Any) -> Any:
        first, second = node["children"]
        return self.visit(first if _is_true(self._usual.visit(first, value)) else second, value)

    def visit_expref(self, node: Node, value: Any) -> Any:
        return self._usual.visit(node, value)


class Search:
    """Raises one of NO_LIST where a function meets a value of the wrong type."""

    def __init__(self, expression: str) -> None:
        self._tree = _prepared(syntax_tree(expression))
        self._fields = _plain_fields(self._tree)
        self.looks_at = _looked_at(self._tree)
        self._usual = _Filling()
        self._keeping_gaps = _KeepingGaps(self._usual)

    def value(self, parsed: Any, row: Row = ()) -> Any:
        if self._fields:  # the usual label, at a fifth of the cost
            for field in self._fields:
                parsed = parsed.get(field) if type(parsed) is dict else None
            return parsed
        self._usual.row = row
        return self._usual.visit(self._tree, parsed)

    def with_gaps(self, parsed: Any, row: Row = ()) -> Any:
        """An entry that JMESPath would drop without a word stays in the list, as something that is no id."""
        self._usual.row = self._keeping_gaps.row = row
        return self._keeping_gaps.visit(self._tree, parsed)
