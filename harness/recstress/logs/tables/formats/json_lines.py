"""A file of JSON objects, one in each line or all in one array, with one event or a list of events in each."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged, ignore_damage
from recstress.logs.files.prefetch import prefetched
from recstress.logs.files.text import blocks_of
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.formats import Batch, Lines, lines_in
from recstress.logs.tables.formats.json_arrays import objects_in
from recstress.logs.tables.formats.json_cells import JsonCells
from recstress.logs.tables.formats.json_columns import Column, columns_in

_EXAMPLES = 10  # objects of each block


class _Objects:
    """As a table with one column."""

    any_values = True

    def __init__(self, path: Path, encoding: str, in_lines: bool) -> None:
        self._path, self._encoding, self._in_lines = path, encoding, in_lines
        self.name = "JSON Lines" if in_lines else "JSON"
        self.header = ["object"]

    def blocks(self, damaged: Damaged = ignore_damage) -> Iterator[Lines]:
        if self._in_lines:
            return map(lines_in, blocks_of(self._path, self._encoding))
        return objects_in(self._path, self._encoding, damaged)

    def later_with(self, pattern: str) -> Iterator[pa.Array]:
        """Of each block after the first, the objects that have this pattern."""
        fits = partial(pc.match_substring_regex, pattern=pattern, ignore_case=True)
        later: Iterator[Lines] = islice(self.blocks(), 1, None)
        if self._in_lines:  # most blocks then need not be cut into lines
            blocks = prefetched(islice(blocks_of(self._path, self._encoding), 1, None))
            later = (lines_in(block) for block in blocks if fits(pa.scalar(block.text, pa.string())).as_py())
        return (texts.filter(fits(texts)) for _, texts in later)

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        found: list[tuple[Path, int, object]] = []  # by the thread that reads ahead
        for numbers, texts in prefetched(self.blocks(lambda *damage: found.append(damage))):
            while found:
                damaged(*found.pop())
            yield Batch(numbers, [texts])


class JsonLines(JsonCells):
    def __init__(self, path: Path, encoding: str, wanted: Wanted, in_lines: bool = True) -> None:
        objects = _Objects(path, encoding, in_lines)
        examples: list[str] = next((texts.to_pylist() for _, texts in objects.blocks() if len(texts)), [])
        super().__init__(path, objects, columns_in([], {0: examples}), wanted)
        if not self.header:
            raise Refusal(
                f"{path}: none of its first lines is a JSON object with fields; write one object on each line"
            )
        usable = set(wanted.missing(self.header)) <= {*wanted.given, "user"}
        if usable and (later := _objects_with(wanted.unmatched(self.header), objects)):
            super().__init__(path, objects, columns_in([], {0: examples + later}), wanted)

    def _problem(self, asked: list[Column]) -> str:
        if any(column.in_list for column in asked):
            return "not a JSON object with a list of events"
        return "not a JSON object"


def _objects_with(names: list[str], objects: _Objects) -> list[str]:
    """Some objects that may have such a key. One that is left out where it is empty can first occur anywhere."""
    if not names:
        return []
    last_keys = [re.sub(r"\[.*?\]", "", name).split(".")[-1] for name in names]
    keys = "|".join(re.sub(r"[\W_]+", "[^a-z]?", key) for key in last_keys)
    pattern = rf'"({keys})"\s*:|"(key|name)"\s*:\s*"({keys})"'
    found: list[str] = []
    for texts in objects.later_with(pattern):
        found += texts[:_EXAMPLES].to_pylist()
    return found
