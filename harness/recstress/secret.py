"""Secrets: taken from the environment, and kept out of all that a run writes or prints."""

import json
import os
import re
from urllib.parse import quote, quote_plus

from recstress.errors import Refusal

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
MASK = "***"
_SENSITIVE = re.compile(
    r"auth(?!or$|ors|or_)|token|secret|passw|pwd|key(?!word)|cookie|signature|credential|^sig$", re.IGNORECASE
)
_SHORTEST = 4  # masking shorter values would garble ordinary text
_PIECE = 8  # so that a secret which the target cut short or wrapped is still caught
_MOST_PIECES = 50_000  # a hook may mint a new token for every message


class Secrets:
    """Expands `${NAME}`, remembers what it handed out, and masks that in any text."""

    def __init__(self) -> None:
        self._pieces: dict[str, None] = {}
        self._lengths: set[int] = set()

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

    def add(self, secret: str) -> None:
        if len(secret) < _SHORTEST:
            return
        for form in {secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1].replace("/", "\\/")}:
            size = min(len(form), _PIECE)
            self._lengths.add(size)
            for start in range(len(form) - size + 1):
                self._pieces[form[start : start + size]] = None
        if len(self._pieces) > _MOST_PIECES:
            pieces = list(self._pieces)
            self._pieces = dict.fromkeys(pieces[: _MOST_PIECES // 4] + pieces[-_MOST_PIECES // 2 :])

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def mask(self, text: str) -> str:
        hidden = sorted(
            (start, start + size)
            for size in self._lengths
            for start in range(len(text) - size + 1)
            if text[start : start + size] in self._pieces
        )
        parts: list[str] = []
        position = 0
        for start, end in hidden:
            if start > position or not parts:
                parts += text[position:start], MASK
            position = max(position, end)
        return "".join(parts) + text[position:]


_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_ASSIGNMENT = re.compile(r"([\w.-]+)=([^&\s]+)")


def conceal(text: str, name: str = "") -> str:
    """Masks what looks like a secret typed in place: a URL's login, or the value of a name such as `api_key`."""

    def hide(value: str) -> str:
        return value if VARIABLE.fullmatch(value.split(" ")[-1]) else MASK

    if _SENSITIVE.search(name):
        return hide(text)
    text = _URL_LOGIN.sub(lambda match: hide(match[0]), text)
    return _ASSIGNMENT.sub(lambda m: f"{m[1]}={hide(m[2])}" if _SENSITIVE.search(m[1]) else m[0], text)


def typed_secrets(text: str, name: str = "") -> list[str]:
    """The values that `conceal` hides."""
    if _SENSITIVE.search(name):
        return [text.split(" ")[-1]]
    logins = [login.partition(":")[2] or login for login in _URL_LOGIN.findall(text)]
    return logins + [value for key, value in _ASSIGNMENT.findall(text) if _SENSITIVE.search(key)]


def secret_name(header: str) -> str:
    """Any header may carry a secret, except for a few plain ones."""
    plain = ("accept", "accept-encoding", "accept-language", "connection", "content-type", "host", "user-agent")
    return header if header.lower() in plain else "secret"


def with_flags(words: list[str]) -> list[tuple[str, str]]:
    """Each word of a command, behind the flag whose value it is."""
    flags = ["", *(word if word.startswith("-") and "=" not in word else "" for word in words)]
    return list(zip(flags, words, strict=False))
