"""A codec makes a request of a message, and a list of a reply. It knows nothing of connections or framing."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Set
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from recstress.plan.rows import Row
from recstress.scenario.targets import Target
from recstress.secret import Secrets
from recstress.transport.address import Address
from recstress.transport.flight import Flight
from recstress.transport.request import Request

MAX_NESTING = 200
MAX_ITEMS = 10_000
NO_LIST = (ValueError, LookupError, TypeError, RecursionError, msgspec.DecodeError)
_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_NOT_OPENING = bytes(set(range(256)) - set(b"[{"))


class Peer(NamedTuple):
    """What a codec knows of its target."""

    target: Target
    address: Address
    secrets: Secrets
    text_ids: Set[str] = frozenset()  # those of publisher, user and item that are not all numbers
    deadline: float = 0  # of a call that has none of its own
    descriptors: bytes = b""  # protobuf's FileDescriptorSet


class Codec(ABC):
    @abstractmethod
    def __init__(self, peer: Peer) -> None: ...

    @abstractmethod
    def encode(self, row: Row) -> Request: ...

    @abstractmethod
    def read(self, flight: Flight) -> None:
        """Notes on the flight what its reply holds: its `items`, or else the `reason` for which it has none.

        It is given each request that got a 2xx. If the target needs content, it is given every message that got a
        reply, and notes `labels` and `kept` too.
        """

    def unhurried(self, request: Request) -> Request:
        """For a message outside the run, which has no deadline."""
        return request

    def shown(self, row: Row, body: bytes, is_reply: bool) -> bytes:
        """A body as a person can read it."""
        return body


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
    if len(body.translate(None, _NOT_OPENING)) <= MAX_NESTING:
        return False
    brackets = np.frombuffer(_STRINGS.sub(b"", body).translate(None, _NOT_BRACKETS), np.uint8)
    depths = np.cumsum(np.where(np.isin(brackets, list(b"[{")), 1, -1))
    return bool(depths.max(initial=0) > MAX_NESTING)
