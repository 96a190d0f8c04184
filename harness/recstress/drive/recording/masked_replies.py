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
_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]+)((?:["']|&quot;)? *[:=] *)(?=(?P<value>"[^"]*"|'[^']*'|[^\s&,;<"'}]+))"""
)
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


def _names_a_secret(name: str) -> bool:
    if name.endswith(("Error", "Exception")):
        return False
    return bool(SENSITIVE.search(name) or _SESSION.search(name))


def _without_named_secrets(text: str) -> str:
    pieces: list[str] = []
    position = 0
    for match in _NAMED.finditer(text):
        if match.start() >= position and _names_a_secret(match["name"]):
            pieces += text[position : match.start("value")], MASK
            position = match.end("value")
    return "".join(pieces) + text[position:]


def _masked(text: str) -> str:
    """Without addresses, and without what looks like a token: a long word with digits in it, or one named as such."""
    text = without_cookies(text)
    text = _SCHEME.sub(rf"\1{MASK}", text)
    text = _without_named_secrets(text)
    text = _ADDRESS.sub(MASK, text)
    return _LONG_WORD.sub(lambda word: MASK if re.search(r"\d", word[0]) else word[0], text)


def scrub(reply: str, unusable: bool) -> str:
    """The body of a 2xx reply is kept only if it was `unusable`, since then it shows what was wrong."""
    pieces = []
    is_2xx = False
    while reply.startswith("HTTP/"):  # interim replies come first
        head, *rest = _BLANK_LINE.split(reply, 1)
        reply = "".join(rest)
        status, *lines = head.splitlines()
        kept = [line.partition("?")[0] for line in lines if line.partition(":")[0].lower() in _KEPT_HEADERS]
        pieces.append("\r\n".join([status, *kept]))
        is_2xx = status.partition(" ")[2].startswith("2")
    if reply and (unusable or not is_2xx):
        pieces.append(reply)
    return _masked("\r\n\r\n".join(pieces))
