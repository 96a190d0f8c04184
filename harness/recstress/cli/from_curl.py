"""A target from one request to it: its secrets become variables, and its ids placeholders."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from recstress.cli.curl_parsing import Curl
from recstress.cli.toml_text import toml_lines
from recstress.errors import Refusal
from recstress.logs.events.table_log import COLUMNS
from recstress.logs.tables.columns import plain
from recstress.protocols.codec import parse
from recstress.scenario.placeholders import FIELDS, LISTS, split
from recstress.scenario.read import check
from recstress.secret import SENSITIVE, VARIABLE, conceal

_URL = re.compile(r"(\w+://)?(?:([^/?#]*)@)?([^/?#]*)([^?#]*)\??([^#]*)")
_DROPPED = re.compile(
    r"sec-.*|content-length|transfer-encoding|connection|accept-encoding|priority|if-.*|te", re.IGNORECASE
)
_SCHEME = re.compile(r"(?:bearer|basic|token|api-?key) +", re.IGNORECASE)
_TOKEN_LIKE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[^\W_]{12})[\w+=.~-]{20,}")
_FORM = re.compile(r"[\w.%\[\]-]+=[^&]*(&[\w.%\[\]-]+=[^&]*)*")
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
        stem = "TARGET_" + re.sub(r"[^A-Z0-9]+", "_", name.upper().removeprefix("X-"))[:40].strip("_")
        variable, number = stem, 1
        while variable in self.variables:
            number += 1
            variable = f"{stem}_{number}"
        self.variables[variable] = place
        return f"${{{variable}}}"

    def placeholder(self, field: str, options: str = "") -> str:
        self.fields.add(field)
        return f"{{{field}{options}}}"

    def value(self, name: str, value: Any, place: str, typed: bool = False, secret: bool = False) -> Any:
        """`typed` is for JSON, where "17" is not 17."""
        if SENSITIVE.search(name):
            secret = True
        if isinstance(value, dict):
            return self._object(name, value, place, typed, secret)
        if isinstance(value, list):
            return self._list(name, value, place, typed, secret)
        return self._scalar(name, value, place, typed, secret)

    def _object(self, name: str, entries: dict[str, Any], place: str, typed: bool, secret: bool) -> dict[str, Any]:
        self.notes += [f"TOML has no null, so {key} is left out." for key, value in entries.items() if value is None]
        rewritten = {}
        for key, value in entries.items():
            if value is not None:
                meaning = name if key == "id" else key  # in {"user": {"id": 17}}, 17 is a user
                rewritten[key] = self.value(meaning, value, place, typed, secret)
        return rewritten

    def _list(self, name: str, values: list[Any], place: str, typed: bool, secret: bool) -> str | list[Any]:
        field = _FIELD_OF.get(plain(name), "")
        if field in LISTS and all(type(each) in (int, str) for each in values):
            options = f":{len(values) or 20}"
            if any(type(each) is str for each in values):
                options += ":text"
            return self.placeholder(field, options)
        if None in values:
            raise Refusal(f"--from-curl: TOML has no null, and {name or 'the body'} holds one; take it out")
        return [self.value("", each, place, typed, secret) for each in values]

    def _scalar(self, name: str, value: Any, place: str, typed: bool, secret: bool) -> Any:
        if isinstance(value, bool) or value == "":
            return value
        if VARIABLE.search(str(value)) and conceal(value, name) == value:  # the user has put in a variable
            return value
        if isinstance(value, str) and conceal(value) != value:  # a secret within it, as in a URL
            if "{" not in value:
                secret = True
            elif not secret:
                self.notes.append(f"{name} may hold a secret; if so, put ${{NAME}} in its place.")

        field = _FIELD_OF.get(plain(name))
        if field and field not in LISTS and (field != "limit" or str(value).isdecimal()):
            as_text = typed and isinstance(value, str) and field in ("user", "item", "limit")
            return self.placeholder(field, ":text" if as_text else "")
        if secret or _SESSION.search(name) or _TOKEN_LIKE.fullmatch(str(value)):
            return self._secret(name, str(value), place)
        return _as_plain_text(value) if isinstance(value, str) else value

    def _secret(self, name: str, value: str, place: str) -> str:
        """A variable in its place. A scheme such as Bearer stays in front."""
        stood_in = f"{place} {name}".strip()
        scheme = ""
        if found := _SCHEME.match(value):
            scheme = found[0]
            stood_in += f", after {scheme.strip()}"
        called = "token" if name.lower() in ("authorization", "") else name
        return scheme + self.variable(called, stood_in)

    def login(self, login: str) -> str:
        """For `user:password`, what stands before the host in a URL."""
        if not login:
            return ""
        halves = []
        for name, half in zip(("user", "password"), login.split(":", 1), strict=False):
            if half and not VARIABLE.search(half):
                halves.append(self.variable(name, f"the login's {name}"))
            else:
                halves.append(half)
        return ":".join(halves) + "@"

    def headers(self, headers: dict[str, str]) -> dict[str, Any]:
        kept = {}
        for name, value in headers.items():
            implied = name.lower() == "content-type" and value == "application/json"
            if not implied and not _DROPPED.fullmatch(name):
                kept[name] = self.value(name, value, "the header")
        return kept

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

    def body(self, body: str) -> dict[str, Any]:
        """The keys of a call that describe it."""
        content, _ = parse(body.encode(errors="replace"))
        if content is not None:
            return {"json": self.value("", content, "the body's", typed=True)}
        if _FORM.fullmatch(body):
            return {"form": self.pairs(body, "form")}
        raise Refusal("--from-curl: the body is neither JSON nor a form")


def _as_plain_text(text: str) -> str:
    """A placeholder that the user has put in stays one."""
    written = []
    for piece in split(text):
        if isinstance(piece, str):
            written.append(piece)
        elif piece.name in FIELDS or piece.source:
            written.append("{" + piece.name + piece.options + "}")
        else:
            written.append("{{" + piece.name + piece.options + "}}")
    return "".join(written)


def _lines(table: dict[str, Any]) -> str:
    """Without the empty tables, but for an empty body, which is sent."""
    given = {key: value for key, value in table.items() if value != {} or key == "json"}
    return toml_lines(given).removesuffix("\n")


def _is_graphql(body: object) -> bool:
    return isinstance(body, dict) and "{" in str(body.get("query"))


def _notes(rewriter: _Rewriter, call: dict[str, Any]) -> list[str]:
    notes = [
        f"Set {name} in the environment: its value stood in {place}." for name, place in rewriter.variables.items()
    ]
    if rewriter.fields:
        notes.append(f"By their names, these became placeholders: {', '.join(sorted(rewriter.fields))}.")
    if not rewriter.fields & {"user", "item", "history"} and not re.search(r"\{(user|item|history)", json.dumps(call)):
        notes.append("No id was recognised, so every request is the same. Put {user} or {item} where the id stands.")
    return notes + rewriter.notes


def from_curl(curl: Curl) -> tuple[str, list[str]]:
    """A scenario, and notes. No secret of the command is in either."""
    url = _URL.match(curl.url)
    assert url
    scheme, url_login, host, path, query = url.groups(default="")
    rewriter = _Rewriter()

    login = rewriter.login(curl.login or unquote(url_login))
    target = {
        "name": "candidate",
        "url": f"{scheme}{login}{host}",
        "protocol": "http",
        "headers": rewriter.headers(curl.headers),
    }
    for key, file in curl.files.items():
        target[key] = str(Path(file).absolute())

    call = {"method": curl.method, "path": rewriter.path(path), "query": rewriter.pairs(query, "query")}
    if curl.body:
        call |= rewriter.body(curl.body)
    if _is_graphql(call.get("json")):
        call["expect"] = "errors == null"
    call["items"] = "items[].id"

    check({"targets": [target | {"recommend": call}]}, "--from-curl")
    return _OUTLINE.format(target=_lines(target), call=_lines(call)), _notes(rewriter, call)
