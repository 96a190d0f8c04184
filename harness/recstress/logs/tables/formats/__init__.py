"""The formats of a table. Each gives a header, and then the cells of the columns that are asked for."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.logs.files.damage import Damaged, ignore_damage
from recstress.logs.files.text import Block


class Batch(NamedTuple):
    lines: NDArray[np.int64]  # where each row starts in its file
    cells: list[pa.Array]  # text, which is empty for a missing cell; or Parquet's timestamps

    def keep(self, rows: NDArray[np.bool_]) -> "Batch":
        if rows.all():
            return self
        return Batch(self.lines[rows], [column.filter(rows) for column in self.cells])

    def merged(self, other: "Batch") -> "Batch":
        """In the order of their lines."""
        lines = np.concatenate([self.lines, other.lines])
        order = np.argsort(lines, kind="stable")
        cells = [pa.concat_arrays(pair).take(order) for pair in zip(self.cells, other.cells, strict=True)]
        return Batch(lines[order], cells)


class Format(Protocol):
    name: str
    header: list[str]
    any_values: bool  # whether a cell may be true, false or nested, as JSON; no id or time can

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]: ...


def first_cells(table: Format, columns: Sequence[int], rows: int) -> dict[int, pa.Array]:
    """As text, whatever they hold."""
    if not columns:
        return {}
    before, table.any_values = table.any_values, True
    first = next((batch for batch in islice(table.batches(columns, ignore_damage), 2) if len(batch.lines)), None)
    table.any_values = before
    if first is None:
        return {}
    texts = [cells[:rows].cast(pa.string()).fill_null("") for cells in first.cells]
    return dict(zip(columns, texts, strict=True))


class Lines(NamedTuple):
    numbers: NDArray[np.int64]
    texts: pa.Array


def lines_in(block: Block) -> Lines:
    """The lines that are neither blank nor comments."""
    lines = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([block.text], pa.string()), "\n").values)
    kept = np.array(pc.binary_length(lines)) > 0
    for start in ("#", "//", "```"):
        kept &= ~np.array(pc.starts_with(lines, start))
    if kept[:-1].all() and not kept[-1]:  # as is usual; what follows the last line feed is empty
        return Lines(block.first_line + np.arange(len(lines) - 1), lines[:-1])
    return Lines(block.first_line + np.flatnonzero(kept), lines.filter(kept))
