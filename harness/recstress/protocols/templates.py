"""Texts with placeholders, compiled once. A value is escaped for the place where it lands."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any
from urllib.parse import quote

from recstress.plan import rows
from recstress.plan.rows import Row
from recstress.scenario.targets import PLACEHOLDER
from recstress.secret import Secrets
from recstress.taxonomy import CLICK

Part = str | Callable[[Row], str]

_VALUES: dict[str, Callable[[Row], Any]] = {
    "user": itemgetter(rows.USER),
    "item": lambda row: (
        row[rows.DETAIL] if row[rows.KIND] == CLICK and isinstance(row[rows.DETAIL], int | str) else row[rows.ITEM]
    ),
    "publisher": itemgetter(rows.PUBLISHER),
    "limit": itemgetter(rows.LIMIT),
    "time": lambda row: f"{datetime.fromtimestamp(row[rows.TIME_MS] / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}",
    "time_ms": itemgetter(rows.TIME_MS),
    "region": itemgetter(rows.REGION),
    "category": itemgetter(rows.CATEGORY),
}


def in_url(text: str) -> str:
    """Dots are escaped in "." and "..", which a server would take for steps in the path."""
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


def in_header(text: str) -> str:
    return re.sub(r"[^ -$&-~]+", lambda match: quote(match[0]), text)


def in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _filler(name: str, escape: Callable[[str], str]) -> Part:
    value = _VALUES[name]
    return lambda row: str(found) if type(found := value(row)) is int else escape(found)


def text_parts(template: str, literal: Callable[[str], str], escape: Callable[[str], str]) -> list[Part]:
    parts: list[Part] = []
    position = 0
    for match in PLACEHOLDER.finditer(template):
        parts += literal(template[position : match.start()]), _filler(match[1], escape)
        position = match.end()
    return [*parts, literal(template[position:])]


def json_parts(value: object, secrets: Secrets, text_ids: set[str]) -> list[Part]:
    """A string that is only a placeholder becomes a number, unless the field has text in it or says `:text`."""
    if isinstance(value, dict | list):
        labelled = (
            [(f"{json.dumps(key)}:", part) for key, part in value.items()]
            if isinstance(value, dict)
            else [("", part) for part in value]
        )
        parts: list[Part] = []
        for label, part in labelled:
            parts += ("," if parts else "") + label, *json_parts(part, secrets, text_ids)
        return ["{", *parts, "}"] if isinstance(value, dict) else ["[", *parts, "]"]
    if not isinstance(value, str):
        return [json.dumps(value)]
    alone = PLACEHOLDER.fullmatch(value)
    if alone and not alone[2] and alone[1] not in (*text_ids, "time"):
        return [_filler(alone[1], json.dumps)]
    return ['"', *text_parts(value, lambda text: in_json(secrets.expand(text)), in_json), '"']


def renderer(parts: list[Part]) -> Callable[[Row], str]:
    layout = "".join(part.replace("%", "%%") if isinstance(part, str) else "%s" for part in parts)
    fillers = [part for part in parts if not isinstance(part, str)]
    return lambda row: layout % tuple([fill(row) for fill in fillers])
