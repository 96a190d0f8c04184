"""`inspect`: how a log is read."""

import json
from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from recstress.cli.arguments import given_reading
from recstress.cli.recorded_requests import RoutesOverview, routes_document, routes_notes, routes_overview
from recstress.logs.events.log import Log, open_log
from recstress.logs.events.overview import Overview, distinct, lookalikes, overview
from recstress.logs.files.damage import Damage
from recstress.logs.requests.reading import holds_requests
from recstress.logs.requests.routes import Routes
from recstress.logs.values.event_kinds import CLICK_OR_VIEW, NAMES
from recstress.report.document import Bullets, Document, Section, Table
from recstress.report.renderers.progress_line import status
from recstress.report.renderers.terminal import say, show
from recstress.report.text import count, counted, secs
from recstress.scenario.log_options import FIELDS

_KINDS_SHOWN = 20
_WITHOUT = {"kind": "none, so each row is a view", "publisher": "none", "user": "none, so the session stands in"}


def inspect(given: Namespace) -> int:
    reading = given_reading(given)
    found: Overview | RoutesOverview
    if holds_requests(given.log, reading):
        with status() as tell:
            routes = Routes(given.log, reading, tell)
        found = routes_overview(routes)
        notes = _problems(routes.damage, routes.path) + routes_notes(routes, reading)
        document = None if given.json else routes_document(routes, found, notes)
    else:
        with status() as tell, open_log(given.log, reading, tell) as log:
            found = overview(log)
            notes = [*log.notes(), *lookalikes(log), *_problems(log.damage, log.path)]
            document = None if given.json else _document(log, found, notes)
    if document:
        show(document)
    else:
        print(json.dumps(msgspec.to_builtins(found)))
        for note in notes:
            say(note, stderr=True)
    return 0


def _problems(damage: Damage, path: Path) -> list[str]:
    return [f"A run on this log cannot pass: {problem}" for problem in damage.problems(path)]


def _document(log: Log, found: Overview, notes: list[str]) -> Document:
    first, last = (f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC" for ms in log.span)
    facts = [
        ["format", "; ".join(log.reader.formats)],
        ["files", count(len(log.files))],
        ["events", count(found.events)],
        ["first", first],
        ["last", last],
        ["span", secs(found.span_s, 12)],
        ["users", _ids(log, "user", found.users)],
        ["items", _ids(log, "item", found.items)],
        ["publishers", _ids(log, "publisher", distinct(log, "publisher"))],
        ["damaged lines", count(found.damaged)],
    ]
    sections = [
        Section(str(log.path), [Table(["what", "found"], facts, labels=2)], brief=True),
        Section("Columns", [_columns(log)], brief=True),
        Section("Kinds", [_kinds(log)], brief=True),
        Section("Notes", [Bullets(notes)], brief=True),
    ]
    kinds = ", ".join(counted(number, name) for name, number in found.kinds.items())
    return Document("inspect", f"Read {counted(found.events, 'event')}: {kinds}.", sections)


def _ids(log: Log, field: str, number: int) -> str:
    if not number:
        return "0"
    return f"{number:,}, as {'text' if field in log.text_ids else 'numbers'}"


def _columns(log: Log) -> Table:
    used = log.reader.columns
    rows = []
    if used:
        for field in FIELDS:
            if field in used or field in _WITHOUT:
                rows.append([field, ", ".join(used.get(field, ())) or _WITHOUT[field]])
    return Table(["field", "column"], rows, labels=2)


def _kinds(log: Log) -> Table:
    kinds = log.reader.kinds
    names = NAMES | {CLICK_OR_VIEW: NAMES[log.click]}
    commonest = kinds.words.most_common(_KINDS_SHOWN)
    rows = [[word or "(empty)", names[kinds.of(word)], count(times)] for word, times in commonest]
    note = "There are more kinds than these." if len(kinds.words) > _KINDS_SHOWN else ""
    return Table(["in the log", "read as", "rows"], rows, note=note, labels=2)
