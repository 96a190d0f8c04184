"""A document's brief sections on a terminal."""

import sys
from enum import StrEnum

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text as RichText

from recstress.report.document import Block, Bullets, Code, Document, Table, Text
from recstress.report.text import plain

_STYLES = {"pass": "green", "better": "green", "fail": "red", "worse": "red", "inconclusive": "yellow"}
_STYLES |= {"holds": "green", "degrades": "yellow", "fails": "red", "stuck": "magenta"}
_UNLIMITED = 10_000


def console(stderr: bool = False) -> Console:
    """In a log nothing is wrapped or cut."""
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, width=None if terminal else _UNLIMITED, markup=False, highlight=False, emoji=False)


def say(text: str, stderr: bool = False) -> None:
    console(stderr).print(plain(text, lines=True), soft_wrap=True)


def show(document: Document) -> None:
    """It ends with the verdict, which is what stays on the screen. An opening has that above it too."""
    out = console()
    verdict = (f"{document.verdict.upper()}: ", f"bold {_STYLES[document.verdict]}") if document.verdict else ""
    headline = RichText.assemble(verdict, plain(document.headline))
    if any(section.opens for section in document.sections):
        out.print()
        out.print(headline)
    for section in document.brief_sections:
        basis = f" ({section.basis})" if section.basis else ""
        out.print()
        out.print(RichText.assemble((plain(section.title), "bold"), (basis, "dim")))
        for block in section.blocks:
            _block(out, block)
    out.print()
    out.print(headline)


def _block(out: Console, block: Block) -> None:
    if isinstance(block, Table | Bullets | Code) and block.title:
        out.print(plain(block.title), style="italic")
    match block:
        case Text():
            out.print(plain(block.text))
        case Bullets():
            for item in block.items:
                out.print(f"- {plain(item)}")
        case Code():
            out.print("\n".join(f"  | {line}" for line in plain(block.text, lines=True).split("\n")), soft_wrap=True)
        case Table():
            _table(out, block)
            if block.note:
                out.print(plain(block.note), style="dim")


def _table(out: Console, table: Table) -> None:
    """A table too wide for the terminal is shown in pieces, each with the label columns, so that no figure is cut."""
    rows = [table.header, *table.rows]
    widths = [max(len(plain(row[column])) for row in rows) + 2 for column in range(len(table.header))]
    labels = list(range(table.labels))
    figures: list[int] = []
    for column in range(table.labels, len(table.header)):
        needed = sum(widths[each] for each in [*labels, *figures, column])
        if figures and needed > out.width + 2:
            out.print(_piece(table, labels + figures))
            figures = []
        figures.append(column)
    out.print(_piece(table, labels + figures))


def _piece(table: Table, columns: list[int]) -> RichTable:
    piece = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        piece.add_column(
            plain(table.header[column]), justify="left" if column < table.labels else "right", overflow="fold"
        )
    for row in table.rows:
        piece.add_row(*(_cell(row[column]) for column in columns))
    return piece


def _cell(cell: str) -> RichText:
    style = _STYLES.get(cell, "") if isinstance(cell, StrEnum) else ""
    return RichText(plain(cell), style)
