"""`inspect`: how a log is read."""

import json
from argparse import Namespace
from datetime import UTC, datetime

import msgspec

from recstress.cli.arguments import given_reading
from recstress.logs.events.log import Log, open_log
from recstress.logs.events.overview import Overview, distinct, lookalikes, overview
from recstress.logs.values.event_kinds import CLICK_OR_VIEW, NAMES
from recstress.report.document import Bullets, Document, Section, Table
from recstress.report.renderers.progress_line import status
from recstress.report.renderers.terminal import say, show
from recstress.report.text import count, counted, secs
from recstress.scenario.reading import FIELDS

_KINDS_SHOWN = 20
_WITHOUT = {"kind": "none, so each row is a view", "publisher": "none", "user": "none, so the session stands in"}


def inspect(given: Namespace) -> int:
    with status() as tell, open_log(given.log, given_reading(given), tell) as log:
        found = overview(log)
        notes = [*log.notes(), *lookalikes(log)]
        notes += [f"A run on this log cannot pass: {problem}" for problem in log.damage.problems(log.path)]
        document = None if given.json else _document(log, found, notes)
    if document:
        show(document)
    else:
        print(json.dumps(msgspec.to_builtins(found)))
        for note in notes:
            say(note, stderr=True)
    return 0


def _document(log: Log, found: Overview, notes: list[str]) -> Document:
    first, last = (f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC" for ms in log.span)
    facts = [
        ["format", "; ".join(log.reader.formats)],
        ["files", count(len(log.files))],
        ["events", count(found.events)],
        ["first", first],
        ["last", last],
        ["span", secs(found.span_s, 12)],
        *(
            [f"{field}s", f"{number:,}" + (", as text" if field in log.text_ids else ", as numbers") * bool(number)]
            for field, number in (
                ("user", found.users),
                ("item", found.items),
                ("publisher", distinct(log, "publisher")),
            )
        ),
        ["damaged lines", count(found.damaged)],
    ]
    used = log.reader.columns
    columns = [
        [field, ", ".join(used.get(field, ())) or _WITHOUT[field]]
        for field in FIELDS
        if used and field in {*used, *_WITHOUT}
    ]
    sections = [
        Section(str(log.path), [Table(["what", "found"], facts, labels=2)], brief=True),
        Section("Columns", [Table(["field", "column"], columns, labels=2)], brief=True),
        Section("Kinds", [_kinds(log)], brief=True),
        Section("Notes", [Bullets(notes)], brief=True),
    ]
    kinds = ", ".join(counted(number, name) for name, number in found.kinds.items())
    return Document("inspect", f"Read {counted(found.events, 'event')}: {kinds}.", sections)


def _kinds(log: Log) -> Table:
    kinds, names = log.reader.kinds, NAMES | {CLICK_OR_VIEW: NAMES[log.click]}
    rows = [
        [word or "(empty)", names[kinds.of(word)], count(rows)] for word, rows in kinds.words.most_common(_KINDS_SHOWN)
    ]
    note = "There are more kinds than these." if len(kinds.words) > _KINDS_SHOWN else ""
    return Table(["in the log", "read as", "rows"], rows, note=note, labels=2)
