"""Which call takes each recorded request, and the ids in it. The matches become one query over a batch."""

import re
from typing import NamedTuple
from urllib.parse import quote

import pyarrow as pa

from recstress.logs.files.database import compute, literal
from recstress.scenario.match import ANYTHING, BRACES, FIELDS, Entry, Match

NO_CALL = -1
_COLUMNS = {"query": "pairs", "form": "body"}


def _spellings(text: str) -> str:
    """A pattern for a text as it is typed, or as clients escape it in a URL."""
    forms = dict.fromkeys([text, quote(text, safe="/:@!$&'()+,;=%"), quote(text, safe="/%")])
    return f"(?:{'|'.join(map(re.escape, forms))})"


def _path_pattern(path: str) -> str:
    """It has a group for each placeholder."""
    pattern = ""
    for piece in re.split(r"(\{\w+\}|\*)", path):
        if piece == ANYTHING:
            pattern += "[^/]+"
        elif BRACES.fullmatch(piece):
            pattern += "([^/]+)"
        else:
            pattern += _spellings(piece)
    return literal(f"^{pattern}$")


def _decoded(text: str) -> str:
    return f"coalesce(try(url_decode({text})), {text})"


def _pair_pattern(entry: Entry) -> str:
    (name,) = entry.keys
    return literal(rf"(?:^\??|&){_spellings(name)}=([^&]*)")


def _pointer(entry: Entry) -> str:
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in entry.keys))


def _value(entry: Entry) -> str:
    if entry.where == "json":
        return f"try(json_extract_string(body, {_pointer(entry)}))"
    return _decoded(f"replace(regexp_extract({_COLUMNS[entry.where]}, {_pair_pattern(entry)}, 1), '+', ' ')")


def _fits(entry: Entry) -> str:
    """A name that must have a certain value may stand only once, since servers differ on which of two they take."""
    is_open = entry.field or entry.value == ANYTHING
    if entry.where == "json":
        if is_open:
            return f"try(json_exists(body, {_pointer(entry)}))"
        return f"{_value(entry)} = {literal(entry.value)}"
    column = _COLUMNS[entry.where]
    if is_open:
        return f"regexp_matches({column}, {_pair_pattern(entry)})"
    once = f"len(regexp_extract_all({column}, {_pair_pattern(entry)})) = 1"
    return f"{once} and {_value(entry)} = {literal(entry.value)}"


def _condition(match: Match) -> str:
    """A request whose body the log lacks fits here, so that it is left out for that reason."""
    conditions = ["true"]
    for entry in match.entries:
        if entry.field != "limit":
            conditions.append(_fits(entry) if entry.where == "query" else f"(body = '' or {_fits(entry)})")
    route = f"method = '{match.method}' and regexp_matches(path, {_path_pattern(match.path)})"
    return f"if({route}, {' and '.join(conditions)}, false)"


def _field(match: Match, field: str) -> str:
    in_path = BRACES.findall(match.path)
    if field in in_path:
        return _decoded(f"regexp_extract(path, {_path_pattern(match.path)}, {in_path.index(field) + 1})")
    (entry,) = (entry for entry in match.entries if entry.field == field)
    return f"coalesce({_value(entry)}, '')"


class Matched(NamedTuple):
    calls: pa.Array  # for each request, the place of the first match that it fits, or NO_CALL
    ids: dict[str, pa.Array]  # by each field that some match finds; null where the request's own match does not


def matched(matches: list[Match], requests: dict[str, pa.Array]) -> Matched:
    cases = " ".join(f"when {_condition(match)} then {place}" for place, match in enumerate(matches))
    columns = ['"call"']
    for field in FIELDS:
        ways = [
            f"when {place} then {_field(each, field)}" for place, each in enumerate(matches) if field in each.fields
        ]
        if ways:
            columns.append(f'case "call" {" ".join(ways)} end as "{field}"')
    query = f'select {", ".join(columns)} from (select *, case {cases} else {NO_CALL} end as "call" from batch)'
    found = compute(
        query, method=requests["method"], path=requests["path"], pairs=requests["query"], body=requests["body"]
    )
    ids = {name: found[name].combine_chunks() for name in found.column_names}
    return Matched(ids.pop("call"), ids)
