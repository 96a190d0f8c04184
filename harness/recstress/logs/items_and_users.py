"""A user's catalogue or user ids: a table with one row for each, or an event log in which they recur."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.errors import Refusal
from recstress.logs.events.table_log import COLUMNS, EventLog
from recstress.logs.files.damage import Damage
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.formats.access_log import AccessLog
from recstress.logs.tables.table import Cells, DataFile
from recstress.logs.values.ids_and_counts import TOTAL, Problems
from recstress.scenario.log_options import Reading

_ADDED = ["added", "added_at", "published", "published_at", "created", "release_date", "creation_timestamp"]


class IdList(EventLog):
    """Reads like a log, but needs only the column for `field`, which is item or user."""

    _needs_time = False

    def __init__(self, field: str, path: Path, files: list[Path], reading: Reading, damage: Damage) -> None:
        super().__init__(path, files, reading, damage)
        self._field = field
        self._timed = True  # until the times turn out to be unreadable

    def open(self, path: Path) -> DataFile:
        encoding = self._reading.encoding
        given = self._reading.columns
        log = DataFile(path, self._wanted, encoding)
        if not log.missing:
            return log
        if isinstance(log.format, AccessLog):
            return super().open(path)
        names = self._names_in_a_list()
        file = DataFile(path, Wanted(names, [self._field], {}), encoding)
        if file.missing and self._field in given:  # a position counts last of all
            file = DataFile(path, Wanted(names, [self._field], {self._field: given[self._field]}), encoding)
        if file.missing:
            raise Refusal(f"{file.no_column()}; give it a header with a column named {self._field}")
        return file

    def _names_in_a_list(self) -> dict[str, list[str]]:
        """The names that the user gave are those of the log, so here they only come first."""
        if self._field == "item":
            names = {
                "user": COLUMNS["user"],
                "item": [*COLUMNS["item"], "id"],
                "publisher": COLUMNS["publisher"],
                "time": [*_ADDED, *COLUMNS["time"]],
            }
        else:
            names = {"user": [*COLUMNS["user"], "id", *COLUMNS["session"]], "item": COLUMNS["item"]}
        for field, name in self._reading.columns.items():
            if field in names and not name.isdecimal():
                names[field] = [name, *names[field]]
        return {field: usual for field, usual in names.items() if field not in self._unwanted}

    def _events(self, path: Path, cells: Cells) -> pa.RecordBatch:
        return super()._events(path, self._leave_out(cells, self._totals(cells), "as totals"))

    def _totals(self, cells: Cells) -> NDArray[np.bool_]:
        """A spreadsheet's sums. Where ids are words, one above the last row may really be Total."""
        ids = pc.ascii_trim_whitespace(cells.fields.get(self._field, pa.repeat("", len(cells.lines))).cast(pa.string()))
        totals = np.array(pc.match_substring_regex(ids, f"^(?:{TOTAL.pattern})$", ignore_case=True).fill_null(False))
        if totals[:-1].any() and not pc.all(pc.match_substring_regex(ids.filter(~totals), r"\d|^$")).as_py():
            totals[:-1] = False
        return totals

    def _time(self, cells: Cells, problems: Problems) -> pa.Array:
        """An item is in the catalogue even if its time cannot be read."""
        if self._timed and "time" in cells.fields:
            unread: Problems = {}
            try:
                times = np.array(super()._time(cells, unread))
                self._timed = len(unread) < len(times) or len(times) < 1000
                return pa.array(times, mask=np.isin(np.arange(len(times)), list(unread)))
            except Refusal as refusal:
                self._timed = False
                self._damage.doubts["added"] = f"The times in this file are not used. {refusal}."
        return pa.nulls(len(cells.lines), pa.int64())
