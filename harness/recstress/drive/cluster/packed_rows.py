"""Plan rows as they travel between the supervisor and a worker."""

import json
from collections.abc import Callable
from typing import Any, Self

import msgspec
import numpy as np

from recstress.plan.content.fields import parsed
from recstress.plan.rows import NUMBERS, ROW, Rows, blank

_NUMBERS = list(NUMBERS.names or ())


def _as_json(columns: dict[str, Any]) -> str:
    return json.dumps(columns, default=parsed)


def _with_columns(content: Any, convert: Callable[[Any], Any]) -> Any:
    """A column's values travel as JSON text, since they may hold numbers that are too large for MessagePack."""
    if not content or "columns" not in content:
        return content
    return content | {"columns": convert(content["columns"])}


class PackedRows(msgspec.Struct):
    numbers: bytes = b""
    objects: dict[str, list[Any]] = {}

    @classmethod
    def of(cls, rows: Rows) -> Self:
        objects = {name: rows[name].tolist() for name in ROW.names or () if name not in _NUMBERS}
        objects["content"] = [_with_columns(content, _as_json) for content in objects["content"]]
        return cls(rows[_NUMBERS].astype(NUMBERS).tobytes(), objects)

    def unpack(self) -> Rows:
        numbers = np.frombuffer(self.numbers, NUMBERS)
        rows = blank(len(numbers))
        rows[_NUMBERS] = numbers
        for name, values in self.objects.items():
            if name == "content":
                values = [_with_columns(content, json.loads) for content in values]
            rows[name] = np.fromiter(values, object, len(rows))
        return rows
