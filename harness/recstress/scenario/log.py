"""The top-level keys that say how to read the user's files."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from recstress.errors import suggest
from recstress.scenario.log_options import FIELDS, KIND_NAMES, Reading, check_encoding
from recstress.scenario.units import Settings, Share, Word


def _among(noun: str, choices: Sequence[str]) -> AfterValidator:
    def check(word: str) -> str:
        if word not in choices:
            raise ValueError(f"unknown {noun} {word!r:.60}; {suggest(word, choices)}")
        return word

    return AfterValidator(check)


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    start, end = ends
    if start >= end:
        raise ValueError("write the lower share first, as in [0, 0.5]")
    return ends


_NameOrPosition = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class LogSettings(Settings):
    columns: dict[Annotated[str, Word, _among("field", FIELDS)], _NameOrPosition] = {}
    kinds: dict[str, Annotated[str, Word, _among("kind", KIND_NAMES)]] = {}
    encoding: Annotated[str, AfterValidator(check_encoding)] = Reading.encoding
    user_range: Annotated[tuple[Share, Share], AfterValidator(_ascending)] | None = None

    @property
    def reading(self) -> Reading:
        return Reading(self.columns, self.kinds, self.encoding)
