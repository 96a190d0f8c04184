"""Personal data in the user's files. Reports go into pull requests, so they may hold none.

Many logs use email addresses as user ids. Those stay in the data files of a run folder.
"""

import hashlib
import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
_ADDRESS = re.compile(r"(?<![\w.+%'-])[\w.+%'-]+(?:@|%40)(?:[\w-]+\.)+[^\W\d_]{2,}")
_TOKEN = re.compile(r"(?=[A-Z+/=]*\d)(?=[\d+/=]*[A-Z])[A-Z\d+/=]{20}|[\dA-F]{8}(-[\dA-F]{4}){3}", re.IGNORECASE)
_OF_A_PERSON = re.compile(
    r"^name$|\b(first|last|given|family|middle|maiden|full|real|display|screen|user|customer|nick|sur|fore) ?name$"
    r"|\b(vorname|nachname|pr[eé]nom|nom|nombre|apellidos?|(voor|achter)?naam)$"
    r"|\b(e ?mail|phone|telephone|mobile|ip|address|street|zip|postal|postcode|ssn|iban|card)( (number|no|code|\d))?$"
    r"|birth|\b(dob|lat|latitude|lon|lng|longitude)$"
)


def words_of(name: str) -> list[str]:
    """Of a column's name, such as firstName or FIRST_NAME."""
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def tells_of_a_person(column: str) -> bool:
    """By its name, whether a column of users says who someone is, or where they live."""
    words = words_of(column.rpartition(".")[2])
    is_a_flag = words[:1] in (["is"], ["has"])
    return not is_a_flag and bool(_OF_A_PERSON.search(" ".join(words)))


def looks_private(value: str) -> bool:
    """Whether it holds an email address, or what may be a token."""
    return bool(_ADDRESS.search(value) or _TOKEN.search(value))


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
