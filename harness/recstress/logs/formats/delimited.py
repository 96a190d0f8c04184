"""CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recstress.logs.ahead import ahead
from recstress.logs.columns import Wanted
from recstress.logs.damage import Damaged
from recstress.logs.files import Block, blocks_of
from recstress.logs.formats import Batch

_HEAD = 50  # lines in which the header is looked for
_LONGEST_CELL = 1000  # lines
_SEPARATORS = {"\t": "tabs", "::": "::", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_FOR_COLONS = "\x1f"  # stands in for ::, since a CSV reader takes one character
_LIKE_DATA = re.compile(r"^\s*-?\d|\d[:/ -]\d|\d{5}")


def _split(line: str, separator: str) -> list[str]:
    if separator == "::":
        line, separator = line.replace("::", _FOR_COLONS), _FOR_COLONS
    if line.count('"') % 2:
        return line.split(separator)
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])


class Delimited:
    any_values = False

    def __init__(self, path: Path, encoding: str, head: list[str], wanted: Wanted) -> None:
        self._path, self._encoding = path, encoding
        separator, start, named = _layout(head[:_HEAD], wanted)
        first = _split(head[start], separator)
        self.header = first if named else [str(position + 1) for position in range(len(first))]
        self.name = f"{_SEPARATORS[separator]} between fields" if len(first) > 1 else "one column"
        self.name += "" if named else ", no header"
        self._repeated = [cell.strip() for cell in first] if named else None
        self._first_line = start + 1 + named
        self._separator = _FOR_COLONS if separator == "::" else separator

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        blocks = ahead(self._blocks())
        for block in blocks:
            yield self._regular(block, columns) or self._row_by_row(block, blocks, columns, damaged)

    def _blocks(self) -> Iterator[Block]:
        for first_line, count, text in blocks_of(self._path, self._encoding):
            if (above := self._first_line - first_line) > 0:
                first_line, count, text = self._first_line, count - above, text.split(b"\n", above)[-1]
            if self._separator == _FOR_COLONS:
                text = text.replace(b"::", _FOR_COLONS.encode())
            yield Block(first_line, count, text)

    def _regular(self, block: Block, columns: Sequence[int]) -> Batch | None:
        """Arrow's reading, if each line is one full row. Only then does a row's place tell its line."""
        if b'"' in block.text and (block.text.count(b'"') % 2 or f'{self._separator} "'.encode() in block.text):
            return None
        names = list(map(str, range(len(self.header))))
        chosen = [names[column] for column in columns]
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block.text),
                pyarrow.csv.ReadOptions(column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._separator),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(chosen, pa.string()),
                    include_columns=list(dict.fromkeys(chosen)),
                    check_utf8=False,
                ),
            )
            cells = [table[name].combine_chunks() for name in chosen]
            no_data = pa.array(["", *([self._repeated[columns[0]]] if self._repeated else [])])
            starts = pc.ascii_trim_whitespace(cells[0])
            odd = pc.or_(pc.is_in(starts, no_data), pc.starts_with(starts, "#"))
            if len(table) == block.length and not pc.any(odd).as_py():
                return Batch(block.first_line + np.arange(block.length), cells)
        return None

    def _row_by_row(self, block: Block, later: Iterator[Block], columns: Sequence[int], damaged: Damaged) -> Batch:
        """For a block with blank, short or broken lines, or with a line break in a cell."""
        lines, width, last = block.lines(), len(self.header), max(columns)
        numbers, rows, at = [], [], 0
        while at < len(lines):
            line = block.first_line + at
            cells, length = self._record(lines, at, later)
            at += length
            if cells is None:
                damaged(self._path, line, "a quote is opened and not closed")
            elif not "".join(cells).strip() or [cell.strip() for cell in cells] == self._repeated or _is_comment(cells):
                continue
            elif len(cells) <= last or "".join(cells[width:]).strip():
                damaged(self._path, line, f"{len(cells)} cells, where the header has {width}")
            else:
                numbers.append(line)
                rows.append(cells)
        found = [pa.array([cells[column] for cells in rows], pa.string()) for column in columns]
        return Batch(np.array(numbers, np.int64), found)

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


def _is_comment(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith(("#", "```"))


def _layout(head: list[str], wanted: Wanted) -> tuple[str, int, bool]:
    """The separator, the index of the table's first line, and whether that line is a header."""
    separators = [each for each in _SEPARATORS if each == "," or any(each in line for line in head)]
    tables = {separator: [_split(line, separator) for line in head] for separator in separators}
    names = Wanted(wanted.usual, (), {field: name for field, name in wanted.given.items() if not name.isdecimal()})
    # The header is the line, and the separator the one, that together name the most fields.
    named, above, separator = max(
        ((len(names.by_name(cells)), -index, each) for each in tables for index, cells in enumerate(tables[each])),
        key=lambda candidate: (*candidate[:2], candidate[2] == ","),
    )
    if named >= min(2, len(wanted.required)) and not any(map(_LIKE_DATA.search, tables[separator][-above])):
        return separator, -above, True
    if not names.missing(tables[separator][-above]) and named >= len(wanted.required):
        return separator, -above, True
    # With no names to go by, the separator is the first that cuts most lines into equally many cells.
    widths = {each: Counter(len(cells) for cells in rows if len(cells) > 1) for each, rows in tables.items()}
    lines = sum(bool(line.strip()) for line in head)
    separator = next((each for each in tables if max(widths[each].values(), default=0) > lines / 2), separator)
    width = max(widths[separator], key=widths[separator].__getitem__, default=1)
    start, first = next(
        ((index, cells) for index, cells in enumerate(tables[separator]) if len(cells) >= width),
        (0, tables[separator][0]),
    )
    numbered = first == list(map(str, range(len(first))))  # as pandas names columns that have no names
    if numbered and len(first) > 1 and start + 1 < len(head):
        return separator, start + 1, False
    return separator, start, not any(map(_LIKE_DATA.search, first))
