"""The one way to reach into a row: the steps to each value in some JSON, and the name that they give it.

user.id           a key of an object, also if the object is JSON text inside a string
items[].id        each entry of a list, as a row of its own
items[0].id       one entry
params.page_url   in a list of pairs such as {"key": "page_url", "value": ...}, the value for that key
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

_DEEPEST = 12  # steps
_PAIR_KEYS = ("key", "name", "Key", "Name")
_PAIR_VALUES = ("value", "Value")
# A key that only tells the type of its value, as in {"string_value": "a"} or {"$date": ...}, adds nothing to a name.
_TYPE_KEY = re.compile(r"(string|int|float|double|bool)(_v|V)alue|\$(oid|date|number[A-Z]\w+)")


class Step(NamedTuple):
    kind: Literal["key", "text", "each", "entry", "pair"]
    label: str  # what it adds to the name
    key: str = ""  # of an object or a pair, or the number of an entry
    pair_key: str = ""  # under which each pair has its key


Steps = tuple[Step, ...]
TEXT = Step("text", "")  # from a string to the JSON that it holds
EACH = Step("each", "[]")


def label_of(steps: Steps) -> str:
    return "".join(step.label for step in steps)


def parsed(text: object) -> object:
    """The object or list that a string holds, or else None."""
    if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def has_objects(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(entry, dict) for entry in value))


def places_in(value: object, steps: Steps = ()) -> Iterator[tuple[Steps, object]]:
    """The steps to each value that has no objects in it, and that value. JSON text is given whole, and then opened."""
    if len(steps) >= _DEEPEST:
        yield steps, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from places_in(inner, (*steps, _key_step(key)))
    elif isinstance(value, list) and has_objects(value):
        yield from _places_in_list(value, steps)
    elif (inner := parsed(value)) is not None:
        yield steps, inner
        if has_objects(inner):
            yield from places_in(inner, (*steps, TEXT))
    else:
        yield steps, value


@lru_cache(maxsize=4096)
def _key_step(key: str) -> Step:
    return Step("key", "" if _TYPE_KEY.fullmatch(key) else f".{key}", key)


def _places_in_list(entries: list[object], steps: Steps) -> Iterator[tuple[Steps, object]]:
    objects = [entry for entry in entries if isinstance(entry, dict)]
    for key in _PAIR_KEYS:
        if all(_is_pair(entry, key) for entry in objects):
            for entry in objects:
                pair = Step("pair", f".{entry[key]}", entry[key], key)
                for name in entry.keys() - {key}:
                    yield from places_in(entry[name], (*steps, pair, Step("key", "", name)))
            return
    if EACH in steps:  # only one list can give rows
        yield steps, entries
        return
    for entry in objects:
        yield from places_in(entry, (*steps, EACH))


def _is_pair(entry: dict[str, object], key: str) -> bool:
    return isinstance(entry.get(key), str) and entry.keys() <= {key, *_PAIR_VALUES}
