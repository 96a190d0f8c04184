"""How a command hands over a page that is not a run's."""

import json
from pathlib import Path

from recstress.analyze import Figures
from recstress.errors import EXIT_STATUS
from recstress.records.folder import PAGES, claim
from recstress.report.document import Document
from recstress.report.pages import write_pages
from recstress.report.terminal import say, show


def folder_for(name: str, out: str | None) -> Path:
    return claim(out, name, (f"{name}.json", "runs", *PAGES))


def deliver(document: Document, name: str, figures: Figures, folder: Path | None, as_json: bool = False) -> int:
    if folder:
        write_pages(folder, document, f"{name}.json", figures)
    if as_json:
        print(json.dumps(figures, indent=1, allow_nan=False))
    else:
        show(document)
    if folder:
        say(f"Report: {folder / 'report.html'}", stderr=as_json)
    return EXIT_STATUS[document.verdict or "pass"]
