"""Where the table starts in a delimited file, and what stands between its fields."""

import csv
import re
from collections import Counter

from recstress.logs.tables.columns import Wanted

_HEAD = 50  # lines in which the header is looked for
SEPARATORS = {"\x01": "Ctrl-A", "\t": "tabs", "::": "::", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
FOR_COLONS = "\x1f"  # stands in for ::, since a CSV reader takes one character
W3C_HEADER = "#Fields:"  # of IIS and CloudFront; the names follow, with spaces between them
_LIKE_DATA = re.compile(r"^\s*-?\d|\d[:/ -]\d|\d{5}")


def split(line: str, separator: str) -> list[str]:
    if line.startswith(W3C_HEADER):
        return line.removeprefix(W3C_HEADER).split()
    if separator == "::":
        line, separator = line.replace("::", FOR_COLONS), FOR_COLONS
    if line.count('"') % 2:
        return line.split(separator)
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])


def layout(head: list[str], wanted: Wanted) -> tuple[str, int, bool]:
    """The separator, the index of the table's first line, and whether that line is a header."""
    head = head[:_HEAD]
    for index, line in enumerate(head):
        if line.startswith(W3C_HEADER):
            return "\t" if "\t" in "".join(head[index:]) else " ", index, True
    separators = [each for each in SEPARATORS if each == "," or any(each in line for line in head)]
    tables = {separator: [split(line, separator) for line in head] for separator in separators}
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
