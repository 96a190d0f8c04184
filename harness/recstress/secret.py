"""Secrets: taken from the environment, and kept out of all that a run writes or prints."""

import base64
import html
import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from urllib.parse import quote, quote_plus

from recstress.errors import Refusal

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
MASK = "***"
_SHORTEST = 4  # masking shorter values would garble ordinary text
_PIECE = 8  # so that a secret which the target cut short or wrapped is still caught
_MOST_PASSING = 50_000  # pieces; a hook may mint a new token for every message
_COMMON_FORMS = 5


def _forms(secret: str) -> Iterator[str]:
    """The ways in which a server may write a value that it echoes."""
    raw = os.fsencode(secret)
    in_url, in_json = quote(raw, safe=""), json.dumps(secret)[1:-1]
    yield from (secret, in_url, quote_plus(raw), in_json, in_json.replace("/", "\\/"))
    yield (in_html := html.escape(secret))
    yield re.sub("%..", lambda match: match[0].lower(), in_url)
    yield re.sub("[&<>]", lambda match: f"\\u{ord(match[0]):04x}", in_json)
    yield from (in_html.replace("&#x27;", apostrophe) for apostrophe in ("&#39;", "&#039;", "&apos;"))
    numbered = in_html.replace("&#x27;", "&#39;").replace("&quot;", "&#34;")
    yield from (numbered, numbered.replace("+", "&#43;"), html.escape(secret, quote=False))
    for entity in ("&#{:d};", "&#x{:x};", "&#x{:X};"):
        yield "".join(each if each.isalnum() else entity.format(ord(each)) for each in secret)
    for shift in range(3):  # Base64 differs with the value's place, and at its ends with its neighbours
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(shift) + raw).decode()[(shift * 8 + 5) // 6 : (shift + len(raw)) * 8 // 6]


class Secrets:
    """Expands `${NAME}`, remembers what it handed out, and masks that in any text."""

    def __init__(self) -> None:
        self._pieces: dict[str, None] = {}
        self._lengths: set[int] = set()
        self._lasting = 0  # the pieces that are never forgotten come first
        self._anchors: set[str] = set()

    def expand(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            found = os.environ.get(match[1], "").strip()
            if not found:
                raise Refusal(f"the scenario uses {match[0]}, but the environment variable {match[1]} is not set")
            self.add(found)
            return found

        return VARIABLE.sub(value, text)

    def learn_variables(self, text: str) -> None:
        """Remembers the value of each `${NAME}` in the text that is set on this host."""
        for name in VARIABLE.findall(text):
            self.add(os.environ.get(name, "").strip())

    def add(self, secret: str, passing: bool = False) -> None:
        """A `passing` one is one of very many. It is known only in its commonest forms, and only for a while."""
        if len(secret) < _SHORTEST:
            return
        for form in set(islice(_forms(secret), _COMMON_FORMS if passing else None)):
            size = min(len(form), _PIECE)
            self._lengths.add(size)
            for start in range(len(form) - size + 1):
                self._pieces[form[start : start + size]] = None
        if not passing:
            self._lasting = len(self._pieces)
        elif len(self._pieces) > self._lasting + _MOST_PASSING:
            pieces = list(self._pieces)
            self._pieces = dict.fromkeys(pieces[: self._lasting] + pieces[-_MOST_PASSING // 2 :])
        self._anchors = set()

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def mask(self, text: str) -> str:
        if not self._pieces:
            return text
        starts = range(len(text)) if len(text) < len(self._pieces) else self._suspects(text)
        hidden = sorted(
            (start, start + size)
            for size in self._lengths
            for start in starts
            if text[start : start + size] in self._pieces
        )
        parts: list[str] = []
        position = 0
        for start, end in hidden:
            if start > position or not parts:
                parts += text[position:start], MASK
            position = max(position, end)
        return "".join(parts) + text[position:]

    def _suspects(self, text: str) -> Iterable[int]:
        """The places at which a piece may start. Each piece holds an anchor, and those are few and quick to find."""
        if not (anchors := self._anchors):
            anchors = set()
            for piece in list(self._pieces):
                if anchors.isdisjoint(piece[at : at + _SHORTEST] for at in range(len(piece))):
                    anchors.add(piece[-_SHORTEST:])
            self._anchors = anchors
        starts: set[int] = set()
        for anchor in anchors:
            at = text.find(anchor)
            while at >= 0:
                starts.update(range(max(at + _SHORTEST - _PIECE, 0), at + 1))
                at = text.find(anchor, at + 1)
        return starts


SENSITIVE = re.compile(
    r"auth(?!or$|ors|or_)|token|secret|(?<!by)(?<!com)pass(?!ed|es|age|ive|enger|through)|pwd|(?<![a-z])pw(?![a-z])"
    r"|key(?!word)|cookie|signature|credential|jwt|bearer|^sig$",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_QUOTED = r"\"[^\"]*\"|'[^']*'"
# Each finds a name and its value: a word that is one option, an option, a header, and an assignment.
_NAMED = (
    re.compile(r"^(--?[\w.-]+)=(.+)", re.DOTALL),
    re.compile(rf"(?<!\S)(--?[\w.-]+)\s+(?!--)({_QUOTED}|\S+)"),
    re.compile(r"(?<![^\s'\"{,])([\w-]+)\"?: +([^'\"\n]+|\"[^\"]*\")"),
    re.compile(rf"(?<![\w.-])([\w.-]+)=({_QUOTED}|[^&\s]+)"),
)
_FILLED_LATER = re.compile(r"(\$\{[A-Za-z_]\w*\}|\{[A-Za-z_][\w.-]*(?::\w+){0,2}\})")
_SCHEME = re.compile(r"(?:bearer|basic|token|digest|api-?key)\s+", re.IGNORECASE)


def _take_out(text: str, name: str) -> tuple[str, list[str]]:
    """The text with what looks like a secret masked, and the parts that were. Placeholders and variables stay."""
    taken: list[str] = []

    def hide(value: str) -> str:
        parts = _FILLED_LATER.split(value)
        for place in range(0, len(parts), 2):
            if len(parts) == 1 or (re.search(r"\w", parts[place]) and not _SCHEME.fullmatch(parts[place])):
                taken.append(parts[place])
                parts[place] = MASK
        return "".join(parts)

    def hide_named(match: re.Match[str]) -> str:
        return match.string[match.start() : match.start(2)] + (
            hide(match[2]) if SENSITIVE.search(match[1]) else match[2]
        )

    if SENSITIVE.search(name):
        return hide(text), taken
    text = _URL_LOGIN.sub(lambda match: hide(match[0]), text)
    taken += [login.partition(":")[2] for login in taken]
    for pattern in _NAMED:
        text = pattern.sub(hide_named, text)
    return text, taken


def conceal(text: str, name: str = "") -> str:
    """Masks what looks like a secret typed in place: a URL's login, or the value of a name such as `api_key`."""
    return _take_out(text, name)[0]


def typed_secrets(text: str, name: str = "") -> list[str]:
    """The values that `conceal` hides, and each one's parts, since a target may echo one cookie of several."""
    found: dict[str, None] = {}
    for part in _take_out(text, name)[1]:
        value = _SCHEME.sub("", part).strip(" \"';")
        found |= dict.fromkeys([value, value.rpartition(" ")[2], *re.findall(r"=\"?([^\s;,\"]+)", value)])
    return list(found)


def secret_name(header: str) -> str:
    """Any header may carry a secret, except for a few plain ones."""
    plain = ("accept", "accept-encoding", "accept-language", "connection", "content-type", "host", "user-agent")
    return header if header.lower() in plain else "secret"


def with_flags(words: list[str]) -> list[tuple[str, str]]:
    """Each word of a command, behind the flag whose value it is."""
    flags = ["", *(word if re.fullmatch(r"-[\w.-]+", word) else "" for word in words)]
    return [("" if word.startswith("--") else flag, word) for flag, word in zip(flags, words, strict=False)]
