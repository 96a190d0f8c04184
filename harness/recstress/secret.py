"""Secrets: taken from the environment, and kept out of all that a run writes or prints."""

import base64
import hashlib
import html
import json
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from recstress.errors import Refusal

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
MASK = "***"
_SHORTEST = 4  # masking shorter values would garble ordinary text
_PIECE = 8  # so that a secret which the target cut short or wrapped is still caught
_LONGEST_KIB = 32  # more than servers allow in a header; the time and memory for masking grow with it
_MOST_PASSING = 150_000  # pieces from one source; a hook may mint a new token for every message
_FEWEST_PASSING = 3  # secrets from one source, however long
_ANY_HEADER = "secret, perhaps"  # stands for the name of a header that does not say so
_WORD = r"(?:[A-Z]?[a-z]{2,16}|[A-Z]{2,16})"


def _common_forms(secret: str) -> set[str]:
    raw = os.fsencode(secret)
    in_json = json.dumps(secret)[1:-1]
    return {secret, quote(raw, safe=""), quote_plus(raw), in_json, in_json.replace("/", "\\/")}


def _base64_forms(secret: str) -> set[str]:
    """Base64 differs with the value's place, and at its ends with its neighbours."""
    raw = os.fsencode(secret)
    forms = set()
    for shift in range(3):
        # Only these characters have all their 6 bits from the value.
        start = (shift * 8 + 5) // 6
        end = (shift + len(raw)) * 8 // 6
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            forms.add(encode(bytes(shift) + raw).decode()[start:end])
    return forms


def _rare_forms(secret: str) -> Iterator[str]:
    in_url = quote(os.fsencode(secret), safe="")
    in_json = json.dumps(secret)[1:-1]
    in_html = html.escape(secret)
    yield in_html
    yield re.sub("%..", lambda match: match[0].lower(), in_url)
    yield re.sub("[&<>]", lambda match: f"\\u{ord(match[0]):04x}", in_json)
    yield from (in_html.replace("&#x27;", apostrophe) for apostrophe in ("&#39;", "&#039;", "&apos;"))
    numbered = in_html.replace("&#x27;", "&#39;").replace("&quot;", "&#34;")
    yield from (numbered, numbered.replace("+", "&#43;"), html.escape(secret, quote=False))
    for entity in ("&#{:d};", "&#x{:x};", "&#x{:X};"):
        yield "".join(each if each.isalnum() else entity.format(ord(each)) for each in secret)


def check_length(secret: str, what: str = "a secret") -> None:
    if len(secret) > _LONGEST_KIB * 1024:
        raise Refusal(f"{what} has {len(secret):,} characters, and a secret may have at most {_LONGEST_KIB} KiB")


def _cut(forms: Iterable[str], step: int = 1) -> list[str]:
    pieces: list[str] = []
    for form in forms:
        pieces += [form[start : start + _PIECE] for start in range(0, len(form) - _PIECE, step)]
        pieces.append(form[-_PIECE:])
    return pieces


def _pieces_of(secret: str, quickly: bool = False) -> list[str]:
    """Of the ways in which a server may write a value that it echoes. `quickly` is for the send loop."""
    check_length(secret)
    if len(secret) < _SHORTEST:
        return []
    if quickly:
        return _cut(_common_forms(secret)) + _cut(_base64_forms(secret), _PIECE)
    return _cut({*_common_forms(secret), *_base64_forms(secret), *_rare_forms(secret)})


def _variable(name: str) -> str:
    value = os.environ.get(name, "").strip()
    check_length(value, f"the environment variable {name}")
    return value


class _Passing:
    """The pieces of the latest secrets from one source."""

    def __init__(self) -> None:
        self._secrets: deque[list[str]] = deque()
        self._size = 0

    def add(self, pieces: list[str]) -> list[str]:
        """Returns those that are now too old."""
        self._secrets.append(pieces)
        self._size += len(pieces)
        forgotten: list[str] = []
        while self._size - len(forgotten) > _MOST_PASSING and len(self._secrets) > _FEWEST_PASSING:
            forgotten += self._secrets.popleft()
        self._size -= len(forgotten)
        return forgotten


class Secrets:
    """Expands `${NAME}`, remembers what it handed out, and masks that in any text."""

    def __init__(self) -> None:
        self._pieces: Counter[str] = Counter()  # how often each occurs in the secrets that are known
        self._lengths: frozenset[int] = frozenset()
        self._lasting: set[str] = set()
        self._passing: dict[object, _Passing] = {}  # by source
        # Of the scenario's values, those that a name such as `password` marks, and those that only might be secret.
        self._named: set[str] = set()
        self._doubtful: set[str] = set()
        self._changes = 0
        self._anchors = (0, set[str]())  # with the number of changes after which they were found

    def expand(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            found = _variable(match[1])
            if not found:
                raise Refusal(
                    f"the scenario uses {match[0]}, but the environment variable {match[1]} is empty or not set"
                )
            self.add(found)
            return found

        return VARIABLE.sub(value, text)

    def learn(self, text: str, name: str = "") -> None:
        """Remembers what is typed in a text under that name, and each `${NAME}` in it that is set on this host."""
        variables = list(map(_variable, VARIABLE.findall(text)))
        typed = typed_secrets(text, name)
        for secret in (*variables, *typed):
            self.add(secret)
        marked = name != _ANY_HEADER and SENSITIVE.search(name)
        if marked or SENSITIVE.search(text) or _URL_LOGIN.search(text) or _SCHEME.match(text):
            self._named.update(variables, typed)
        else:
            self._doubtful.update(variables, _take_out(text, name).taken)

    def add(self, secret: str, passing: bool = False) -> None:
        """A `passing` one is one of very many. It is known only in its commonest forms, and only for a while."""
        if passing:
            self._add_passing(_pieces_of(secret, quickly=True), None)
        elif secret not in self._lasting:
            self._remember(_pieces_of(secret))
            self._lasting.add(secret)

    def add_token(self, token: str, source: object) -> None:
        """It is known in every form, until later ones from the same source have long replaced it."""
        self._add_passing(_pieces_of(token), source)

    def _add_passing(self, pieces: list[str], source: object) -> None:
        self._remember(pieces)
        if source not in self._passing:
            self._passing[source] = _Passing()
        counts = self._pieces
        for piece in self._passing[source].add(pieces):
            left = counts[piece] - 1
            if left > 0:
                counts[piece] = left
            else:
                counts.pop(piece)

    def _remember(self, pieces: list[str]) -> None:
        self._lengths |= set(map(len, pieces))
        self._pieces.update(pieces)
        self._changes += 1

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def mask(self, text: str) -> str:
        return self._replace(text, lambda _: MASK)

    def disguise(self, text: str, key: bytes) -> str:
        """Like `mask`, but texts that differ still do, since each mask has a hash of what it hides.

        The hash takes the key, so that it cannot confirm a guess. That of a doubtful value, such as a tenant's name
        at the start of every id, takes none, so that two runs can be compared.
        """

        def tagged(hidden: str) -> str:
            named = any(hidden in each for each in self._named)
            doubtful = not named and any(hidden in each for each in self._doubtful)
            data = hidden.encode(errors="backslashreplace")
            return MASK + hashlib.blake2b(data, digest_size=8, key=b"" if doubtful else key).hexdigest()

        return self._replace(text, tagged)

    def _replace(self, text: str, mask_for: Callable[[str], str]) -> str:
        written: list[str] = []
        position = 0
        for start, end in self._spans(text):
            hidden = text[start:end]
            if not self._is_plain_word(hidden):
                written += [text[position:start], mask_for(hidden)]
                position = end
        return "".join(written) + text[position:]

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """Where the text has pieces of secrets. Those that touch are joined."""
        pieces = self._pieces
        if not pieces:
            return []
        starts = range(len(text)) if len(text) < len(pieces) else self._suspects(text)
        found = [
            (start, min(start + size, len(text)))
            for size in self._lengths
            for start in starts
            if text[start : start + size] in pieces
        ]
        spans: list[tuple[int, int]] = []
        span_start = span_end = -1
        for start, end in sorted(found):
            if start <= span_end:
                span_end = max(span_end, end)
                spans[-1] = (span_start, span_end)
            else:
                span_start, span_end = start, end
                spans.append((start, end))
        return spans

    def _is_plain_word(self, found: str) -> bool:
        """Whether it is just a word that also occurs in a longer value, as `fallback` does in `recs-fallback-test`.

        A few characters around the word may match by chance. In a named secret it must be a whole word, and no more
        than half of the secret.
        """
        word = max(re.findall(_WORD, found[:100]), key=len, default="")
        if not word or len(found) - len(word) >= _SHORTEST:
            return False
        doubtful = [each for each in self._doubtful if found in each]
        named = [each for each in self._named if found in each]
        if found in doubtful or not (doubtful or named):
            return False
        return all(2 * len(found) <= len(each) and word in re.split("[^A-Za-z0-9]", each) for each in named)

    def _suspects(self, text: str) -> Iterable[int]:
        """The places at which a piece may start. Each piece holds an anchor, and those are few and quick to find."""
        changes, anchors = self._anchors
        if changes != self._changes:
            changes = self._changes  # read first, as another thread may add a token meanwhile
            anchors = set()
            for piece in list(self._pieces):
                if anchors.isdisjoint(piece[at : at + _SHORTEST] for at in range(len(piece))):
                    anchors.add(piece[-_SHORTEST:])
            self._anchors = changes, anchors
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
# Each finds a name and its value: a word that is one option, an option, a header, JSON, XML, and an assignment.
_NAMED = (
    re.compile(r"^(--?[\w.-]+)=(.+)", re.DOTALL),
    re.compile(rf"(?<!\S)(--?[\w.-]+)\s+(?!--)({_QUOTED}|\S+)"),
    re.compile(r"(?<![^\s'\"{,])([\w-]+)\"?: +([^'\"\n]+|\"[^\"]*\")"),
    re.compile(r'"([\w-]+)":"([^"]+)'),
    re.compile(r"<([\w:-]+)>([^<]+)"),
    re.compile(rf"(?<![\w.-])([\w.-]+)=({_QUOTED}|[^&\s]+)"),
)
_FILLED_LATER = re.compile(r"(\$\{[A-Za-z_]\w*\}|\{[A-Za-z_][\w.-]*(?::\w+){0,2}\})")
_SCHEME = re.compile(r"(?:bearer|basic|token|digest|api-?key)\s+", re.IGNORECASE)


class _TakenOut(NamedTuple):
    masked: str
    taken: list[str]


def _take_out(text: str, name: str) -> _TakenOut:
    """The text with what looks like a secret masked, and the pieces that were. Placeholders and variables stay."""
    taken: list[str] = []

    def hide(value: str) -> str:
        pieces = _FILLED_LATER.split(value)
        for place in range(0, len(pieces), 2):  # the others are placeholders and variables
            piece = pieces[place]
            if len(pieces) == 1 or (re.search(r"\w", piece) and not _SCHEME.fullmatch(piece)):
                taken.append(piece)
                pieces[place] = MASK
        return "".join(pieces)

    def hide_named(match: re.Match[str]) -> str:
        its_name, value = match.groups()
        before_value = match.string[match.start() : match.start(2)]
        return before_value + (hide(value) if SENSITIVE.search(its_name) else value)

    if SENSITIVE.search(name):
        return _TakenOut(hide(text), taken)
    text = _URL_LOGIN.sub(lambda match: hide(match[0]), text)
    for login in list(taken):
        _, _, password = login.partition(":")
        taken.append(password)
    for pattern in _NAMED:
        text = pattern.sub(hide_named, text)
    return _TakenOut(text, taken)


def conceal(text: str, name: str = "") -> str:
    """Masks what looks like a secret typed in place: a URL's login, or the value of a name such as `api_key`."""
    return _take_out(text, name).masked


def typed_secrets(text: str, name: str = "") -> list[str]:
    """The values that `conceal` hides, and the values within each, since a target may echo one cookie of several."""
    found: list[str] = []
    for piece in _take_out(text, name).taken:
        value = _SCHEME.sub("", piece).strip(" \"';")
        last_word = value.split(" ")[-1]
        assigned = re.findall(r"=\"?([^\s;,\"]+)", value)
        found += [value, last_word, *assigned]
    return list(dict.fromkeys(found))


def secret_name(header: str) -> str:
    """Any header may carry a secret, except for a few plain ones."""
    plain = ("accept", "accept-encoding", "accept-language", "connection", "content-type", "host", "user-agent")
    if header.lower() in plain or SENSITIVE.search(header):
        return header
    return _ANY_HEADER


def with_flags(words: list[str]) -> list[tuple[str, str]]:
    """Each word of a command, behind the flag whose value it is."""
    pairs = []
    flag = ""
    for word in words:
        pairs.append(("" if word.startswith("--") else flag, word))
        flag = word if re.fullmatch(r"-[\w.-]+", word) else ""
    return pairs
