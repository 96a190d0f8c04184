"""Where the table starts in a delimited file, and what stands between its fields."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from recstress.logs.tables.columns import Wanted

_HEAD = 50  # lines in which the header is looked for
SEPARATORS = {"\x01": "Ctrl-A", "\t": "tabs", "::": "::", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
FOR_COLONS = "\x1f"  # stands in for ::, since a CSV reader takes one character
W3C_HEADER = "#Fields:"  # of IIS and CloudFront; the names follow, with spaces between them
_LIKE_DATA = re.compile(r"^\s*-?\d|\d[:/ -]\d|\d{5}")

_Tables = dict[str, list[list[str]]]  # the first lines, as each separator cuts them into cells


class Layout(NamedTuple):
    separator: str
    start: int  # the index of the table's first line
    has_header: bool  # whether that line is one


def split(line: str, separator: str) -> list[str]:
    if line.startswith(W3C_HEADER):
        return line.removeprefix(W3C_HEADER).split()
    if separator == "::":
        line = line.replace("::", FOR_COLONS)
        separator = FOR_COLONS
    if line.count('"') % 2:
        return line.split(separator)
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])


def find_layout(head: list[str], wanted: Wanted) -> Layout:
    head = head[:_HEAD]
    for index, line in enumerate(head):
        if line.startswith(W3C_HEADER):
            separator = "\t" if "\t" in "".join(head[index:]) else " "
            return Layout(separator, index, has_header=True)
    tables: _Tables = {}
    for separator in SEPARATORS:
        if separator == "," or any(separator in line for line in head):
            tables[separator] = [split(line, separator) for line in head]
    given_names = {field: name for field, name in wanted.given.items() if not name.isdecimal()}
    names = Wanted(wanted.usual, (), given_names)
    best = _naming_most(tables, names)
    header = tables[best.separator][best.start]
    named = len(names.by_name(header))
    if named >= min(2, len(wanted.required)) and not _looks_like_data(header):
        return best
    if named >= len(wanted.required) and not names.missing(header):
        return best
    return _by_widths(head, tables, best.separator)


def _naming_most(tables: _Tables, names: Wanted) -> Layout:
    """The separator and the line that together name the most fields. In a tie, the upper line wins, and then commas."""

    def merit(layout: Layout) -> tuple[int, int, bool]:
        header = tables[layout.separator][layout.start]
        return len(names.by_name(header)), -layout.start, layout.separator == ","

    candidates: list[Layout] = []
    for separator, rows in tables.items():
        candidates += [Layout(separator, start, has_header=True) for start in range(len(rows))]
    return max(candidates, key=merit)


def _by_widths(head: list[str], tables: _Tables, fallback: str) -> Layout:
    """With no names to go by, the separator is the first that cuts most lines into equally many cells."""
    lines = sum(bool(line.strip()) for line in head)
    separator = fallback
    for candidate, rows in tables.items():
        if max(_widths(rows).values(), default=0) > lines / 2:
            separator = candidate
            break
    rows = tables[separator]
    widths = _widths(rows)
    usual_width = max(widths, key=widths.__getitem__, default=1)
    start = next((index for index, cells in enumerate(rows) if len(cells) >= usual_width), 0)
    first = rows[start]
    numbered = first == list(map(str, range(len(first))))  # as pandas names columns that have no names
    if numbered and len(first) > 1 and start + 1 < len(head):
        return Layout(separator, start + 1, has_header=False)
    return Layout(separator, start, has_header=not _looks_like_data(first))


def _widths(rows: list[list[str]]) -> Counter[int]:
    return Counter(len(cells) for cells in rows if len(cells) > 1)


def _looks_like_data(cells: list[str]) -> bool:
    return any(map(_LIKE_DATA.search, cells))
