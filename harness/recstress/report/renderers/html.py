"""A document as one HTML file that needs no network."""

import re
from collections.abc import Sequence
from enum import StrEnum

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from recstress.report.document import Document, Table
from recstress.report.text import code_pieces, plain

_WIDTHS = range(20, 201, 2)  # in characters, for each of which the style sheet has a rule
_WRAPPED = 22  # a cell of words that is longer may wrap
_PADDING = 1.1
_VERDICT_PADDING = 2


def _lines(cell: str, table: Table) -> list[str]:
    """In a table of many columns, an interval goes below its figure."""
    figure, bracket, interval = cell.partition(" (")
    return [figure, bracket + interval] if bracket and len(table.header) > 4 else [cell]


def _main_columns(table: Table) -> list[int]:
    """The first one or two, and those that decide."""
    leading = [0, 1] if table.labels >= 2 else [0]
    deciding = [place for place, name in enumerate(table.header) if name in table.deciding]
    if not deciding:
        deciding = [len(table.header) - 1]
    return sorted({*leading, *deciding})


def _room_for_words(cells: list[str]) -> float:
    """They wrap, so the longest word matters more than the longest cell."""
    longest_word = max(len(word) for cell in cells for word in cell.split(" "))
    longest_cell = min(max(map(len, cells)), _WRAPPED)
    return max(longest_word * (0.9 if longest_word < 24 else 1), longest_cell * 0.5)


def _room_for_figures(cells: list[str], table: Table) -> float:
    """A line below the figure is in smaller type."""
    return max(len(line) * 0.8**below for cell in cells for below, line in enumerate(_lines(cell, table)))


def _column_width(table: Table, place: int) -> float:
    cells = [row[place] for row in table.rows]
    content = _room_for_words(cells) if place < table.labels else _room_for_figures(cells, table)
    heading = max(map(len, table.header[place].split(" ")))
    width = max(content, heading) + _PADDING
    if any(isinstance(cell, StrEnum) for cell in cells):
        width += _VERDICT_PADDING
    return width


def _width(table: Table, only_main: bool = False) -> int:
    """The room that a table needs. With less it shows its main columns, and with less than they need it is cards."""
    places = _main_columns(table) if only_main else range(len(table.header))
    needed = 0.0
    for place in places:
        needed += _column_width(table, place)
    return next((width for width in _WIDTHS if width >= needed), _WIDTHS[-1])


def _name_pieces(text: str, names: Sequence[str]) -> list[str]:
    """Other words and names by turns."""
    if not names:
        return [text]
    longest_first = sorted(map(plain, names), key=len, reverse=True)
    return re.split(rf"(?<![\w'/-])({'|'.join(map(re.escape, longest_first))})(?![\w/-])", text)


def html(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("recstress.report.renderers", "html_files"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "plain": plain,
        "code_pieces": code_pieces,
        "name_pieces": _name_pieces,
        "width": _width,
        "lines": _lines,
        "main_columns": _main_columns,
        "kind": lambda block: type(block).__name__,
    }
    environment.tests["verdict"] = lambda cell: isinstance(cell, StrEnum)
    return environment.get_template("document.html").render(document=document, plotly=get_plotlyjs(), widths=_WIDTHS)
