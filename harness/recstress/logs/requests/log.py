"""Recorded requests as a log. Each that a call takes is an event, which carries the request with it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.errors import Refusal
from recstress.logs.events.event import EVENTS, as_events
from recstress.logs.events.log import Log, Tell, silently
from recstress.logs.events.order import by_time
from recstress.logs.files.damage import Damage
from recstress.logs.files.database import BATCH, Database, compute_column
from recstress.logs.requests.credentials import Scrubber, names_a_credential
from recstress.logs.requests.matching import NO_CALL, matched
from recstress.logs.requests.reading import RequestTables, sent_headers
from recstress.logs.requests.safety import hazards
from recstress.logs.tables.table import Cells
from recstress.logs.values.ids_and_counts import Problems
from recstress.scenario.log_options import Reading
from recstress.scenario.match import ANYTHING
from recstress.scenario.recorded import Taker
from recstress.taxonomy import REQUEST

# An event has these beside those of EVENTS, in which `body` and `limit` are the request's.
REQUEST_FIELDS = pa.schema({"choice": pa.int8(), "url": pa.string(), "headers": pa.string()})
_UNMATCHED = "because no call matches them"
_NO_BODY = "because the log does not have their body"
_WITH_A_BODY = pa.array(["POST", "PUT", "PATCH"])
_LIMIT = 'select if(n between 1 and 10000, n, null) from (select try_cast("limit" as smallint) as n from batch)'
_SORTED_ROWS = BATCH // 16  # in a batch, since each may have a body


class _MatchedRequests(RequestTables):
    def __init__(self, path: Path, files: list[Path], reading: Reading, damage: Damage, takers: list[Taker]) -> None:
        super().__init__(path, files, reading, damage)
        self._takers = takers
        entries = [entry for taker in takers for entry in taker.match.entries if entry.keys]
        for entry in entries:
            if names_a_credential(entry.keys[-1]) and not entry.field and entry.value != ANYTHING:
                raise Refusal(f"match: {entry.keys[-1]} looks like a credential, so write * in place of its value")
        if any("publisher" in taker.match.fields for taker in takers):
            self._note_column("publisher", "match")
        self.scrubber = Scrubber({key for entry in entries if entry.field for key in entry.keys})
        self.refused_then = 0  # requests that had an error status when they were recorded

    def batches(self, path: Path) -> Iterator[pa.RecordBatch]:
        for cells in self.requests_in(path):
            cells = self._without_credentials(self._safe(self._matched(cells)))
            if len(cells.lines):
                yield self._with_requests(path, cells)

    def _matched(self, cells: Cells) -> Cells:
        """An id that a request's match does not find may be in a column of the log."""
        calls, ids = matched([taker.match for taker in self._takers], cells.fields)
        cells.fields["call"] = calls
        for field, column in ids.items():
            cells.fields[field] = pc.coalesce(column, cells.fields.get(field, ""))
        return self._leave_out(cells, np.array(calls) == NO_CALL, _UNMATCHED)

    def _safe(self, cells: Cells) -> Cells:
        reasons = {reason: np.array(marks) for reason, marks in hazards(cells.fields).items()}
        reasons[_NO_BODY] = self._lack_a_body(cells.fields)
        kept = np.ones(len(cells.lines), bool)
        for reason, marks in reasons.items():
            cells = self._leave_out(cells, marks[kept], reason)
            kept &= ~marks
        return cells

    def _lack_a_body(self, requests: dict[str, pa.Array]) -> NDArray[np.bool_]:
        """Only a Content-Length of 0 shows that a POST had none."""
        calls = np.array(requests["call"])
        is_read = np.array([taker.match.reads_body for taker in self._takers])[calls]
        is_sent = np.array([taker.as_recorded for taker in self._takers])[calls]
        had_one = pc.and_(pc.is_in(requests["method"], _WITH_A_BODY), pc.not_equal(requests["content_length"], "0"))
        return np.asarray(np.array(pc.equal(requests["body"], "")) & (is_read | (is_sent & np.array(had_one))))

    def _without_credentials(self, cells: Cells) -> Cells:
        cells.fields["query"] = self.scrubber.queries(cells.fields["query"])
        cells.fields["body"] = self.scrubber.bodies(cells.fields["body"])
        stuck = np.array(cells.fields["body"].is_null())
        return self._leave_out(cells, stuck, "for a credential that cannot be taken out of the body")

    def _with_requests(self, path: Path, cells: Cells) -> pa.RecordBatch:
        fields = cells.fields
        calls = np.array(fields["call"])
        problems: Problems = {}
        found = {
            "time_ms": self._time(cells, problems),
            "kind": pa.array(np.array([taker.kind for taker in self._takers], np.int8)[calls]),
            "body": fields["body"],
            **self._ids(path, cells, problems),
        }
        if "limit" in fields:
            found["limit"] = compute_column(_LIMIT, limit=fields["limit"])
        choices = pa.array(np.array([taker.choice for taker in self._takers], np.int8)[calls])
        urls = pc.binary_join_element_wise(fields["path"], fields["query"], "")
        columns = [*as_events(found).columns, choices, urls, sent_headers(fields)]
        events = pa.record_batch(columns, schema=pa.schema([*EVENTS, *REQUEST_FIELDS]))
        self.refused_then += pc.match_substring_regex(fields["status"], r"^[45]\d\d").true_count
        return self._sound(path, cells, events, problems)


class RequestLog(Log):
    reader: _MatchedRequests

    def __init__(
        self, database: Database, path: Path, reading: Reading, takers: list[Taker], tell: Tell = silently
    ) -> None:
        self._takers = takers
        super().__init__(database, path, reading, tell)

    def _new_reader(self, reading: Reading) -> _MatchedRequests:
        return _MatchedRequests(self.path, self.files, reading, self.damage, self._takers)

    def _stored_columns(self) -> list[str]:
        return [*EVENTS.names, *REQUEST_FIELDS.names]

    def _batches(self, encoding: str) -> Iterator[pa.RecordBatch]:
        asks = False
        for events in super()._batches(encoding):
            asks = asks or REQUEST in np.array(events["kind"])
            yield events
        if not asks and self.damage.left_out.total() + self.damage.read > self.damage.count:
            sentences = [f"{self.path}: none of its requests can be sent to a call that asks for a list."]
            advice = f"To list its routes, run: recstress inspect {self.path}"
            raise Refusal(" ".join([*sentences, *self.damage.notes(), advice]))

    def _sorted(self, where: str) -> Iterator[pa.RecordBatch]:
        return by_time(self.database, self.table, "*", where, _SORTED_ROWS)

    def notes(self) -> list[str]:
        notes = super().notes()
        if names := self.reader.scrubber.names:
            notes.append(f"These look like credentials, and were taken out of the requests: {', '.join(names)}.")
        if self.reader.refused_then:
            notes.append(
                f"Requests that got an error status when they were recorded, and are sent all the same: "
                f"{self.reader.refused_then:,}."
            )
        return notes
