"""One request from the supervisor: for a login, a readiness check or reflection. It follows no redirect."""

import socket
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from time import monotonic
from typing import NamedTuple
from urllib.parse import quote

from recstress.errors import Refusal
from recstress.scenario.grpc import HEADERS
from recstress.scenario.placeholders import placeholders_in
from recstress.taxonomy import status_name
from recstress.transport.address import URL_SAFE, Address, merge_headers
from recstress.transport.http2.header_blocks import Block
from recstress.transport.http2.messages import framer, unpack_grpc, unpack_http
from recstress.transport.http2.streams import Session, Stream
from recstress.transport.request import Head, Request

PATIENCE = 10.0
MOST_BYTES = 2**20
_MOST_DESCRIPTORS = 2**24


class NotYet(Refusal):
    """A failure that a server which is still starting would cause too."""


class Fetched(NamedTuple):
    status: int
    head: bytes
    body: bytes


def require_success(reply: Fetched, asked: str) -> None:
    if reply.status // 100 != 2:
        raise NotYet(f"{asked} answered {status_name(reply.status)}")


def fixed_headers(headers: dict[str, str]) -> dict[str, str]:
    """Those that can be sent with no message to fill them from."""
    return {name: text for name, text in headers.items() if not any(placeholders_in(text))}


def path_on(address: Address, path: str, query: str = "") -> str:
    """Below the address's own path, and with its query."""
    own_path = address.path or "/"
    whole = own_path.rstrip("/") + quote(path, URL_SAFE) if path else own_path
    queries = "&".join(filter(None, (address.query, query)))
    if not queries:
        return whole
    separator = "&" if "?" in whole else "?"
    return whole + separator + queries


class _Reply(NamedTuple):
    headers: Block
    body: bytes
    trailers: Block | None


class _Awaited(Stream):
    found: _Reply | None = None

    def complete(self, reply: Block, body: bytes, trailers: Block | None) -> None:
        self.found = _Reply(reply, body, trailers)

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
        send = self._over_http2 if self.http2 else self._over_http1
        try:
            return send(method, path, sent, body)
        except ssl.SSLError as error:
            raise Refusal(f"TLS failed with {place} ({error})") from None
        except (OSError, HTTPException) as error:
            raise NotYet(f"{place} gave no reply ({str(error)[:100]})") from None

    def _connect(self) -> socket.socket:
        address = self.address
        plain = socket.create_connection((address.host, address.port), PATIENCE)
        return self.tls.wrap_socket(plain, server_hostname=address.name) if address.tls else plain

    def _over_http1(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Fetched:
        with closing(HTTPConnection(self.address.host, self.address.port)) as connection:
            connection.sock = self._connect()
            connection.request(method, path, body, {name: value.encode() for name, value in headers.items()})
            reply = connection.getresponse()
            head = "".join(f"\n{name}: {value}" for name, value in reply.getheaders())
            return Fetched(reply.status, head.encode(), reply.read(MOST_BYTES + 1))  # one more shows a cut

    def _over_http2(self, method: str, path: str, headers: dict[str, str], body: bytes | None) -> Fetched:
        grpc = HEADERS.items() <= headers.items()
        reply = self._exchange_on_a_stream((Head(method, tuple(headers.items())), path.encode(), body), grpc)
        unpack = unpack_grpc if grpc else unpack_http
        unpacked = unpack(reply.headers, reply.body, reply.trailers, _MOST_DESCRIPTORS)
        if isinstance(unpacked, str):
            raise HTTPException(unpacked)
        status, content = unpacked
        head = reply.headers.text
        if reply.trailers:
            head += reply.trailers.text
        return Fetched(status, head, content)

    def _exchange_on_a_stream(self, request: Request, grpc: bool) -> _Reply:
        address = self.address
        session = Session(_MOST_DESCRIPTORS)
        stream = _Awaited()
        limit = monotonic() + PATIENCE
        framed = framer(address.tls, grpc)(request, b"")
        with self._connect() as connection:
            while not stream.found:
                if session.ready and not stream.number:
                    session.request(stream, *framed)
                connection.sendall(b"".join(session.out))
                session.out.clear()
                data = connection.recv(2**16)
                if not data:
                    raise HTTPException("closed")
                if monotonic() > limit:
                    raise HTTPException("timed out")
                try:
                    session.receive(data)
                except ValueError:
                    raise Refusal(f"{address.host}:{address.port} does not speak HTTP/2; check the port") from None
        return stream.found

    def call(self, method: str, headers: dict[str, str], message: bytes = b"") -> Fetched:
        """By gRPC."""
        return self.fetch("POST", path_on(self.address, method), merge_headers(headers, HEADERS), message)
