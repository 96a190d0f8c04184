"""JMESPath in a scenario. The library takes some mistakes without a word, and they would fail every reply."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from pydantic import AfterValidator, Field, ValidationInfo

from recstress.errors import suggest
from recstress.scenario.placeholders import NAME, Placeholder, placeholders_in

STORED = {"stored": True}  # the context for a run folder's scenario, which has run already and has its secrets masked
HEADER = "header:"
BARE = "\0"  # begins the text that stands for a placeholder without quotes, which keeps the type of its value
Node = Any  # a dict with a type, children and perhaps a value
_FUNCTIONS: dict[str, Any] = Functions.FUNCTION_TABLE
_PLACEHOLDER = rf"(?!\{{\w+:[A-Za-z_]\w*\}})\{{(?:{NAME})(?::\w+)*\}}"  # `{a:b}` is JMESPath's own
_QUOTED = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*{quote}" for quote in "'\"`")
_BARE_OR_QUOTED = re.compile(rf"({_PLACEHOLDER})|`\s*({_PLACEHOLDER})\s*`|{_QUOTED}", re.DOTALL)


def syntax_tree(text: str) -> Node:
    """In it, every placeholder is part of a literal or of a field's name. The library shares it, so change nothing."""

    def quoted(match: re.Match[str]) -> str:
        bare = match[1] or match[2]
        return f"'{BARE}{bare}'" if bare else match[0]

    return jmespath.compile(_BARE_OR_QUOTED.sub(quoted, text)).parsed


def nodes_in(node: Any) -> Iterator[Node]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from nodes_in(child)


def placeholders_in_expression(text: str) -> Iterator[Placeholder]:
    if "{" not in text or text.startswith(HEADER):
        return
    for node in nodes_in(syntax_tree(text)):
        if node["type"] in ("literal", "field"):
            yield from placeholders_in(node["value"])


def _expression(text: str, info: ValidationInfo) -> str:
    try:
        nodes = list(nodes_in(syntax_tree(text)))
    except (JMESPathError, RecursionError):
        raise ValueError(f'"{text}" is no JMESPath; write one such as "data[].id"') from None
    if info.context == STORED:
        return text
    for node in nodes:
        if node["type"] == "function_expression":
            _check_function(node["value"], len(node["children"]))
        elif node["type"] == "comparator":
            _check_comparison(node["children"])
    return text


def _check_comparison(sides: list[Node]) -> None:
    for side in sides:
        if side["type"] == "field" and side["value"] in ("true", "false"):
            raise ValueError(f"JMESPath takes {side['value']} for a field's name; write `{side['value']}`")


def _check_function(name: str, given: int) -> None:
    if name not in _FUNCTIONS:
        raise ValueError(f"JMESPath has no function {name}(); {suggest(name, _FUNCTIONS)}")
    takes = _FUNCTIONS[name]["signature"]
    if given < len(takes) or (given > len(takes) and not takes[-1].get("variadic")):
        raise ValueError(f"{name}() cannot take {given} arguments; it takes {len(takes)}")


def _field_or_header(text: str, info: ValidationInfo) -> str:
    if not text.lower().startswith(HEADER):
        return _expression(text, info)
    name = text[len(HEADER) :].strip()
    if not name:
        raise ValueError('name the header, as in "header:X-Cache"')
    return HEADER + name


Expression = Annotated[str, Field(max_length=500), AfterValidator(_expression)]
FieldOrHeader = Annotated[str, Field(max_length=500), AfterValidator(_field_or_header)]
