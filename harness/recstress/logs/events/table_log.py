"""A user's own event log: a table of time, user and item."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.errors import Refusal
from recstress.ids import NOBODY
from recstress.logs.events.event import ID_FIELDS, ONLY_PUBLISHER, as_events
from recstress.logs.files.damage import Damage
from recstress.logs.tables.advice import Trial, missing_columns
from recstress.logs.tables.carried_columns import carried_places, carried_texts
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.evidence import passed_over_user
from recstress.logs.tables.formats.access_log import AccessLog
from recstress.logs.tables.table import Cells, DataFile
from recstress.logs.values.event_kinds import IGNORED, Kinds
from recstress.logs.values.ids_and_counts import TOTAL, Problems, doubt_about, has_several_ids, read_each, read_ids
from recstress.logs.values.time_columns import Times
from recstress.logs.values.url_paths import NO_VIEW, PLACEHOLDER, ids_in, is_pattern
from recstress.logs.values.web_requests import CLIENTS, REQUEST_COLUMNS, REQUEST_TIMES, addresses, whole_requests
from recstress.scenario.log_options import Reading, column_option
from recstress.taxonomy import IMPRESSION

_TIMES = "timestamp datetime time ts event_time time_ms timestamp_ms created_at event_timestamp"
_DATES = "date day event_date dt"
COLUMNS = {
    "time": f"{_TIMES} unix_timestamp unix_time time_sec occurred_at date event_date day".split(),
    "user": ["user_id", "user", "reader", "visitor_id", "visitor", "customer_id", "customer", "uid"],
    "item": ["item_id", "item", "article_id", "article", "product_id", "product", "sku", "movie_id", "page"],
    "publisher": ["publisher", "publisher_id", "site", "site_id", "domain", "domain_id", "shop"],
    "kind": ["kind", "event", "event_type", "type", "action", "event_name", "action_type", "interaction_type"],
    "session": ["session_id", "session", "user_session", "anonymous_id", "user_pseudo_id", "client_id", "client"],
    "date": _DATES.split(),  # for a time that is only the hour of the day
}
# In a web server's log, the client's address stands in where there is no better user.
WEB_COLUMNS = {
    **COLUMNS,
    **REQUEST_COLUMNS,
    "time": [*COLUMNS["time"], *REQUEST_TIMES],
    "session": [*COLUMNS["session"], *CLIENTS],
}
# A user's `created_at` is not the time of the event, and an item's `type` is not its kind.
_NOT_INSIDE = dict.fromkeys(("time", "date", "kind"), (*COLUMNS["user"], *COLUMNS["item"]))
NO_COLUMN = "none"  # as a column's name, for a field that is not to be read
_OPTIONAL = ("publisher", "kind", "session")
_EXAMPLES = 200  # rows
BY_SESSION = "by_session"  # a column beside those of EVENTS, true where the session stands in for the user
_CLOCK = r"^\s*\d{1,2}:\d\d"


def _is_client(file: DataFile, column: int) -> bool:
    """Whether a column holds the addresses of clients. A plain `client` may be a name, such as Smith, Ann."""
    return bool(Wanted({"it": [name for name in CLIENTS if name != "client"]}, (), {}).by_name([file.header[column]]))


def _refuse_lists_as_text(file: DataFile, column: int, cells: pa.Array) -> None:
    first = cells[:_EXAMPLES].cast(pa.string()).drop_null().to_pylist()
    if has_several_ids(first):
        raise Refusal(
            f"{file.path}: the column {file.header[column].strip()} has several ids in one cell, as in "
            f"{max(first, key=len)!r:.40}. A list as text does not tell which of its items were opened and which only "
            "shown. Write a row for each item that was opened, or a JSON array of those"
        )


class EventLog:
    """Reads the tables of one log into batches of EVENTS, and keeps account of them."""

    _needs_time = True

    def __init__(self, path: Path, files: list[Path], reading: Reading, damage: Damage) -> None:
        self._path, self._files, self._reading, self._damage = path, files, reading, damage
        given = dict(reading.columns)
        self._pattern: str | None = None
        self._in_path: list[str] = []  # the fields that the pattern finds
        if is_pattern(given.get("item", "")):
            self._pattern = given.pop("item")
            self._in_path = PLACEHOLDER.findall(self._pattern)
        else:
            given.pop("path", None)
        self._unwanted = {field for field in _OPTIONAL if given.get(field) == NO_COLUMN}
        given = {field: name for field, name in given.items() if field not in self._unwanted}
        names = WEB_COLUMNS if self._pattern else COLUMNS
        usual = {field: its for field, its in names.items() if field not in {*self._in_path, *self._unwanted}}
        self._wanted = Wanted(usual, ["time", "user", "item", "path"], given, _NOT_INSIDE)
        self._times = {field: Times(str(path), partial(self._whole_column, field)) for field in ("time", "date")}
        self.kinds = Kinds(reading.kinds)
        self.formats: dict[str, None] = {}
        self.columns: dict[str, dict[str, None]] = {}  # by field, the names that it had
        self.by_session = 0  # rows whose session stands in for their user
        self.decomposed = False  # some id has an accent as a character of its own

    def open(self, path: Path) -> DataFile:
        file = DataFile(path, self._wanted, self._reading.encoding)
        if file.missing:
            raise missing_columns(file, self._path, self._reading, partial(self._attempt, path))
        return file

    def _attempt(self, path: Path, reading: Reading) -> Trial:
        other = EventLog(self._path, self._files, reading, Damage())
        file = DataFile(path, other._wanted, reading.encoding)
        with suppress(Refusal):
            if not file.missing and not other._mostly_damaged(path):
                return Trial(file, gives_events=True)
        return Trial(file, gives_events=False)

    def _mostly_damaged(self, path: Path) -> bool:
        """As far as the file's start tells."""
        return sum(map(len, islice(self.batches(path), 1))) <= self._damage.count

    def batches(self, path: Path) -> Iterator[pa.RecordBatch]:
        file = self.open(path)
        columns = file.columns()
        if columns.get("date") == columns.get("time"):
            columns.pop("date", None)
        if not self.formats and self._needs_time and (user := passed_over_user(file)):
            advice = f"If {user} is the user, give {column_option('user', user)}."
            self._damage.doubts["user"] = f"No column has a usual name for the user, so sessions stand in. {advice}"
        self.formats[file.format.name] = None
        for field, column in columns.items():
            if field != "date":
                self._note_column(field, file.header[column].strip())
        for field in ("status", "method"):
            if isinstance(file.format, AccessLog):
                columns[field] = file.header.index(field)
            elif field in columns and not file.has_text(columns[field]):
                del columns[field]
        clients = [field for field in ("user", "session") if field in columns and _is_client(file, columns[field])]
        if self._needs_time:  # a list of items or users has no events
            columns |= carried_places(file, self._reading.carried)
        for number, cells in enumerate(file.read(columns, self._damage.add)):
            if number == 0 and "item" in columns:
                _refuse_lists_as_text(file, columns["item"], cells.fields["item"])
            if len(cells.lines):
                cells.fields.update({field: addresses(cells.fields[field].cast(pa.string())) for field in clients})
                events = self._events(path, self._without_other_requests(cells))
                yield events
                if len(events) and self._needs_time and not self._times["time"].dated:
                    self._refuse_other_time(file, columns["time"])
            self._damage.refuse_if_hopeless(self._path)

    def _refuse_other_time(self, file: DataFile, column: int) -> None:
        """Small numbers beside a column of dates are more likely a duration, or a clock without colons."""
        others = file.header[:column] + file.header[column + 1 :]
        found = self._wanted.by_name(others).get("time")
        if found and "time" not in self._reading.columns:
            chosen = file.header[column].strip()
            other = others[found[0]].strip()
            raise Refusal(
                f"{file.path}: the time may be {other} or {chosen}, which holds no dates; "
                f"choose one, as in {column_option('time', other)}"
            )

    def _note_column(self, field: str, name: str) -> None:
        fields = [field]
        if field == "path":
            fields = self._in_path
            name = f"{name}, as in {self._pattern}"
        for each in fields:
            self.columns.setdefault(each, {})[name] = None

    def _whole_column(self, field: str) -> Iterator[pa.Array]:
        for file in map(self.open, self._files):
            columns = file.columns()
            if field in columns:
                yield from file.column(columns[field])

    def _leave_out(self, cells: Cells, rows: NDArray[np.bool_], reason: str) -> Cells:
        if not rows.any():
            return cells
        self._damage.left_out[reason] += int(rows.sum())
        return cells.keep(~rows)

    def _without_other_requests(self, cells: Cells) -> Cells:
        """Of a web server's requests, those that opened an item."""
        if self._pattern and "path" in cells.fields:
            cells.fields.update(whole_requests(cells.fields))
            cells.fields.update(ids_in(cells.fields["path"], self._pattern))
            others = np.array(cells.fields["item"].is_null())
            cells = self._leave_out(cells, others, f"for a path other than {self._pattern}")
        for reason, (field, values) in NO_VIEW.items():
            if field in cells.fields:
                found = pc.match_substring_regex(cells.fields[field].cast(pa.string()), values)
                cells = self._leave_out(cells, np.array(found), reason)
        return cells

    def _events(self, path: Path, cells: Cells) -> pa.RecordBatch:
        kinds = np.full(len(cells.lines), IMPRESSION, np.int8)
        if "kind" in cells.fields:
            kinds = self.kinds.read_all(cells.fields["kind"].cast(pa.string()))
            cells = self._leave_out(cells, kinds == IGNORED, "for an ignored kind")
            kinds = kinds[kinds != IGNORED]
        problems: Problems = {}
        found = {"kind": pa.array(kinds), "time_ms": self._time(cells, problems)} | self._ids(path, cells, problems)
        events = as_events(found | carried_texts(cells.fields))
        if BY_SESSION in found:
            events = events.append_column(BY_SESSION, found[BY_SESSION])
        return self._sound(path, cells, events, problems)

    def _sound(self, path: Path, cells: Cells, events: pa.RecordBatch, problems: Problems) -> pa.RecordBatch:
        """The events without those that have a problem. Both sorts are counted."""
        if problems:
            sound = np.ones(len(events), bool)
            sound[list(problems)] = False
            events = events.filter(sound)
            self._count_problems(path, cells, problems)
        self._damage.read += len(events)
        return events

    def _count_problems(self, path: Path, cells: Cells, problems: Problems) -> None:
        last = len(cells.lines) - 1
        if last in problems and any(TOTAL.fullmatch(str(column[last]).strip()) for column in cells.fields.values()):
            self._damage.left_out["as totals"] += 1
            del problems[last]
        self._damage.add_rows(path, cells.lines, problems)

    def _time(self, cells: Cells, problems: Problems) -> pa.Array:
        times = cells.fields["time"]
        if "date" in cells.fields and pa.types.is_string(times.type):
            times = self._with_dates(times, cells.fields["date"], problems)
        return pa.array(self._times["time"].read_all(times, problems))

    def _with_dates(self, times: pa.Array, dates: pa.Array, problems: Problems) -> pa.Array:
        """Puts the date before each time that is only a time of day."""

        def day_of(cell: str) -> str:
            return str(self._times["date"].moment(cell).date())

        is_clock = pc.match_substring_regex(times, _CLOCK)
        if not pc.any(is_clock).as_py():
            return times
        self._note_column("time", "with the date")
        days = read_each(dates.cast(pa.string()).fill_null(""), is_clock, day_of, problems)
        joined = pc.binary_join_element_wise(pa.array(days, pa.string()), times.filter(is_clock), " ")
        return pc.replace_with_mask(times, is_clock, joined.fill_null(""))

    def _ids(self, path: Path, cells: Cells, problems: Problems) -> dict[str, pa.Array]:
        def doubt(column: pa.Array, text: str) -> None:
            if not unicodedata.is_normalized("NFC", text):
                self.decomposed = True
            why = doubt_about(text)
            if why and why not in self._damage.doubts:
                line = cells.lines[pc.index(pc.match_substring(column, text), True).as_py()]
                self._damage.doubts[why] = f"{path.name}, line {line}: the id {text} {why}."

        def read(field: str, column: pa.Array) -> pa.Array:
            if not pa.types.is_string(column.type):
                raise Refusal(f"{path}: the column for the {field} holds times")
            return read_ids(column, problems, partial(doubt, column))

        ids = {field: read(field, cells.fields[field]) for field in ID_FIELDS if field in cells.fields}
        if "session" in cells.fields:
            users = ids.get("user", pa.nulls(len(cells.lines), pa.string()))
            if users.null_count:
                sessions = read("session", pc.if_else(users.is_null(), cells.fields["session"], ""))
                ids["user"] = pc.coalesce(users, sessions)
                if "user" in cells.fields:
                    self.by_session += users.null_count - ids["user"].null_count
                ids[BY_SESSION] = users.is_null()
        if "publisher" in ids:
            ids["publisher"] = ids["publisher"].fill_null(str(NOBODY))
        else:
            ids["publisher"] = pa.repeat(str(ONLY_PUBLISHER), len(cells.lines))
        return ids
