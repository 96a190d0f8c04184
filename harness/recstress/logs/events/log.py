"""A log of any supported format, read into a table of events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from recstress.errors import Refusal
from recstress.logs.events.event import DAY_MS, EVENTS, ID_FIELDS, ONLY_PUBLISHER, ORP_COLUMNS, as_events, views_in
from recstress.logs.events.order import Heaps, by_time, store
from recstress.logs.events.orp_log import is_orp_log, read_orp_log
from recstress.logs.events.table_log import BY_SESSION, EventLog
from recstress.logs.events.warning_signs import Bulk, Span, bulk_of, lopsided
from recstress.logs.files.damage import Damage
from recstress.logs.files.database import BATCH, Database, one_row, one_value, open_database
from recstress.logs.files.folders import files_in
from recstress.logs.files.prefetch import prefetched
from recstress.logs.items_and_users import IdList
from recstress.logs.values.event_kinds import CLICK_OR_VIEW
from recstress.logs.values.ids_and_counts import all_numbers
from recstress.logs.values.numbers import respell_numbers
from recstress.scenario.log_options import Reading
from recstress.taxonomy import CLICK, IMPRESSION, KINDS, REQUEST

MAX_ROWS = 500_000_000
_STEPS = {DAY_MS: "day", 3_600_000: "hour", 60_000: "minute", 1000: "second"}
_ORP_ROWS = BATCH // 16  # in a batch, since each has a body

Tell = Callable[[str], None]  # is told how far a long job has come


def silently(_: str) -> None:
    pass


def _with_session_marks(events: pa.RecordBatch, columns: list[str]) -> pa.RecordBatch:
    marks = events[BY_SESSION] if BY_SESSION in events.column_names else pa.repeat(False, len(events))
    return events.select(columns).append_column(BY_SESSION, marks)


class Log:
    """The events of a file or folder, as the table `table` of a database.

    Its columns are those of EVENTS, but it has ORP_COLUMNS only if some file is ORP's.
    """

    def __init__(
        self, database: Database, path: Path, reading: Reading, tell: Tell = silently, only: str | None = None
    ) -> None:
        """With `only`, which is item or user, the file may also be a mere list of those."""
        self.database, self.path, self.tell, self.only = database, path, tell, only
        self.table = f"{only}_rows" if only else "event_rows"
        self.damage = Damage()
        self.files = files_in(path)
        self._orp: set[Path] = set()
        self.reader = self._new_reader(reading)
        self.text_ids: set[str] = set()  # the fields that are not all numbers
        self.named: set[str] = set()  # the fields that some event has
        self.kinds = dict.fromkeys((*range(len(KINDS)), CLICK_OR_VIEW), 0)
        self.carried = () if only else reading.carried
        if self.carried and (self._orp or type(self.reader) is not EventLog):
            raise Refusal(f"{{{self.carried[0]}}} needs a table of events, but {path} holds whole messages")
        stored = [*self._stored_columns(), *self.carried]
        batches = map(self._tally, prefetched(self._batches(reading.encoding)))
        store(database, self.table, (_with_session_marks(batch, stored) for batch in batches))
        self.damage.refuse_if_mostly(path)
        self._renumbered = self._keep_sessions_apart()
        for name in self.carried:
            respell_numbers(database, self.table, f'"{name}"')
        self._settle_clicks()
        if self.reader.decomposed:
            self._join_spellings()
        if only and only not in self.named:
            raise Refusal(f"{path} names no {only}")

    def _new_reader(self, reading: Reading) -> EventLog:
        """Of the files that are tables."""
        self._orp = {file for file in self.files if is_orp_log(file, reading.encoding)}
        tables = [file for file in self.files if file not in self._orp]
        if self.only:
            return IdList(self.only, self.path, tables, reading, self.damage)
        return EventLog(self.path, tables, reading, self.damage)

    def _stored_columns(self) -> list[str]:
        return [name for name in EVENTS.names if self._orp or name not in ORP_COLUMNS]

    @property
    def is_orp(self) -> bool:
        """Whether some file holds ORP's messages, which are replayed with their own bodies."""
        return bool(self._orp)

    @property
    def has_publishers(self) -> bool:
        return self.is_orp or "publisher" in self.reader.columns

    def _batches(self, encoding: str) -> Iterator[pa.RecordBatch]:
        for file in self.files:
            if file in self._orp:
                self.reader.formats["ORP"] = None
                yield from read_orp_log(file, encoding, self.reader.kinds, self.damage)
            else:
                yield from self.reader.batches(file)

    def _tally(self, events: pa.RecordBatch) -> pa.RecordBatch:
        self.tell(f"Reading {self.path.name}: {self.damage.read:,} rows")
        if self.damage.read > MAX_ROWS:
            raise Refusal(f"{self.path} has more than {MAX_ROWS:,} rows; give a part of it")
        kinds = np.array(events["kind"])
        for kind in self.kinds:
            self.kinds[kind] += int(np.count_nonzero(kinds == kind))
        self.named |= {field for field in ID_FIELDS if events[field].null_count < len(events)}
        self.text_ids |= {field for field in set(ID_FIELDS) - self.text_ids if not all_numbers(events[field])}
        return events

    def _keep_sessions_apart(self) -> int:
        """Session 2 is not user 2, so it gets a number that nobody has. Equal texts are no chance, and stay one."""
        renumbered = 0
        if self._any(BY_SESSION) and self._any(f'not {BY_SESSION} and "user" is not null'):
            self.database.execute(f"""
                create temporary table renumbered as with ids as (
                    select "user" as id, "user"::bigint as number,
                        bool_or({BY_SESSION}) != bool_and({BY_SESSION}) as both_ways
                    from {self.table} where regexp_full_match("user", '0|[1-9][0-9]{{0,17}}') group by "user")
                select id, ((select max(number) from ids) + row_number() over (order by number))::varchar as new_id
                from ids where both_ways""")
            self.database.execute(
                f'update {self.table} set "user" = new_id from renumbered where {BY_SESSION} and "user" = id'
            )
            renumbered = one_value(self.database, "select count(*) from renumbered")
            self.database.execute("drop table renumbered")
        self.database.execute(f"alter table {self.table} drop column {BY_SESSION}")
        return renumbered

    def _settle_clicks(self) -> None:
        self.click = CLICK if self.kinds[REQUEST] else IMPRESSION
        if clicks := self.kinds.pop(CLICK_OR_VIEW):
            self.kinds[self.click] += clicks
            self.database.execute(f"update {self.table} set kind = {self.click} where kind = {CLICK_OR_VIEW}")

    def _join_spellings(self) -> None:
        """An id that occurs with its accents both joined and apart is one id. Any other is kept as it is."""
        for field in map('"{}"'.format, ID_FIELDS):
            joined = f"nfc_normalize({field})"
            known = f"{joined} != {field} and {joined} in (select {field} from {self.table})"
            self.database.execute(f"update {self.table} set {field} = {joined} where {known}")

    def one(self, expressions: str) -> tuple[Any, ...]:
        """Aggregates over all events."""
        return one_row(self.database, f"select {expressions} from {self.table}")

    def _any(self, condition: str) -> bool:
        return bool(self.database.sql(f"select 1 from {self.table} where {condition} limit 1").fetchall())

    @cached_property
    def span(self) -> Span:
        """The first and the last time, as the log has them."""
        return Span(*self.one("min(time_ms), max(time_ms)"))

    @cached_property
    def bulk(self) -> Bulk:
        return bulk_of(self.database, self.table, self.span)

    @cached_property
    def step_ms(self) -> int:
        """The coarsest unit that all times are rounded to, if that heaps up events in an instant. Else 1."""
        first, last = self.span
        step = next((step for step in _STEPS if not self._any(f"(time_ms - {first}) % {step} != 0")), 1)
        if step == DAY_MS and (last > first or first % DAY_MS == 0):
            return DAY_MS
        # A few rows that were written by hand have round times too.
        if last > first and self.damage.read >= max(100, 2 * (last - first) / step):
            return step
        return 1

    @property
    def end_ms(self) -> int:
        """No event comes later, even when they are spread."""
        return self.span.last_ms + self.step_ms - 1

    def in_order(self, before_ms: int | None = None) -> Iterator[pa.RecordBatch]:
        """The events by time. Those that share a coarse time are spread evenly over its day, hour, minute or second."""
        self.tell(f"Sorting {self.path.name}: {self.damage.read:,} rows")
        where = "true" if before_ms is None else f"time_ms < {before_ms}"
        heaps = Heaps(self.database, self.table, where, self.step_ms) if self.step_ms > 1 else None
        done = 0
        for events in self._sorted(where):
            if heaps:
                times = heaps.spread(done, len(events))
                events = events.set_column(0, "time_ms", pa.array(times))
                if before_ms is not None:
                    events = events[: np.searchsorted(times, before_ms)]
            done += len(events)
            self.tell(f"Sorting {self.path.name}: {done:,} of {self.damage.read:,} rows")
            if not len(events):
                return
            yield events

    def _sorted(self, where: str) -> Iterator[pa.RecordBatch]:
        """Columns that are the same in every row are kept out of the sorting, which they would slow by half."""
        if self._orp:
            yield from by_time(self.database, self.table, "*", where, _ORP_ROWS)
            return
        columns = 'time_ms, kind, "user", item'
        if self.has_publishers:
            columns += ", publisher"
        columns += "".join(f', "{name}"' for name in self.carried)
        for batch in by_time(self.database, self.table, columns, where, BATCH):
            found = dict(zip(batch.column_names, batch.columns, strict=True))
            found.setdefault("publisher", pa.repeat(str(ONLY_PUBLISHER), len(batch)))
            yield as_events(found)

    def views(self) -> Iterator[pa.RecordBatch]:
        """Batches of VIEWS, in time order."""
        return map(views_in, self.in_order())

    def notes(self) -> list[str]:
        notes = [*self.damage.notes(), *self.reader.kinds.unused(), *self.bulk.notes()]
        notes += lopsided(self.database, self.table, self.damage.read)
        if self.reader.by_session:
            notes.append(f"Rows with no user, whose session stands in for one: {self.reader.by_session:,}.")
        if self._renumbered:
            notes.append(f"Sessions that had the number of a user, and were given a new one: {self._renumbered:,}.")
        for field in sorted({"user", "item"} - self.named):
            notes.append(f"{self.path.name} names no {field}, so nothing in it can be a hit.")
        if self.step_ms > 1:
            unit = _STEPS[self.step_ms]
            notes.append(f"Times are only exact to the {unit}, so each {unit}'s events are spread evenly over it.")
        return notes


@contextmanager
def open_log(path: Path, reading: Reading, tell: Tell = silently) -> Iterator[Log]:
    with open_database() as database:
        yield Log(database, path, reading, tell)
