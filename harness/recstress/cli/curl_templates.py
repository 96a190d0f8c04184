"""The parts of a pasted request as a scenario's templates: its secrets become variables, and its ids placeholders."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_plus

from recstress.cli import curl_evidence as evidence
from recstress.cli.curl_evidence import Names
from recstress.logs.requests.credentials import names_a_credential
from recstress.scenario.placeholders import COLUMNS, FIELDS, LISTS, NAME, as_loop, split
from recstress.secret import VARIABLE

_SCHEME = re.compile(r"(?:bearer|basic|token|api-?key) +", re.IGNORECASE)
_OWN_VARIABLE = re.compile(rf"([A-Za-z_-]+[ =])?{VARIABLE.pattern}")  # perhaps after a scheme, or a cookie's name
# What stands in for a value in a manual, in Postman, or in a script.
_STAND_IN = re.compile(r"\$\{(\w+)\}|\{\{([\w-]+)\}\}|\{([\w-]+)\}|<([\w-]+)>|:(\w+)")
_POSTMAN_VARIABLE = re.compile(r"\{\{([A-Za-z_]\w*)\}\}")
# A name and its value inside a text: in a multipart form, within quotes, in XML, as a pair, and as a URL's password.
_INSIDE = (
    re.compile(r'name="([\w.-]+)"\r?\n\r?\n([^\r\n]+)'),
    re.compile(r'(?<![\w$.-])([\w.-]++)"?(?:=|: ?)"([^"\r\n]+)'),
    re.compile(r"<([\w:.-]+)>([^<\s][^<]*)"),
    re.compile(r'(?<![\w$.-])([\w.-]++)=([^\s&"<;]+)'),
    re.compile(r"://[^/\s:@]*:()([^/\s@]+)(?=@)"),
)
_STRING = r'"(?:[^"\\]|\\.)*+"'
# While a text is put together, a placeholder has these for braces, so that no other brace is taken for one.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_UNQUOTED = "\ufdd2"  # starts a string that stood in JSON without quotes, as a variable may


class _Part(NamedTuple):
    """Of a request."""

    name: str
    is_json: bool = False  # where "17" is not 17


_HEADER, _PATH, _QUERY, _FORM = map(_Part, ("the header", "the path", "the query's", "the form's"))
_BODY = _Part("the body's", is_json=True)


class Templates:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}  # by name, where its value stood
        self.replaced: dict[str, str] = {}  # by field, the pasted value that its placeholder stands for
        self.doubtful: list[str] = []  # the places of values that look random, and stay

    def _variable(self, name: str, place: str) -> str:
        stem = "TARGET_" + re.sub(r"[^A-Z0-9]+", "_", name.upper().removeprefix("X-"))[:40].strip("_")
        variable, number = stem, 1
        while variable in self.variables:
            number += 1
            variable = f"{stem}_{number}"
        self.variables[variable] = place
        return f"${{{variable}}}"

    def _takes(self, field: str, value: str) -> bool:
        """A request has one user, one item and one limit. Another value is somebody or something else."""
        return self.replaced.setdefault(field, value) == value

    def _value(self, names: Names, value: Any, part: _Part, secret: bool = False, several: bool = False) -> Any:
        """`several` is for an entry of a list that has others."""
        name = names[-1] if names else ""
        if isinstance(value, dict | list):
            secret = secret or names_a_credential(name)
        if isinstance(value, dict):
            return {key: self._value([*names, key], each, part, secret, several) for key, each in value.items()}
        if isinstance(value, list):
            field = evidence.field_named(names)
            is_ids = all(type(each) in (int, str) for each in value)
            if field in LISTS and is_ids and not several and self._takes(field, str(value)):
                return _marked(f"{field}:{len(value) or 20}", as_text=any(type(each) is str for each in value))
            return [self._value(names, each, part, secret, several or len(value) > 1) for each in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        text = str(value).removeprefix(_UNQUOTED)
        field = evidence.field_named(names)
        if field == "session" and part is _HEADER:  # there it is more likely a login's
            field = None
        fits = field and field not in LISTS and not several and evidence.is_value_of(field, name, text)
        if field and fits and self._takes(field, text):
            is_string = part.is_json and text == value
            return _marked(field, as_text=is_string and field in ("user", "item", "limit"))
        rewritten = self._text(name, text, part, secret)
        if text == value:
            return rewritten
        return value if rewritten == text else _UNQUOTED + rewritten

    def _text(self, name: str, text: str, part: _Part, secret: bool = False) -> str:
        if part is _HEADER:
            secret = evidence.is_secret_header(name, text)
        if _OWN_VARIABLE.fullmatch(text):
            return text
        if secret or evidence.is_secret(name, text, in_body=part in (_BODY, _FORM)):
            scheme = found[0] if (found := _SCHEME.match(text)) else ""
            place = f"{part.name} {name}".strip() + (f", after {scheme.strip()}" if scheme else "")
            return scheme + self._variable("token" if name.lower() in ("authorization", "") else name, place)
        if evidence.looks_random(text) and not re.search("ids?$", name, re.IGNORECASE) and "-" not in text:
            self.doubtful.append(f"{part.name} {name}".strip())
        return self._without_secrets(_with_own_marked(text), f"{part.name} {name}".strip())

    def _without_secrets(self, text: str, place: str) -> str:
        """Those within it, as in a URL."""

        def replace(match: re.Match[str]) -> str:
            name, value = match[1] or "password", match[2]
            if value.startswith(("$", "{", _OPEN)) or not evidence.is_secret(name, value, in_body=True):
                return match[0]
            return match[0].removesuffix(value) + self._variable(name, f"{place}, as its {name}")

        for pattern in _INSIDE:
            text = pattern.sub(replace, text)
        return text

    def login(self, login: str) -> str:
        """For `user:password`, what stands before the host in a URL."""
        halves = []
        for name, half in zip(("user", "password"), login.split(":", 1), strict=False):
            is_given = half and not VARIABLE.fullmatch(half)
            halves.append(self._variable(name, f"the login's {name}") if is_given else half)
        return ":".join(halves) + "@" if login else ""

    def header(self, name: str, value: str) -> str:
        return _template(self._value([name], with_variables(value), _HEADER))

    def path(self, path: str) -> str:
        parts = path.split("/")
        written = [parts[0]]
        for before, part in pairwise(parts):
            # An id may have an ending, as in 17.json or 17:recommend.
            stem = re.sub(r"(?<=.)(\.json|:\w+)$", "", part)
            field = _field_in_path(before, stem)
            if field and self._takes(field, stem):
                written.append(_marked(field) + part.removeprefix(stem))
            else:
                written.append(self._text("", with_variables(part), _PATH))
        return _template("/".join(written) or "/")

    def query(self, text: str) -> dict[str, str] | str:
        return self._pairs(with_variables(text), _QUERY)

    def form(self, text: str) -> dict[str, str] | str:
        return self._pairs(text, _FORM)

    def _pairs(self, text: str, part: _Part) -> dict[str, str] | str:
        """A table; or, if that would send something else, as for a name that occurs twice, the text."""
        pairs = [pair.partition("=") for pair in text.split("&")] if text else []
        names = [unquote_plus(name) for name, _, _ in pairs]
        table, written = {}, []
        for name, (as_sent, equals, value) in zip(names, pairs, strict=True):
            meant = unquote_plus(value)
            table[name] = self._value([name], meant, part, several=names.count(name) > 1)
            written.append(as_sent + equals + (value if table[name] == meant else _encoded(table[name])))
        if len(table) == len(pairs) and all(equals and _is_encoded(value) for _, equals, value in pairs):
            return {name: _template(value) for name, value in table.items()}
        return _template("&".join(written))

    def body(self, text: str) -> dict[str, Any]:
        """A call's `json`; or its `raw`, for what is no JSON or has what TOML lacks."""
        with suppress(ValueError, RecursionError):
            content = self._value([], _from_json(text), _BODY)
            if _fits_toml(content):
                return {"json": _each_string(content, _template)}
            return {"raw": _template(_as_json(content))}
        with suppress(ValueError, RecursionError):
            lines = [_from_json(line) if line.strip() else line for line in text.split("\n")]
            lines = [line if isinstance(line, str) else _as_json(self._value([], line, _BODY)) for line in lines]
            return {"raw": _template("\n".join(lines))}
        return {"raw": _template(self._without_secrets(_with_own_marked(text), "the body"))}


def with_variables(text: str) -> str:
    """Postman leaves {{name}} for a variable that has no value."""
    return _POSTMAN_VARIABLE.sub(r"${\1}", text)


def _field_in_path(before: str, part: str) -> str | None:
    stand_in = _STAND_IN.fullmatch(part)
    if stand_in and (field := evidence.field_named(["".join(stand_in.groups(""))])) in ("user", "item"):
        return field
    return evidence.field_before(before) if stand_in or evidence.is_id_in_path(part) else None


def _marked(placeholder: str, as_text: bool = False) -> str:
    return _OPEN + placeholder + (":text" if as_text else "") + _CLOSE


def _with_own_marked(text: str) -> str:
    """A placeholder that the user has put in stays one."""
    for piece in set(split(text)):
        if not isinstance(piece, str) and (piece.name in FIELDS or piece.source in COLUMNS):
            name = piece.name + piece.options
            text = re.sub(r"(?<![${])" + re.escape(f"{{{name}}}"), _marked(name), text)
    return text


def _template(text: str) -> str:
    """What is marked becomes a placeholder, and all else that would pass for one is escaped."""
    # Both `split` here and the scenario take one pair of braces off {{name}}.
    text = re.sub(rf"\{{\{{(?:{NAME})(?::\w+)*\}}\}}", r"{{\g<0>}}", text)
    pieces = [piece if isinstance(piece, str) else "{{" + piece.name + piece.options + "}}" for piece in split(text)]
    return "".join(pieces).replace(_OPEN, "{").replace(_CLOSE, "}")


def _encoded(text: str) -> str:
    """For a URL, but for its placeholders and variables."""
    pieces = re.split(rf"({_OPEN}.*?{_CLOSE}|\$\{{\w+\}})", text)
    return "".join(piece if place % 2 else quote(piece, "") for place, piece in enumerate(pieces))


def _is_encoded(value: str) -> bool:
    """Whether a table would send it so. Some servers tell a comma from %2C."""
    bare = re.sub(r"\$?\{[\w:.]+\}", "", value)
    return quote(unquote_plus(bare), "").lower() == bare.replace("+", "%20").lower()


def _from_json(text: str) -> Any:
    def quoted(match: re.Match[str]) -> str:
        return match[0] if match[0].startswith('"') else f'"{_UNQUOTED}{match[0]}"'

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key occurs twice")
        return dict(pairs)

    stand_ins = re.sub(rf"{_STRING}|\$\{{\w+\}}|\{{\{{\w+\}}\}}", quoted, text)
    content = json.loads(stand_ins, object_pairs_hook=refuse_repeats)
    if not isinstance(content, dict | list):
        raise ValueError("neither an object nor a list")
    return content


def _each_string(content: Any, change: Callable[[str], str]) -> Any:
    if isinstance(content, dict):
        return {key: _each_string(value, change) for key, value in content.items()}
    if isinstance(content, list):
        return [_each_string(value, change) for value in content]
    return change(content) if isinstance(content, str) else content


def _fits_toml(content: Any) -> bool:
    if isinstance(content, dict | list):
        entries = content.values() if isinstance(content, dict) else content
        return not as_loop(content) and all(map(_fits_toml, entries))
    if isinstance(content, str):
        return not re.search(f"^{_UNQUOTED}|[\ud800-\udfff]", content)
    return content is not None


def _as_json(content: Any) -> str:
    """As a raw body, in which a placeholder outside quotes has a type of its own."""

    def unquoted(match: re.Match[str]) -> str:
        inner = match[0][1:-1]
        if inner.startswith(_UNQUOTED) or re.fullmatch(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}", inner):
            return with_variables(inner.removeprefix(_UNQUOTED))
        return match[0]

    text = json.dumps(content, ensure_ascii=False).encode(errors="backslashreplace").decode()
    return re.sub(_STRING, unquoted, text)
