"""What all protocols share: the target's address, the head of a request, and the interface to the driver."""

import base64
import re
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self
from urllib.parse import quote, unquote, urlsplit

import msgspec

from recstress.errors import Refusal
from recstress.ids import Id
from recstress.plan.rows import Row
from recstress.scenario.targets import HEADER_NAME, check_url
from recstress.secret import Secrets

MAX_NESTING = 200
MAX_ITEMS = 10_000
URL_SAFE = "/?:@!$&'()*+,;=%"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Wire(Protocol):
    def encode(self, row: Row) -> bytes:
        """The whole HTTP request."""

    def decode(self, body: bytes) -> list[Id] | str:
        """The items of a reply, or the reason for which it has none."""


class Address(NamedTuple):
    tls: bool
    host: str
    port: int
    path: str
    query: str
    headers: dict[str, str]

    @classmethod
    def parse(cls, url: str, secrets: Secrets) -> Self:
        try:
            parts = urlsplit(check_url(secrets.expand(url)))
            host = (parts.hostname or "").encode("idna").decode()
        except ValueError as error:
            raise Refusal(secrets.mask(f"the target's url: {error}")) from None
        tls = parts.scheme == "https"
        headers = {
            "Host": (f"[{host}]" if ":" in host else host) + (f":{parts.port}" if parts.port else ""),
            "User-Agent": "recstress",
            "Accept-Encoding": "gzip",
        }
        if parts.username is not None:
            login = base64.b64encode(f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()).decode()
            secrets.add(login)
            headers["Authorization"] = f"Basic {login}"
        path, query = quote(parts.path, URL_SAFE), quote(parts.query, URL_SAFE)
        return cls(tls, host, parts.port or (443 if tls else 80), path, query, headers)


def merge_headers(*tables: dict[str, str]) -> dict[str, str]:
    """Later tables win, whatever the letter case."""
    merged = dict({name.lower(): (name, value) for table in tables for name, value in table.items()}.values())
    for name, value in merged.items():
        if not HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
            raise Refusal(f"header {name!r:.60} has a character that HTTP does not allow")
    return merged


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


def why_unusable(body: bytes) -> str:
    """The reason for a body in which no list was found."""
    if not body.strip():
        return "empty_body"
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except ValueError:
        return "not_json"
    return "wrong_shape"


@dataclass
class Message:
    """A message about to be sent, as a locustfile's hook sees it. Change any part."""

    target: str
    kind: str
    method: str
    path: str
    headers: dict[str, str]
    body: bytes

    @classmethod
    def parse(cls, target: str, kind: str, request: bytes) -> Self:
        head, _, body = request.partition(b"\r\n\r\n")
        first, *lines = head.decode().split("\r\n")
        method, path, _ = first.split(" ")
        headers = dict(line.split(": ", 1) for line in lines)
        headers.pop("Content-Length", None)
        return cls(target, kind, method, path, headers, body)

    def encode(self) -> bytes:
        length = {"Content-Length": str(len(self.body))} if self.body or self.method != "GET" else {}
        lines = "".join(f"{name}: {value}\r\n" for name, value in merge_headers(self.headers, length).items())
        return f"{quote(self.method)} {quote(self.path, URL_SAFE)} HTTP/1.1\r\n{lines}\r\n".encode() + self.body
