"""The top-level keys that say how to read the user's files."""

from typing import Annotated

from pydantic import AfterValidator

from recstress.errors import suggest
from recstress.scenario.units import Settings, Word


def _column(field: str) -> str:
    fields = ("time", "user", "item", "publisher", "kind")
    if field not in fields:
        raise ValueError(f"unknown field {field!r:.60}; {suggest(field, fields)}")
    return field


class LogSettings(Settings):
    columns: dict[Annotated[str, Word, AfterValidator(_column)], str] = {}
