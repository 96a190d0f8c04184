"""One plain HTTP request from the supervisor, for a login or a readiness check. It follows no redirect."""

import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import NamedTuple
from urllib.parse import quote

from recstress.errors import Refusal
from recstress.protocols.address import URL_SAFE, Address, merge_headers
from recstress.scenario.placeholders import placeholders_in

PATIENCE = 10.0
_MOST_BYTES = 2**20


class NotYet(Refusal):
    """A failure that a server which is still starting would cause too."""


class Fetched(NamedTuple):
    status: int
    head: bytes
    body: bytes


def is_fixed(header: str) -> bool:
    """Whether it can be sent with no message to fill it from."""
    return not any(placeholders_in(header))


def path_on(address: Address, path: str, query: str = "") -> str:
    """Below the address's own path, and with its query."""
    whole = address.path.rstrip("/") + quote(path, URL_SAFE) if path else address.path or "/"
    queries = "&".join(filter(None, (address.query, query)))
    return f"{whole}{'&' if '?' in whole else '?'}{queries}" if queries else whole


def fetch(
    address: Address, tls: ssl.SSLContext | None, method: str, path: str, headers: dict[str, str], body: bytes | None
) -> Fetched:
    connection = (
        HTTPSConnection(address.host, address.port, timeout=PATIENCE, context=tls)
        if address.tls
        else HTTPConnection(address.host, address.port, timeout=PATIENCE)
    )
    sent = merge_headers(address.headers, headers, {"Accept-Encoding": "identity"})
    try:
        with closing(connection):
            connection.request(method, path, body, {name: value.encode() for name, value in sent.items()})
            reply = connection.getresponse()
            head = "".join(f"\n{name}: {value}" for name, value in reply.getheaders())
            return Fetched(reply.status, head.encode(), reply.read(_MOST_BYTES))
    except ssl.SSLError as error:
        raise Refusal(f"TLS failed with {address.host}:{address.port} ({error})") from None
    except (OSError, HTTPException) as error:
        raise NotYet(f"{address.host}:{address.port} gave no reply ({str(error)[:100]})") from None
