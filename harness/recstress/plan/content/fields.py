"""What a message holds beyond the ids and numbers of its row. Most messages have none of it, and their content is None.

These are dicts of plain values, so that a row can travel between processes as it is.
"""

import json
from typing import Any, TypedDict

import msgspec

from recstress.ids import Id
from recstress.scenario.placeholders import REPLY

Snapshot = list[tuple[str, str, str, str]]  # the name, value, domain and path of each cookie
Recorded = tuple[bytes, bytes, str]  # a recorded request's URL from its path on, its body, and the lines of its headers


class ItemUpdate(TypedDict):
    created_ms: int
    local: bool
    withdrawn: bool


class Content(TypedDict, total=False):
    # From the traffic, or from the reply that set the message off.
    logged_body: bytes  # of an ORP log's event, which goes as it is
    recorded: Recorded
    update: ItemUpdate
    clicked: Id
    cells: dict[str, str | None]  # of a log's event, by placeholder, such as event.query
    error_code: int

    # For a described target, as far as it needs them; see contents.py.
    history: list[Id]  # the latest last
    candidates: list[Id]
    offered: int  # how many of them a ranker is given; for a named call, it is set as that is sent
    session: str
    columns: dict[str, Any]  # by placeholder, such as user.country; bytes are JSON, which `parsed` reads
    anonymous: bool  # the log names no user, and the target has no stand-in
    no_item: bool  # likewise for the item
    cookies: list[Snapshot]  # empty until the message first goes, and then those that its session had
    witness: bool

    # Added as the message is sent; see drive/sending/pages.py and cookies.py.
    call: int  # its place among the target's calls
    kept: dict[str, Any]  # from earlier replies, by placeholder, such as retrieve.cursor or reply.id
    shown: set[Id]  # the items that the calls before it gave its page
    page: Any  # the open page, if other calls wait for this one
    jar: Any  # cookies of its own, in place of its session's
    sent_to: tuple[str, str]  # the host and the path


def parsed(value: Any) -> Any:
    """A value from the user's files stays JSON until it is used, since a vector is slow to read and large to hold."""
    if not isinstance(value, bytes):
        return value
    try:
        return msgspec.json.decode(value)
    except msgspec.DecodeError:  # it holds NaN, or a number that is too large for a float
        return json.loads(value)


def kept_for_click(kept: dict[str, Any]) -> dict[str, Any]:
    """The values that were kept from a reply, by the placeholders of a click."""
    return {f"{REPLY}.{name}": value for name, value in kept.items()}
