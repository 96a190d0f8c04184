"""A target from one request to it: its secrets become variables, and its ids placeholders."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from recstress.cli.curl import Curl
from recstress.cli.starter import toml_key, toml_value
from recstress.errors import Refusal
from recstress.logs.events.event_log import COLUMNS
from recstress.logs.tables.columns import plain
from recstress.protocols.codec import parse
from recstress.scenario.placeholders import FIELDS, split
from recstress.scenario.read import check
from recstress.secret import SENSITIVE, VARIABLE, conceal

_URL = re.compile(r"(\w+://)?(?:([^/?#]*)@)?([^/?#]*)([^?#]*)\??([^#]*)")
_DROPPED = re.compile(
    r"sec-.*|content-length|transfer-encoding|connection|accept-encoding|priority|if-.*|te", re.IGNORECASE
)
_SCHEME = re.compile(r"(?:(?:bearer|basic|token|api-?key) +)?", re.IGNORECASE)
_TOKEN_LIKE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[^\W_]{12})[\w+=.~-]{20,}")
_SESSION = re.compile(r"sess|csrf|xsrf", re.IGNORECASE)
_NAMES = {
    "user": COLUMNS["user"],
    "item": [name for name in COLUMNS["item"] if name != "page"],
    "limit": ["limit", "n", "k", "count", "size", "top_k", "top_n", "num_results", "max_results", "page_size"],
    "session": ["session", "session_id"],
    "request_id": ["request_id", "x_request_id", "correlation_id", "x_correlation_id"],
    "history": ["history", "seen", "viewed", "recent_items", "recently_viewed"],
    "candidates": ["candidates", "candidate_ids"],
}
_FIELD_OF = {plain(name): field for field, names in _NAMES.items() for name in names}
_OUTLINE = """\
seed = 1
deadline = "100ms"

[load]
rate = 20  # requests a second
duration = "10s"

# Without these, users and items are made up.
# [world]
# users = "users.csv"
# catalogue = "items.csv"

[[targets]]
{target}

[targets.recommend]
{call}  # a guess; `recstress check` suggests one from the reply
"""


class _Rewriter:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}  # by name, where its value stood
        self.notes: list[str] = []
        self.fields: set[str] = set()

    def variable(self, name: str, place: str) -> str:
        variable = stem = "TARGET_" + re.sub(r"[^A-Z0-9]+", "_", name.upper().removeprefix("X-"))[:40].strip("_")
        number = 1
        while variable in self.variables:
            variable = f"{stem}_{(number := number + 1)}"
        self.variables[variable] = place
        return f"${{{variable}}}"

    def placeholder(self, field: str, options: str = "") -> str:
        self.fields.add(field)
        return f"{{{field}{options}}}"

    def value(self, name: str, value: Any, place: str, typed: bool = False, secret: bool = False) -> Any:
        """`typed` is for JSON, where "17" is not 17."""
        field, secret = _FIELD_OF.get(plain(name)), secret or bool(SENSITIVE.search(name))
        if isinstance(value, dict):
            self.notes += [f"TOML has no null, so {key} is left out." for key, part in value.items() if part is None]
            return {
                key: self.value(name if key == "id" else key, part, place, typed, secret)
                for key, part in value.items()
                if part is not None
            }
        if isinstance(value, list):
            if field in ("history", "candidates") and all(type(each) in (int, str) for each in value):
                return self.placeholder(field, f":{len(value) or 20}" + ":text" * any(type(e) is str for e in value))
            if None in value:
                raise Refusal(f"--from-curl: TOML has no null, and {name or 'the body'} holds one; take it out")
            return [self.value("", each, place, typed, secret) for each in value]
        if isinstance(value, bool) or value == "" or (VARIABLE.search(str(value)) and conceal(value, name) == value):
            return value
        if isinstance(value, str) and conceal(value) != value:  # a secret within it, as in a URL
            secret |= "{" not in value
            self.notes += [f"{name} may hold a secret; if so, put ${{NAME}} in its place."] * (not secret)
        if field and field not in ("history", "candidates") and (field != "limit" or str(value).isdecimal()):
            return self.placeholder(
                field, ":text" * (typed and isinstance(value, str) and field in ("user", "item", "limit"))
            )
        if secret or _SESSION.search(name) or _TOKEN_LIKE.fullmatch(str(value)):
            scheme = (_SCHEME.match(str(value)) or [""])[0]
            called = "token" if name.lower() == "authorization" or not name else name
            return scheme + self.variable(
                called, f"{place} {name}".strip() + f", after {scheme.strip()}" * bool(scheme)
            )
        return _as_plain_text(value) if isinstance(value, str) else value

    def path(self, path: str) -> str:
        """In /users/17/recs, 17 is a user."""
        steps = path.split("/")
        for at in range(1, len(steps)):
            field = _FIELD_OF.get(plain(steps[at - 1]).removesuffix("s").replace("similar", "item"))
            if field in ("user", "item") and re.search(r"\d", steps[at]) and "{" not in steps[at]:
                steps[at] = self.placeholder(field)
            elif any(map(_TOKEN_LIKE.fullmatch, re.findall(r"[^\W_]+", steps[at]))):
                steps[at] = self.variable("path_key", "the path")
            else:
                steps[at] = _as_plain_text(steps[at])
        return "/".join(steps) or "/"

    def pairs(self, text: str, place: str) -> dict[str, Any]:
        pairs = parse_qsl(text, keep_blank_values=True)
        if len(dict(pairs)) < len(pairs):
            self.notes.append(f"A name occurs twice in the {place}, and only its last value is kept.")
        return {name: self.value(name, value, f"the {place}'s") for name, value in dict(pairs).items()}


def _as_plain_text(text: str) -> str:
    """A placeholder that the user has put in stays one."""
    return "".join(
        part if isinstance(part, str) else ("{%s}" if part.name in FIELDS or part.source else "{{%s}}") % "".join(part)
        for part in split(text)
    )


def _lines(table: dict[str, Any]) -> str:
    return "\n".join(
        f"{toml_key(key)} = {toml_value(value)}"
        for key, value in table.items()
        if value not in (None, {}) or (key, value) == ("json", {})
    )


def from_curl(curl: Curl) -> tuple[str, list[str]]:
    """A scenario, and notes. No secret of the command is in either."""
    rewriter, parts = _Rewriter(), _URL.match(curl.url)
    assert parts
    scheme, login, host, path, query = (part or "" for part in parts.groups())
    if login := curl.login or unquote(login):
        halves = zip(("user", "password"), login.split(":", 1), strict=False)
        login = (
            ":".join(
                half if VARIABLE.search(half) or not half else rewriter.variable(name, f"the login's {name}")
                for name, half in halves
            )
            + "@"
        )
    headers = {
        name: rewriter.value(name, value, "the header")
        for name, value in curl.headers.items()
        if not _DROPPED.fullmatch(name) and (name.lower(), value) != ("content-type", "application/json")
    }
    call = {"method": curl.method, "path": rewriter.path(path), "query": rewriter.pairs(query, "query")}
    if curl.body and (content := parse(curl.body.encode(errors="replace"))[0]) is not None:
        call["json"] = rewriter.value("", content, "the body's", typed=True)
    elif curl.body and re.fullmatch(r"[\w.%\[\]-]+=[^&]*(&[\w.%\[\]-]+=[^&]*)*", curl.body):
        call["form"] = rewriter.pairs(curl.body, "form")
    elif curl.body:
        raise Refusal("--from-curl: the body is neither JSON nor a form")
    files = {key: str(Path(file).absolute()) for key, file in curl.files.items()}
    target = {"name": "candidate", "url": f"{scheme}{login}{host}", "protocol": "http", "headers": headers, **files}
    graphql = isinstance(body := call.get("json"), dict) and "{" in str(body.get("query"))
    call |= {"expect": "errors == null"} if graphql else {}
    call["items"] = "items[].id"
    check({"targets": [target | {"recommend": call}]}, "--from-curl")
    notes = [
        f"Set {name} in the environment: its value stood in {place}." for name, place in rewriter.variables.items()
    ]
    if rewriter.fields:
        notes.append(f"By their names, these became placeholders: {', '.join(sorted(rewriter.fields))}.")
    if not rewriter.fields & {"user", "item", "history"} and not re.search(r"\{(user|item|history)", json.dumps(call)):
        notes.append("No id was recognised, so every request is the same. Put {user} or {item} where the id stands.")
    return _OUTLINE.format(target=_lines(target), call=_lines(call)), notes + rewriter.notes
