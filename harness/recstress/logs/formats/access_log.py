"""A web server's access log, in the common or the combined format."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from recstress.logs.ahead import ahead
from recstress.logs.damage import Damaged
from recstress.logs.files import blocks_of
from recstress.logs.formats import Batch, lines_in

# A request that is no HTTP, as a scanner sends, still makes a sound line. It has no path.
LINE = re.compile(
    r"^(?:\S+:\d+ )?(?P<client>[^\s,]+)(?:, \S+)* \S+ (?P<login>\S+) \[(?P<time>[^\]]+)\] "
    r'"(?:[A-Z]+ (?P<path>[^\s"]+))?(?:[^"\\]|\\.)*" (?P<status>\d{3})'
)


class AccessLog:
    any_values = False
    name = "a web access log"

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self.header = list(LINE.groupindex)

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        blocks = map(lines_in, blocks_of(self._path, self._encoding))
        for numbers, parts in ahead((numbers, pc.extract_regex(lines, LINE.pattern)) for numbers, lines in blocks):
            sound = np.array(parts.is_valid())
            for line in numbers[~sound].tolist():
                damaged(self._path, line, "not a line of an access log")
            parts = parts.filter(sound)
            yield Batch(numbers[sound], [parts.field(column) for column in columns])
