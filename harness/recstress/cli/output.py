"""How a command hands over a document that is not a run's."""

import os
import shlex
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from recstress.errors import EXIT_STATUS, Refusal
from recstress.interruptions import finishing
from recstress.records.folder import REPORTS, claim, json_text
from recstress.report.document import Document
from recstress.report.renderers.files import write_document
from recstress.report.renderers.terminal import say, show
from recstress.report.text import moment
from recstress.secret import conceal
from recstress.study.trials import RUNS


@contextmanager
def folder_for(name: str, out: str | None) -> Iterator[Path]:
    """A refusal leaves no empty folders behind, so that the same --out can be used again."""
    folder = claim(out, name, (f"{name}.json", RUNS, *REPORTS))
    try:
        yield folder
    except Refusal:
        for path, _, _ in os.walk(folder / RUNS, topdown=False):
            with suppress(OSError):
                Path(path).rmdir()
        raise


def deliver(document: Document, given: Namespace, figures: object, folder: Path | None) -> int:
    as_json = getattr(given, "json", False)
    made = moment(datetime.now(UTC).isoformat())
    document.subtitle = f"{made} · {document.subtitle}" if document.subtitle else made
    document.command = shlex.join(["recstress", *map(conceal, given.words)])
    if folder:
        with finishing():
            write_document(folder, document, f"{given.command}.json", figures)
    if as_json:
        print(json_text(figures))
    else:
        show(document)
    if folder:
        say(f"Report: {folder / 'report.html'}", stderr=as_json)
    return EXIT_STATUS[document.verdict or "pass"]
