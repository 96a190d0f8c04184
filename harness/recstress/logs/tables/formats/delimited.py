"""CSV and its relatives.

Arrow reads the lines that are one full row each, and Python's `csv` reads the few that are left. Neither would do
alone. With `csv`, a log takes six times as long. Arrow, like DuckDB, lets a quote that is never closed swallow the
sound rows after it, and numbers rows where the user needs lines.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged, ignore_damage
from recstress.logs.files.prefetch import prefetched
from recstress.logs.files.text import Block, blocks_of
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.formats import Batch
from recstress.logs.tables.formats.layout import FOR_COLONS, SEPARATORS, W3C_HEADER, find_layout, split

_LONGEST_CELL = 1000  # lines
# What a database's console or Markdown puts around a table: a rule, or the count of rows.
_FRAME = re.compile(r"(?=.*(---|===))[-+|:= ]+|\(\d+ rows?\)")
_MOST_SKIPPED = 10_000  # lines of a block, past which Arrow's reading of the rest does not pay


class _Record(NamedTuple):
    cells: list[str] | None  # None if a quote is opened and not closed
    length: int  # in lines


class Delimited:
    any_values = False

    def __init__(self, path: Path, encoding: str, head: list[str], wanted: Wanted) -> None:
        self._path, self._encoding = path, encoding
        layout = find_layout(head, wanted)
        first = split(head[layout.start], layout.separator)
        self._separator = FOR_COLONS if layout.separator == "::" else layout.separator
        self._w3c = head[layout.start].startswith(W3C_HEADER)
        self.name = f"{SEPARATORS[layout.separator]} between fields" if len(first) > 1 else "one column"
        self._first_line = layout.start + 1
        self._repeated_header: list[str] | None = None  # as files that were joined have it
        if layout.has_header:
            self.header = first
            self._repeated_header = [cell.strip() for cell in first]
            self._first_line += 1
        else:
            self.header = [str(position + 1) for position in range(len(first))]
            self.name += ", no header"

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        parsed = prefetched((block, self._regular(block, columns)) for block in self._blocks())
        later = (block for block, _ in parsed)  # for a row that runs on into the next block
        for block, regular in parsed:
            if len(regular.lines) == block.length:
                yield regular
            else:
                yield self._completed(regular, block, later, columns, damaged)

    def _blocks(self) -> Iterator[Block]:
        """From the first row on."""
        for first_line, length, text in blocks_of(self._path, self._encoding):
            above = self._first_line - first_line
            if above > 0:
                first_line += above
                length -= above
                text = text.split(b"\n", above)[-1]
            if self._separator == FOR_COLONS:
                text = text.replace(b"::", FOR_COLONS.encode())
            if length > 0:
                yield Block(first_line, length, text)

    def _regular(self, block: Block, columns: Sequence[int]) -> Batch:
        """The lines that are one full row each, as Arrow reads them."""
        nothing = Batch(np.zeros(0, np.int64), [pa.array([], pa.string())] * len(columns))
        chosen = list(map(str, columns))
        skipped: list[int] = []

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            skipped.append(row.number - 1)
            return "skip" if len(skipped) < _MOST_SKIPPED else "error"

        text = self._without_final_separators(_without_odd_quotes(block.text, self._separator))
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text),
                # With threads, Arrow does not number rows, and now and then fails "for an unknown reason".
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(self.header)))), use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False, invalid_row_handler=skip),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(chosen, pa.string()),
                    include_columns=list(dict.fromkeys(chosen)),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return nothing
        if len(table) + len(skipped) != block.length:  # a row's place does not tell its line
            return nothing
        lines = block.first_line + np.delete(np.arange(block.length), skipped)
        cells = [table[name].combine_chunks() for name in chosen]
        return Batch(lines, cells).keep(~self._may_be_no_data(cells[0], columns[0]))

    def _without_final_separators(self, text: bytes) -> bytes:
        """Some tools end each row with one."""
        separator = self._separator.encode()
        first_row = text[: text.index(b"\n")].split(separator)
        if first_row[len(self.header) :] == [b""]:
            return text.replace(separator + b"\n", b"\n")
        return text

    def _may_be_no_data(self, cells: pa.Array, column: int) -> NDArray[np.bool_]:
        """By their cells in one column, the rows that may be blank, a header, a comment or a rule."""
        no_data = [""]
        if self._repeated_header:
            no_data.append(self._repeated_header[column])
        trimmed = pc.ascii_trim_whitespace(cells)
        doubtful = pc.or_(pc.is_in(trimmed, pa.array(no_data)), pc.starts_with(trimmed, "#"))
        if self._separator in "| ":
            doubtful = pc.or_(doubtful, pc.match_substring(trimmed, "---"))
        return np.array(doubtful)

    def _completed(
        self, regular: Batch, block: Block, later: Iterator[Block], columns: Sequence[int], damaged: Damaged
    ) -> Batch:
        """With the other lines, read one by one: blank, short or broken ones, and rows with a line break in a cell."""
        lines = block.lines()
        width = len(self.header)
        last_column = max(columns)
        is_regular = np.zeros(block.length, bool)
        is_regular[regular.lines - block.first_line] = True
        numbers, rows = [], []
        end = 0  # of the last record, in `lines`
        # If a record has drawn in a later block, all lines of that block are read here too.
        for at in chain(np.flatnonzero(~is_regular).tolist(), count(block.length)):
            if at >= len(lines):
                break
            if at < end or not lines[at] or _FRAME.fullmatch(lines[at]) or self._is_directive(lines[at]):
                continue
            cells, length = self._record(lines, at, later)
            line = block.first_line + at
            end = at + length
            is_regular[at:end] = False
            if cells and damaged is ignore_damage and not self._is_no_data(cells):
                cells += [""] * (width - len(cells))  # a row that ends early still has its first cells
            if cells is None:
                damaged(self._path, line, "a quote is opened and not closed")
            elif self._is_no_data(cells):
                continue
            elif len(cells) <= last_column or "".join(cells[width:]).strip():
                damaged(self._path, line, f"the header has {width} cells, and this row has {len(cells)}")
            else:
                numbers.append(line)
                rows.append(cells)
        found = [pa.array([cells[column] for cells in rows], pa.string()) for column in columns]
        still_regular = regular.keep(is_regular[regular.lines - block.first_line])
        return still_regular.merged(Batch(np.array(numbers, np.int64), found))

    def _is_no_data(self, cells: list[str]) -> bool:
        """Whether a row is blank, a header or a comment."""
        if not "".join(cells).strip() or [cell.strip() for cell in cells] == self._repeated_header:
            return True
        return len(cells) == 1 and cells[0].startswith(("#", "```"))

    def _is_directive(self, line: str) -> bool:
        """A W3C log repeats its header at each restart of the server."""
        if self._w3c and line.startswith(W3C_HEADER) and split(line, " ") != self.header:
            raise Refusal(f"{self._path} changes its {W3C_HEADER} line; split the file there, and give the folder")
        return self._w3c and line.startswith("#")

    def _record(self, lines: list[str], at: int, later: Iterator[Block]) -> _Record:
        """The row that starts in this line. `lines` grows if need be."""
        separator = self._separator
        if '"' not in lines[at] and separator != " ":
            return _Record(lines[at].split(separator), 1)

        def following() -> Iterator[str]:
            for place in range(at, at + _LONGEST_CELL):
                if place == len(lines):
                    lines.extend(next(later, Block(0, 0, b"")).lines())
                if place == len(lines):
                    break
                yield lines[place] + "\n"
            raise csv.Error

        with suppress(csv.Error):
            reader = csv.reader(following(), delimiter=separator, skipinitialspace=True)
            cells = next(reader)
            if reader.line_num == 1 or not self._are_rows(lines[at : at + reader.line_num]):
                return _Record(cells, reader.line_num)
        # Files with tabs often have no quoting at all, and then a title may start with a quote.
        if separator == "\t":
            return _Record(lines[at].split(separator), 1)
        return _Record(None, 1)

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether lines that a quote joins are rather rows of their own."""
        first_is_full, *others_full = (line.count(self._separator) >= len(self.header) - 1 for line in lines)
        return first_is_full and sum(others_full) > len(others_full) / 2


def _without_odd_quotes(text: bytes, separator: str) -> bytes:
    """Empties each line that leaves a quote open, or opens one after the start of a cell."""
    if b'"' not in text:
        return text
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    quotes = np.flatnonzero(codes == ord('"'))
    counts = np.diff(np.searchsorted(quotes, ends), prepend=0)  # of quotes, by line
    odd = counts % 2 == 1
    opening = quotes[np.repeat(~odd, counts)][::2]
    inside = ~np.isin(codes[opening - 1], list(f'{separator}\n"'.encode()))
    odd[np.searchsorted(ends, opening[inside])] = True
    if not odd.any():
        return text
    kept = np.repeat(~odd, np.diff(ends, prepend=-1))
    kept[ends] = True
    return bytes(codes[kept].data)
