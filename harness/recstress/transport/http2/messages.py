"""A request as a header block and a body, and what a finished stream means in HTTP and in gRPC. On the hot path."""

import zlib
from collections.abc import Callable

from recstress.taxonomy import GRPC_STATUS
from recstress.transport.compression import decompress
from recstress.transport.http2.header_blocks import NO_TABLE, Block, decode, encode, name, string
from recstress.transport.request import Head, Request

Framed = tuple[bytes, bytes | None]
_OF_HTTP1 = {"host", "connection", "keep-alive", "proxy-connection", "upgrade"}
_LENGTH, _TRACE = name("content-length"), name("traceparent")


def framer(secure: bool, grpc: bool) -> Callable[[Request, bytes], Framed]:
    def layout(head: Head) -> tuple[bytes, bytes, bool]:
        host = next((value for key, value in head.headers if key.lower() == "host"), "")
        start = encode([(":method", head.method), (":scheme", "https" if secure else "http"), (":authority", host)])
        kept = encode(pair for pair in head.headers if pair[0].lower() not in _OF_HTTP1)
        head.framed = parts = NO_TABLE + start + name(":path"), kept, not head.traced
        return parts

    def frame(request: Request, traceparent: bytes) -> Framed:
        head, path, body = request
        start, block, traced = head.framed or layout(head)
        if traced and traceparent:
            block = b"%b%b%b%c%b" % (start + string(path), block, _TRACE, len(traceparent), traceparent)
        else:
            block = start + string(path) + block
        if grpc:
            return block, len(body or b"").to_bytes(5) + (body or b"")
        return block + _LENGTH + string(b"%d" % len(body)) if body else block, body

    return frame


def unframe(framed: Framed, grpc: bool) -> tuple[bytes, bytes]:
    headers = dict(decode(framed[0]))
    lines = [b"%b %b HTTP/2" % (headers[b":method"], headers[b":path"]), b"host: " + headers[b":authority"]]
    lines += [b"%b: %b" % pair for pair in headers.items() if not pair[0].startswith(b":")]
    return b"\r\n".join(lines), (framed[1] or b"")[5 * grpc :]


def unpack_http(reply: Block, body: bytes, trailers: Block | None, most: int) -> tuple[int, bytes] | str:
    if reply.length is not None and reply.length != len(body) and reply.status not in (204, 304):
        return "truncated" if len(body) < reply.length else "bad_http"
    plain = decompress(reply.text, body, most) if reply.encoded else body
    return plain if isinstance(plain, str) else (reply.status, plain)


def unpack_grpc(reply: Block, body: bytes, trailers: Block | None, most: int) -> tuple[int, bytes] | str:
    """The status OK is 200."""
    if code := (trailers or reply).grpc_status:
        return GRPC_STATUS + code, b""
    if reply.status >= 300:  # a proxy's own answer
        return reply.status, body
    if code is None:
        return "bad_http"
    if (size := int.from_bytes(body[1:5]) + 5) != len(body):
        return "empty_body" if not body else "truncated" if len(body) < size else "bad_http"
    if not body[0]:
        return 200, body[5:]
    try:
        inflater = zlib.decompressobj(47)  # gzip or deflate
        plain = inflater.decompress(body[5:], most + 1)
    except zlib.error:
        return "bad_http"
    return "too_large" if len(plain) > most else (200, plain) if inflater.eof else "truncated"
