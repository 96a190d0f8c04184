"""One request from the supervisor: for a login, a readiness check or reflection. It follows no redirect."""

import socket
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from time import monotonic
from typing import NamedTuple
from urllib.parse import quote

from recstress.errors import Refusal
from recstress.scenario.grpc import HEADERS
from recstress.scenario.placeholders import placeholders_in
from recstress.transport.address import URL_SAFE, Address, merge_headers
from recstress.transport.http2.header_blocks import Block
from recstress.transport.http2.messages import framer, unpack_grpc, unpack_http
from recstress.transport.http2.streams import Session, Stream
from recstress.transport.request import Head

PATIENCE = 10.0
MOST_BYTES, _MOST_DESCRIPTORS = 2**20, 2**24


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


class _Awaited(Stream):
    found: tuple[Block, bytes, Block | None] | None = None

    def complete(self, reply: Block, body: bytes, trailers: Block | None) -> None:
        self.found = reply, body, trailers

    def fail(self, reason: str) -> None:
        if reason == "too_large":
            raise Refusal(f"its reply is larger than {_MOST_DESCRIPTORS >> 20} MiB")
        raise HTTPException(reason)

    def turn_away(self, in_order: bool) -> None:
        self.refuse()


class Client(NamedTuple):
    address: Address
    tls: ssl.SSLContext
    http2: bool

    def fetch(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Fetched:
        place = f"{self.address.host}:{self.address.port}"
        sent = merge_headers(self.address.headers, headers, {"Accept-Encoding": "identity"})
        try:
            return (self._over_http2 if self.http2 else self._over_http1)(method, path, sent, body)
        except ssl.SSLError as error:
            raise Refusal(f"TLS failed with {place} ({error})") from None
        except (OSError, HTTPException) as error:
            raise NotYet(f"{place} gave no reply ({str(error)[:100]})") from None

    def _over_http1(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Fetched:
        host, port = self.address.host, self.address.port
        connection = (
            HTTPSConnection(host, port, timeout=PATIENCE, context=self.tls)
            if self.address.tls
            else HTTPConnection(host, port, timeout=PATIENCE)
        )
        with closing(connection):
            connection.request(method, path, body, {name: value.encode() for name, value in headers.items()})
            reply = connection.getresponse()
            head = "".join(f"\n{name}: {value}" for name, value in reply.getheaders())
            return Fetched(reply.status, head.encode(), reply.read(MOST_BYTES + 1))  # one more shows a cut

    def _over_http2(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Fetched:
        address, grpc = self.address, HEADERS.items() <= headers.items()
        session, stream, limit = Session(_MOST_DESCRIPTORS), _Awaited(), monotonic() + PATIENCE
        framed = framer(address.tls, grpc)((Head(method, tuple(headers.items())), path.encode(), body), b"")
        plain = socket.create_connection((address.host, address.port), PATIENCE)
        with self.tls.wrap_socket(plain, server_hostname=address.host) if address.tls else plain as connection:
            while not stream.found:
                if session.ready and not stream.number:
                    session.request(stream, *framed)
                connection.sendall(b"".join(session.out))
                session.out.clear()
                if not (data := connection.recv(2**16)) or monotonic() > limit:
                    raise HTTPException("timed out" if data else "closed")
                try:
                    session.receive(data)
                except ValueError:
                    raise Refusal(f"{address.host}:{address.port} does not speak HTTP/2; check the port") from None
        reply, _, trailers = stream.found
        if isinstance(found := (unpack_grpc if grpc else unpack_http)(*stream.found, _MOST_DESCRIPTORS), str):
            raise HTTPException(found)
        return Fetched(found[0], reply.text + (trailers.text if trailers else b""), found[1])

    def call(self, method: str, headers: dict[str, str], message: bytes = b"") -> Fetched:
        """By gRPC."""
        return self.fetch("POST", path_on(self.address, method), merge_headers(headers, HEADERS), message)
