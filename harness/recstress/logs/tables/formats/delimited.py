"""CSV and its relatives."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged
from recstress.logs.files.prefetch import ahead
from recstress.logs.files.text import Block, blocks_of
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.formats import Batch
from recstress.logs.tables.formats.layout import FOR_COLONS, SEPARATORS, W3C_HEADER, layout, split

_LONGEST_CELL = 1000  # lines
# What a database's console or Markdown puts around a table: a rule, or the count of rows.
_FRAME = re.compile(r"(?=.*(---|===))[-+|:= ]+|\(\d+ rows?\)")
_MOST_SKIPPED = 10_000  # lines of a block, past which Arrow's reading of the rest does not pay


class Delimited:
    any_values = False

    def __init__(self, path: Path, encoding: str, head: list[str], wanted: Wanted) -> None:
        self._path, self._encoding = path, encoding
        separator, start, named = layout(head, wanted)
        first = split(head[start], separator)
        self.header = first if named else [str(position + 1) for position in range(len(first))]
        self.name = f"{SEPARATORS[separator]} between fields" if len(first) > 1 else "one column"
        self.name += "" if named else ", no header"
        self._repeated = [cell.strip() for cell in first] if named else None
        self._w3c = head[start].startswith(W3C_HEADER)
        self._first_line = start + 1 + named
        self._separator = FOR_COLONS if separator == "::" else separator

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        parsed = ahead((block, self._regular(block, columns)) for block in self._blocks())
        later = (block for block, _ in parsed)
        for block, regular in parsed:
            whole = len(regular.lines) == block.length
            yield regular if whole else self._completed(regular, block, later, columns, damaged)

    def _blocks(self) -> Iterator[Block]:
        for first_line, length, text in blocks_of(self._path, self._encoding):
            if (above := self._first_line - first_line) > 0:
                first_line, length, text = self._first_line, length - above, text.split(b"\n", above)[-1]
            if self._separator == FOR_COLONS:
                text = text.replace(b"::", FOR_COLONS.encode())
            if length > 0:
                yield Block(first_line, length, text)

    def _regular(self, block: Block, columns: Sequence[int]) -> Batch:
        """The lines that are one full row each, as Arrow reads them."""
        chosen, skipped = list(map(str, columns)), list[int]()

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            skipped.append(row.number - 1)
            return "skip" if len(skipped) < _MOST_SKIPPED else "error"

        text, separator = _without_odd_quotes(block.text, self._separator), self._separator.encode()
        if text[: text.index(b"\n")].split(separator)[len(self.header) :] == [b""]:  # some tools end each row so
            text = text.replace(separator + b"\n", b"\n")
        with suppress(pa.ArrowInvalid):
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
            if len(table) + len(skipped) == block.length:  # only then does a row's place tell its line
                lines = block.first_line + np.delete(np.arange(block.length), skipped)
                cells = [table[name].combine_chunks() for name in chosen]
                no_data = pa.array(["", *([self._repeated[columns[0]]] if self._repeated else [])])
                starts = pc.ascii_trim_whitespace(cells[0])
                doubtful = pc.or_(pc.is_in(starts, no_data), pc.starts_with(starts, "#"))
                if self._separator in "| ":
                    doubtful = pc.or_(doubtful, pc.match_substring(starts, "---"))
                return Batch(lines, cells).keep(~np.array(doubtful))
        return Batch(np.zeros(0, np.int64), [pa.array([], pa.string())] * len(columns))

    def _completed(
        self, regular: Batch, block: Block, later: Iterator[Block], columns: Sequence[int], damaged: Damaged
    ) -> Batch:
        """With the other lines, read one by one: blank, short or broken ones, and rows with a line break in a cell."""
        lines, width, last = block.lines(), len(self.header), max(columns)
        is_regular = np.zeros(block.length, bool)
        is_regular[regular.lines - block.first_line] = True
        numbers, rows, end = [], [], 0
        for at in chain(np.flatnonzero(~is_regular).tolist(), count(block.length)):
            if at >= len(lines):
                break
            if at < end or not lines[at] or _FRAME.fullmatch(lines[at]) or self._is_directive(lines[at]):
                continue
            cells, length = self._record(lines, at, later)
            line, end = block.first_line + at, at + length
            is_regular[at:end] = False
            if cells is None:
                damaged(self._path, line, "a quote is opened and not closed")
            elif not "".join(cells).strip() or [cell.strip() for cell in cells] == self._repeated or _is_comment(cells):
                continue
            elif len(cells) <= last or "".join(cells[width:]).strip():
                damaged(self._path, line, f"the header has {width} cells, and this row has {len(cells)}")
            else:
                numbers.append(line)
                rows.append(cells)
        found = [pa.array([cells[column] for cells in rows], pa.string()) for column in columns]
        return regular.keep(is_regular[regular.lines - block.first_line]).merged(
            Batch(np.array(numbers, np.int64), found)
        )

    def _is_directive(self, line: str) -> bool:
        """A W3C log repeats its header at each restart of the server."""
        if self._w3c and line.startswith(W3C_HEADER) and split(line, " ") != self.header:
            raise Refusal(f"{self._path} changes its {W3C_HEADER} line; split the file there, and give the folder")
        return self._w3c and line.startswith("#")

    def _record(self, lines: list[str], at: int, later: Iterator[Block]) -> tuple[list[str] | None, int]:
        """The cells of the row that starts in this line, and how many lines it takes. `lines` grows if need be."""
        separator = self._separator
        if '"' not in lines[at] and separator != " ":
            return lines[at].split(separator), 1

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
                return cells, reader.line_num
        # Files with tabs often have no quoting at all, and then a title may start with a quote.
        return lines[at].split(separator) if separator == "\t" else None, 1

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether lines that a quote joins are rather rows of their own."""
        full = [line.count(self._separator) >= len(self.header) - 1 for line in lines[1:]]
        return sum(full) > len(full) / 2 and lines[0].count(self._separator) >= len(self.header) - 1


def _without_odd_quotes(text: bytes, separator: str) -> bytes:
    """Empties each line that leaves a quote open, or opens one after the start of a cell."""
    if b'"' not in text:
        return text
    codes = np.frombuffer(text, np.uint8)
    ends, quotes = (np.flatnonzero(codes == ord(character)) for character in '\n"')
    counts = np.diff(np.searchsorted(quotes, ends), prepend=0)
    odd = counts % 2 == 1
    opening = quotes[np.repeat(~odd, counts)][::2]
    inside = ~np.isin(codes[opening - 1], list(f'{separator}\n"'.encode()))
    odd[np.searchsorted(ends, opening[inside])] = True
    if not odd.any():
        return text
    kept = np.repeat(~odd, np.diff(ends, prepend=-1))
    kept[ends] = True
    return bytes(codes[kept].data)


def _is_comment(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith(("#", "```"))
