"""A reply as a run folder may keep it. A folder is passed around, and a reply may hold other people's data."""

import re

from recstress.secret import MASK, SENSITIVE

_KEPT_HEADERS = {
    *("age", "allow", "cache-control", "connection", "content-encoding", "content-length", "content-type", "date"),
    *("grpc-message", "grpc-status", "location", "retry-after", "server", "transfer-encoding", "x-cache"),
}
_BLANK_LINE = re.compile(r"\r?\n\r?\n")
_COOKIE = re.compile(r"((?:cookie|authorization):[ \t]*)[^\r\n]+", re.IGNORECASE)
_SCHEME = re.compile(r"\b((?:Bearer|Basic) +)[\w+/=.~-]+")
_NAMED = re.compile(r"""(?<![\w.-])([\w.-]+)((?:["']|&quot;)? *[:=] *)(?=("[^"]*"|'[^']*'|[^\s&,;<"'}]+))""")
_ADDRESS = re.compile(
    r"(?<![\w.+%-])[\w.+%-]+(?:@|%40|&#0*64;|&#x40;|\\u0040)[\w-]+(?:\.[\w-]+)+"  # email
    r"|(?<![\w./])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)"
    r"|(?<![\w:])(?:(?:[\da-f]{1,4}:){7}|(?:[\da-f]{1,4}:){2,6}:(?:[\da-f]{1,4}:)*)[\da-f]{1,4}\b"
    r"|(?<=://)[^/\s@]+(?=@)",  # a URL's login
    re.IGNORECASE,
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+_=-]{16,}")
_SESSION = re.compile(r"sess|sid$|csrf|xsrf", re.IGNORECASE)


def without_cookies(text: str) -> str:
    return _COOKIE.sub(rf"\1{MASK}", text)


def _without_named_secrets(text: str) -> str:
    parts, position = list[str](), 0
    for match in _NAMED.finditer(text):
        names_an_error = match[1].endswith(("Error", "Exception"))
        if (
            match.start() >= position
            and not names_an_error
            and (SENSITIVE.search(match[1]) or _SESSION.search(match[1]))
        ):
            parts += text[position : match.start(3)], MASK
            position = match.end(3)
    return "".join(parts) + text[position:]


def _masked(text: str) -> str:
    """Without addresses, and without what looks like a token: a long word with digits in it, or one named as such."""
    text = _without_named_secrets(_SCHEME.sub(rf"\1{MASK}", without_cookies(text)))
    return _LONG_WORD.sub(lambda word: MASK if re.search(r"\d", word[0]) else word[0], _ADDRESS.sub(MASK, text))


def scrub(reply: str, unusable: bool) -> str:
    """The body of a 2xx reply is kept only if it was `unusable`, since then it shows what was wrong."""
    heads, good = [], False
    while reply.startswith("HTTP/"):  # interim replies come first
        head, reply, *_ = *_BLANK_LINE.split(reply, 1), ""
        status, *lines = head.splitlines()
        kept = [line.partition("?")[0] for line in lines if line.partition(":")[0].lower() in _KEPT_HEADERS]
        heads.append("\r\n".join([status, *kept]))
        good = status.partition(" ")[2].startswith("2")
    return _masked("\r\n\r\n".join(heads if (good and not unusable) or not reply else [*heads, reply]))
