"""A reply's body without its content encoding."""

import io
import re
import zlib

from urllib3 import HTTPResponse
from urllib3.exceptions import HTTPError

ENCODING = re.compile(rb"\ncontent-encoding:[ \t]*([^\r]*)", re.IGNORECASE)
_GZIP = b"\x1f\x8b"


def decompress(head: bytes, body: bytes, most: int) -> bytes | str:
    """The plain body, or the reason for which there is none. No more than `most` bytes are ever unpacked."""
    found = ENCODING.search(head)
    if not found:
        return body
    encoding = found[1].strip().lower()
    if encoding == b"gzip" and body[:2] != _GZIP:
        return body
    try:
        if encoding == b"gzip":  # the usual case, at a fifth of the general cost
            inflater = zlib.decompressobj(31)
            plain = inflater.decompress(body, most + 1)
            if not inflater.unused_data:
                if len(plain) > most:
                    return "too_large"
                return plain if inflater.eof else "truncated"
        headers = {"content-encoding": encoding.decode("latin-1")}
        plain = HTTPResponse(io.BytesIO(body), headers, preload_content=False).read(most + 1)
    except (zlib.error, HTTPError):
        return "bad_http"
    return "too_large" if len(plain) > most else plain
