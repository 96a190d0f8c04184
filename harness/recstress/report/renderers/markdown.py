"""A document's brief sections as Markdown, for a pull request or a job summary."""

import re
from enum import StrEnum

from recstress.report.document import Block, Bullets, Code, Document, Table, Text
from recstress.report.text import code_pieces, plain

_MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}


def escape(text: str) -> str:
    """A word joiner after @, # and the like keeps a forge from making mentions, references and links."""
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?![\d])|(?<=^\d)[.)](?= )", r"\\\g<0>", plain(text))
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"^#|[@#!](?=\w)|:(?=//)|www(?=\.)", lambda match: match[0] + "\u2060", text)


def _sentence(text: str) -> str:
    return "".join(f"`{piece}`" if place % 2 else escape(piece) for place, piece in enumerate(code_pieces(text)))


def markdown(document: Document) -> str:
    verdict = f"{_MARKS[document.verdict]} **{document.verdict.upper()}**: " if document.verdict else ""
    paragraphs = [f"## {escape(document.title)}", verdict + _sentence(document.headline), escape(document.subtitle)]
    for section in document.brief_sections:
        basis = f" ({section.basis})" if section.basis else ""
        paragraphs.append(f"### {escape(section.title)}{basis}")
        for block in section.blocks:
            paragraphs += _block(block)
    if document.command:
        paragraphs += _block(Code(document.command, title="Made by"))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _block(block: Block) -> list[str]:
    title = f"**{escape(block.title)}**" if isinstance(block, Table | Bullets | Code) and block.title else ""
    match block:
        case Text():
            return [_sentence(block.text)]
        case Bullets():
            return [title, "\n".join(f"- {_sentence(item)}" for item in block.items)]
        case Code():
            return [title, "\n".join(f"    {line}" for line in plain(block.text, lines=True).split("\n"))]
        case Table():
            return [title, _table(block), _sentence(block.note)]
    return []


def _table(table: Table) -> str:
    header = list(map(_cell, table.header))
    rule = ["---" if column < table.labels else "--:" for column in range(len(header))]
    rows = [list(map(_cell, row)) for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _cell(cell: str) -> str:
    return f"{_MARKS[cell]} {cell}" if isinstance(cell, StrEnum) and cell in _MARKS else escape(cell)
