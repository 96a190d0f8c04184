"""A codec makes a request of a message, and a list of a reply. It knows nothing of connections or framing."""

import json
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import msgspec

from recstress.ids import Id
from recstress.plan.rows import Row
from recstress.protocols.address import Address
from recstress.scenario.targets import Target
from recstress.secret import Secrets

MAX_NESTING = 200
MAX_ITEMS = 10_000
NO_LIST = (ValueError, LookupError, TypeError, msgspec.DecodeError)
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Head(msgspec.Struct, gc=False, eq=False):
    """Compared by identity, so that a transport can frame a head that a codec reuses just once."""

    method: str
    path: str
    headers: tuple[tuple[str, str], ...]


Request = tuple[Head, bytes | None]


class Reply(msgspec.Struct, gc=False):
    """All that a described call takes from a reply."""

    reason: str = "ok"
    items: list[Id] | None = None
    labels: dict[str, str] = {}
    kept: dict[str, Any] = {}  # for the later calls of its page


class Codec(ABC):
    @abstractmethod
    def __init__(self, target: Target, address: Address, secrets: Secrets, text_ids: set[str]) -> None:
        """`text_ids` names those of publisher, user and item that are not all numbers."""

    @abstractmethod
    def encode(self, row: Row) -> Request: ...

    @abstractmethod
    def read(self, body: bytes) -> list[Id] | str:
        """As `decode`, for strict JSON. Raises one of NO_LIST if it cannot find a list."""

    def decode(self, body: bytes) -> list[Id] | str:
        """The items of a reply, or the reason for which it has none."""
        if len(body) > MAX_NESTING and too_deep(body):
            return "not_json"
        try:
            return self.read(body)
        except NO_LIST:
            return self._reread(body)

    def _reread(self, body: bytes) -> list[Id] | str:
        content, unreadable = parse(body)
        try:
            return unreadable or self.read(msgspec.json.encode(content))
        except NO_LIST:
            return "wrong_shape"

    def reply_to(self, row: Row, status: int, head: bytes, body: bytes) -> Reply:
        """In place of `decode`, for a message with content, whatever its kind and the status."""
        raise NotImplementedError


def parse(body: bytes) -> tuple[Any, str | None]:
    """The JSON in a body; or None, and the reason for which there is none.

    Most clients allow a byte order mark, `NaN`, and text that is no proper Unicode, and so does this.
    """
    if too_deep(body):
        return None, "not_json"
    with suppress(*NO_LIST):
        return msgspec.json.decode(body), None
    try:
        value = json.loads(body.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
    except ValueError:
        return None, "not_json" if body.strip() else "empty_body"
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return json.loads(text, parse_constant=lambda _: None), None


def too_deep(body: bytes) -> bool:
    """Checked before parsing, so that the answer does not depend on the depth of Python's own stack."""
    if body.count(b"[") + body.count(b"{") <= MAX_NESTING:
        return False
    depth = 0
    for bracket in _STRINGS.sub(b"", body).translate(None, _NOT_BRACKETS):
        depth += 1 if bracket in b"[{" else -1
        if depth > MAX_NESTING:
            return True
    return False
