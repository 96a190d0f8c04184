"""What a name and its value in a pasted request clearly are: an id, the limit, or a secret."""

import re
from collections.abc import Sequence

from recstress.logs.events.table_log import COLUMNS
from recstress.logs.requests.credentials import names_a_credential
from recstress.logs.tables.columns import plain

Names = Sequence[str]  # of a value, after those of the objects that it is in

_NAMES = {
    "user": COLUMNS["user"],
    "item": [name for name in COLUMNS["item"] if name != "page"],
    "limit": ["limit", "top_k", "top_n", "num_results", "max_results", "page_size", "per_page", "max_recommendations"],
    "session": ["session", "session_id"],
    "request_id": ["request_id", "correlation_id", "idempotency_key"],
    "history": ["history", "seen", "viewed", "recent_items", "recently_viewed"],
    "candidates": ["candidates", "candidate_ids"],
}
_FIELD_OF = {plain(name): field for field, names in _NAMES.items() for name in names}
# These are the limit only at the top, or in an object of settings. Elsewhere they measure something else.
_SHORT_LIMITS = ("n", "k", "count", "size")
_SETTINGS = ("page", "paging", "pagination", "params", "parameters", "options", "variables")
_ID_IN_PATH = re.compile(r"(?!v\d|top\d)(?:[A-Za-z]{0,2}|[A-Z]+|(?i:user|item|sku|prod(?:uct)?))[-_]?\d[\dA-Z_-]*")
_HEX = re.compile(r"(?=.*\d)[\da-f-]{16,}", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[^\W_]{12})[\w+/=.~-]{16,}")
# A JSON Web Token, a key with its maker's prefix, and a long run of digits and letters of both cases.
_KEY = re.compile(
    r"eyJ[\w-]{8,}\.[\w.-]{8,}|(?:[spr]k[-_]|AIza|AKIA|gh[ps]_)[\w-]{16,}"
    r"|(?=(?:.*?\d){3})(?=(?:.*?[a-z]){4})(?=(?:.*?[A-Z]){4})[^\W_]{24,}"
)
_LOGIN_WORD = re.compile(r"pass|pw|sid|(session|sess)_?id|session")


def _words(names: Names) -> list[str]:
    """`page[size]` is `size` in the object `page`, and a header's X- says nothing."""
    return [plain(word) for name in names for word in re.findall(r"[^\[\].]+", re.sub("^[Xx]-", "", name))]


def field_named(names: Names) -> str | None:
    """In {"user": {"id": 17}}, 17 is a user."""
    *outer, last = _words(names) or [""]
    if last in _SHORT_LIMITS:
        return "limit" if not outer or outer[-1] in _SETTINGS else None
    if last == "id" and outer:
        return _FIELD_OF.get(outer[-1] + last)
    return _FIELD_OF.get(last)


def is_value_of(field: str, name: str, value: str) -> bool:
    """`product=app` may name the caller, so without `id` in its name an item needs a digit."""
    if field == "limit":
        return bool(re.fullmatch(r"[1-9]\d{0,3}|10000", value, re.ASCII))
    if field == "item" and not plain(name).endswith(("id", "sku")):
        return bool(re.search(r"\d|\$\{", value))
    return not re.search(r"[\s,]", value)


def field_before(part: str) -> str | None:
    """In /users/17/recs, what follows `users` is a user."""
    field = _FIELD_OF.get(plain(part).removesuffix("s").replace("similar", "item"))
    return field if field in ("user", "item") else None


def is_id_in_path(part: str) -> bool:
    """Not so v2, top10 or user2item."""
    return bool(_ID_IN_PATH.fullmatch(part) or _HEX.fullmatch(part))


def is_secret(name: str, value: str, in_body: bool) -> bool:
    """A `key` in a body is mostly a filter's or a sort's, so there its value has to speak for it too."""
    last = "".join(_words([name])[-1:])
    if names_a_credential(name) or _LOGIN_WORD.fullmatch(last):
        return True
    if last == "key" and not in_body:
        return True
    if last.endswith("key") and _RANDOM.fullmatch(value):
        return True
    return not last.endswith(("id", "ids", "cursor", "token")) and bool(_KEY.fullmatch(value))


def is_secret_header(name: str, value: str) -> bool:
    """A header holds no filter, and seldom a long random value that is neither a key nor named as an id."""
    if re.search("key$|auth(?!or)|token|sess|csrf|xsrf", name, re.IGNORECASE) or is_secret(name, value, in_body=False):
        return True
    return looks_random(value) and not re.search("id$|trace|version|hash", name, re.IGNORECASE)


def looks_random(value: str) -> bool:
    return bool(_RANDOM.fullmatch(value))
