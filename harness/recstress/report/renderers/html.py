"""A document as one HTML file that needs no network."""

from enum import StrEnum

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from recstress.report.document import Document, Table
from recstress.report.text import plain

_WIDTHS = range(20, 201, 2)  # in characters, for each of which the page has a rule
_WRAPPED = 22  # a cell of words that is longer may wrap


def _lines(cell: str, table: Table) -> list[str]:
    """In a table of many columns, an interval goes below its figure."""
    figure, bracket, interval = cell.partition(" (")
    return [figure, bracket + interval] if bracket and len(table.header) > 4 else [cell]


def _main_columns(table: Table) -> list[int]:
    deciding = [place for place, name in enumerate(table.header) if name in table.deciding] or [len(table.header) - 1]
    return sorted({*range(min(max(table.labels, 1), 2)), *deciding})


def _width(table: Table, only_main: bool = False) -> int:
    """The room that a table needs. With less it shows its main columns, and with less than they need it is cards."""
    needed = 0.0
    for place in _main_columns(table) if only_main else range(len(table.header)):
        name, cells = table.header[place], [row[place] for row in table.rows]
        if place < table.labels:
            words = max(len(word) for cell in cells for word in cell.split(" "))
            longest = max(words * (0.9 if words < 24 else 1), min(max(map(len, cells)), _WRAPPED) * 0.5)
        else:
            longest = max(len(line) * 0.8**below for cell in cells for below, line in enumerate(_lines(cell, table)))
        needed += max(longest, *map(len, name.split(" "))) + 1.1 + 2 * any(isinstance(cell, StrEnum) for cell in cells)
    return next((width for width in _WIDTHS if width >= needed), _WIDTHS[-1])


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
        "width": _width,
        "lines": _lines,
        "main_columns": _main_columns,
        "kind": lambda block: type(block).__name__,
    }
    environment.tests["verdict"] = lambda cell: isinstance(cell, StrEnum)
    return environment.get_template("page.html").render(document=document, plotly=get_plotlyjs(), widths=_WIDTHS)
