"""A web server's access log, in the common or the combined format."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recstress.logs.files.damage import Damaged
from recstress.logs.files.prefetch import prefetched
from recstress.logs.files.text import blocks_of
from recstress.logs.tables.formats import Batch, Lines, lines_in

# A virtual host may come first.
# A request that is no HTTP, as a scanner sends, still makes a sound line. It has no path.
LINE = re.compile(
    r"^(?:\S+:\d+ |[A-Za-z][\w.-]* )??(?P<client>[^\s,]+)(?:, \S+)* \S+ (?P<login>\S+) \[(?P<time>[^\]]+)\] "
    r'"(?:(?P<method>[A-Z]+) (?P<path>[^\s"]+))?(?:[^"\\]|\\.)*" (?P<status>\d{3})'
)
# X-Forwarded-For, as nginx's usual format has it at the end. Behind a proxy, the first field is only the proxy.
_FORWARDED = r'(?P<client>\d+\.\d+\.\d+\.\d+|[\da-f]*:[\da-f]*:[\da-f:.]+)(?:,[^"]*)?"$'


class AccessLog:
    any_values = False
    name = "a web access log"

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self.header = ["client", "login", "time", "path", "status", "method"]

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        for lines, matches in prefetched(self._matched_blocks()):
            sound = np.array(matches.is_valid())
            for line in lines.numbers[~sound].tolist():
                damaged(self._path, line, "not a line of an access log")
            fields = {name: matches.field(name) for name in self.header}
            fields["client"] = pc.coalesce(_forwarded(lines.texts), fields["client"])
            yield Batch(lines.numbers, [fields[self.header[column]] for column in columns]).keep(sound)

    def _matched_blocks(self) -> Iterator[tuple[Lines, pa.StructArray]]:
        for block in blocks_of(self._path, self._encoding):
            lines = lines_in(block)
            yield lines, pc.extract_regex(lines.texts, LINE.pattern)


def _forwarded(lines: pa.Array) -> pa.Array:
    """Null for a line that has no such address."""
    if not pc.any(pc.match_substring_regex(lines, f'" "{_FORWARDED}')).as_py():
        return pa.nulls(len(lines), pa.string())
    pieces = pc.split_pattern(lines, '" "', max_splits=1, reverse=True)
    last = pieces.values.take(pc.subtract(pieces.offsets[1:], 1))
    return pc.extract_regex(last, f"^{_FORWARDED}").flatten()[0]
