"""JMESPath in a scenario. The library takes some mistakes without a word, and they would fail every reply."""

from collections.abc import Iterator
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from pydantic import AfterValidator, Field, ValidationInfo

from recstress.errors import suggest

STORED = {"stored": True}  # the context for a run folder's scenario, which has run already and has its secrets masked
HEADER = "header:"
_FUNCTIONS: dict[str, Any] = Functions.FUNCTION_TABLE


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)


def _expression(text: str, info: ValidationInfo) -> str:
    try:
        nodes = list(_nodes(jmespath.compile(text).parsed))
    except (JMESPathError, RecursionError):
        raise ValueError(f'"{text}" is no JMESPath; write one such as "data[].id"') from None
    for node in nodes if info.context != STORED else ():
        if node["type"] == "function_expression":
            _check_function(node["value"], len(node["children"]))
        for side in node["children"] if node["type"] == "comparator" else ():
            if side["type"] == "field" and side["value"] in ("true", "false"):
                raise ValueError(f"JMESPath takes {side['value']} for a field's name; write `{side['value']}`")
    return text


def _check_function(name: str, given: int) -> None:
    if name not in _FUNCTIONS:
        raise ValueError(f"JMESPath has no function {name}(); {suggest(name, _FUNCTIONS)}")
    takes = _FUNCTIONS[name]["signature"]
    if given < len(takes) or (given > len(takes) and not takes[-1].get("variadic")):
        raise ValueError(f"{name}() cannot take {given} arguments; it takes {len(takes)}")


def _field_or_header(text: str, info: ValidationInfo) -> str:
    if not text.lower().startswith(HEADER):
        return _expression(text, info)
    if not (name := text[len(HEADER) :].strip()):
        raise ValueError('name the header, as in "header:X-Cache"')
    return HEADER + name


Expression = Annotated[str, Field(max_length=500), AfterValidator(_expression)]
FieldOrHeader = Annotated[str, Field(max_length=500), AfterValidator(_field_or_header)]
