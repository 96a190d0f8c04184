"""Writing a document and its figures into a folder."""

from pathlib import Path

from recstress.errors import Refusal
from recstress.records.folder import write_json, write_whole
from recstress.report.document import Document
from recstress.report.renderers.html import html
from recstress.report.renderers.junit import junit
from recstress.report.renderers.markdown import markdown


def write_document(folder: Path, document: Document, name: str, figures: object) -> None:
    """`name` is that of the JSON file."""
    try:
        write_json(folder / name, figures)
        write_whole(folder / "report.md", markdown(document))
        if document.cases:
            write_whole(folder / "junit.xml", junit(document))
        write_whole(folder / "report.html", html(document))
    except OSError as error:
        raise Refusal(f"cannot write the reports to {folder}: {error.strerror}") from None
