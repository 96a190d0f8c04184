"""Values for tomlkit, in the look of the built-in scenarios."""

from collections.abc import Mapping

import tomlkit
from tomlkit.container import Container
from tomlkit.items import InlineTable, Item, Trivia


def inline(value: object, comment: str = "") -> Item:
    """On one line. Left to itself, tomlkit gives each nested table a header, which reorders the keys of a body."""
    item: Item
    if isinstance(value, Mapping):
        item = _inline_table(value)
    elif isinstance(value, list | tuple):
        item = tomlkit.array()
        item.extend(map(inline, value))
    else:
        item = tomlkit.item(value)
    if comment:
        item.comment(comment)
        item.trivia.comment_ws = "  "
    return item


def _inline_table(entries: Mapping[str, object]) -> InlineTable:
    # Unless it counts as parsed, a table looks through all its keys for each new one, and a wide body takes minutes.
    table = InlineTable(Container(parsed=True), Trivia(), new=True)
    if entries:
        table.add(tomlkit.ws(" "))
        for key, value in entries.items():
            table.add(key, inline(value))
        table.add(tomlkit.ws(" "))
    return table


def toml_lines(settings: Mapping[str, object]) -> str:
    """A line for each key."""
    document = tomlkit.document()
    for key, value in settings.items():
        document.add(key, inline(value))
    return document.as_string()
