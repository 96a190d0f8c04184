"""Email addresses, which many logs use as user ids. Reports go into pull requests, so only the records may hold one."""

import hashlib
import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
_ADDRESS = re.compile(r"(?<![\w.+%'-])[\w.+%'-]+(?:@|%40)(?:[\w-]+\.)+[^\W\d_]{2,}")


def addresses_in(text: str) -> set[str]:
    return set(_ADDRESS.findall(text))


def stand_in(address: str) -> str:
    """The same in every run, so that an owner can follow one user. It is too short to tell a stranger who that is."""
    return f"email-{hashlib.sha256(address.encode(errors='replace')).hexdigest()[:6]}"


def without_addresses(content: T, kept: Collection[str] = ()) -> T:
    """A copy of a text, or of structs, dicts and lists of them, with a stand-in for each address but those `kept`."""

    def replaced(match: re.Match[str]) -> str:
        return match[0] if match[0] in kept else stand_in(match[0])

    def walk(value: Any) -> Any:
        if type(value) is str:
            return _ADDRESS.sub(replaced, value) if "@" in value or "%40" in value else value
        if type(value) is list:
            return list(map(walk, value))
        if type(value) is dict:
            return {walk(key): walk(entry) for key, entry in value.items()}
        if isinstance(value, msgspec.Struct):
            return type(value)(**{name: walk(entry) for name, entry in msgspec.structs.asdict(value).items()})
        return value

    return walk(content)  # type: ignore[no-any-return]
