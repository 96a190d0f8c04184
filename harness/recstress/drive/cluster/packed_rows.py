"""Plan rows as they travel between the supervisor and a worker."""

from typing import Any, Self

import msgspec
import numpy as np

from recstress.plan.rows import NUMBERS, ROW, Rows, blank

_NUMBERS = list(NUMBERS.names or ())


class PackedRows(msgspec.Struct):
    numbers: bytes = b""
    objects: dict[str, list[Any]] = {}

    @classmethod
    def of(cls, rows: Rows) -> Self:
        objects = {name: rows[name].tolist() for name in ROW.names or () if name not in _NUMBERS}
        return cls(rows[_NUMBERS].astype(NUMBERS).tobytes(), objects)

    def unpack(self) -> Rows:
        numbers = np.frombuffer(self.numbers, NUMBERS)
        rows = blank(len(numbers))
        rows[_NUMBERS] = numbers
        for name, values in self.objects.items():
            rows[name] = np.fromiter(values, object, len(rows))
        return rows
