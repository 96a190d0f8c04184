"""A request as a header block and a body, and what a finished stream means in HTTP and in gRPC. On the hot path."""

import zlib
from collections.abc import Callable

from recstress.taxonomy import GRPC_STATUS
from recstress.transport.compression import decompress
from recstress.transport.http2.header_blocks import NO_TABLE, Block, decode, encode, name, string
from recstress.transport.request import Head, Request

Framed = tuple[bytes, bytes | None]
_GRPC_PREFIX = 5  # before a message: a byte that says whether it is compressed, and four for its length
_OF_HTTP1 = {"host", "connection", "keep-alive", "proxy-connection", "upgrade"}
_LENGTH, _TRACE = name("content-length"), name("traceparent")


def framer(secure: bool, grpc: bool) -> Callable[[Request, bytes], Framed]:
    def layout(head: Head) -> tuple[bytes, bytes, bool]:
        host = next((value for key, value in head.headers if key.lower() == "host"), "")
        start = encode([(":method", head.method), (":scheme", "https" if secure else "http"), (":authority", host)])
        kept = encode((key, value) for key, value in head.headers if key.lower() not in _OF_HTTP1)
        head.framed = pieces = NO_TABLE + start + name(":path"), kept, not head.traced
        return pieces

    def frame(request: Request, traceparent: bytes) -> Framed:
        head, path, body = request
        start, block, wants_trace = head.framed or layout(head)
        if wants_trace and traceparent:
            block = b"%b%b%b%c%b" % (start + string(path), block, _TRACE, len(traceparent), traceparent)
        else:
            block = start + string(path) + block
        if grpc:
            message = body or b""
            return block, len(message).to_bytes(_GRPC_PREFIX) + message
        if body:
            block += _LENGTH + string(b"%d" % len(body))
        return block, body

    return frame


def unframe(framed: Framed, grpc: bool) -> tuple[bytes, bytes]:
    block, body = framed
    headers = dict(decode(block))
    lines = [b"%b %b HTTP/2" % (headers[b":method"], headers[b":path"]), b"host: " + headers[b":authority"]]
    lines += [b"%b: %b" % (key, value) for key, value in headers.items() if not key.startswith(b":")]
    body = body or b""
    return b"\r\n".join(lines), body[_GRPC_PREFIX:] if grpc else body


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
    if not body:
        return "empty_body"
    size = _GRPC_PREFIX + int.from_bytes(body[1:_GRPC_PREFIX])
    if size != len(body):
        return "truncated" if len(body) < size else "bad_http"
    is_compressed, message = body[0], body[_GRPC_PREFIX:]
    if not is_compressed:
        return 200, message
    try:
        inflater = zlib.decompressobj(47)  # gzip or deflate
        plain = inflater.decompress(message, most + 1)
    except zlib.error:
        return "bad_http"
    if len(plain) > most:
        return "too_large"
    return (200, plain) if inflater.eof else "truncated"
