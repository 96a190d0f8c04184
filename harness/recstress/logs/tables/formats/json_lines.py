"""JSON Lines, flat or nested, with one event or a list of events in each line."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged
from recstress.logs.files.prefetch import prefetched
from recstress.logs.files.text import blocks_of
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.formats import Batch, lines_in
from recstress.logs.tables.formats.json_fields import JsonFields, without_nested

_EXAMPLES = 10  # lines of each block


class JsonLines:
    name = "JSON Lines"
    any_values = False

    def __init__(self, path: Path, encoding: str, head: list[str], wanted: Wanted) -> None:
        self._path, self._encoding = path, encoding
        self._fields = JsonFields(head, wanted)
        if not self._fields.header:
            raise Refusal(
                f"{path}: none of its first lines is a JSON object with fields; write one object on each line"
            )
        usable = set(wanted.missing(self._fields.header)) <= {*wanted.given, "user"}
        if usable:
            later = self._lines_with(wanted.unmatched(self._fields.header))
            if later:
                self._fields = JsonFields([*head, *later], wanted)
        self.header = self._fields.header

    def _lines_with(self, names: list[str]) -> list[str]:
        """Some lines that may have such a key. One that is left out where it is empty can first occur anywhere."""
        if not names:
            return []
        last_keys = [name.split(".")[-1] for name in names]
        keys = "|".join(re.sub(r"[\W_]+", "[^a-z]?", key) for key in last_keys)
        found: list[str] = []
        fits = partial(pc.match_substring_regex, pattern=rf'"({keys})"\s*:', ignore_case=True)
        for block in prefetched(islice(blocks_of(self._path, self._encoding), 1, None)):
            if fits(pa.scalar(block.text, pa.string())).as_py():
                lines = lines_in(block).texts
                found += lines.filter(fits(lines))[:_EXAMPLES].to_pylist()
        return found

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        for numbers, lines in prefetched(map(lines_in, blocks_of(self._path, self._encoding))):
            batch = self._fields.read(Batch(numbers, [lines]), columns, partial(damaged, self._path))
            yield batch if self.any_values else without_nested(batch, partial(damaged, self._path))
