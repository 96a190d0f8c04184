"""A user's catalogue or user ids: a table with one row for each, or an event log in which they recur."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from recstress.errors import Refusal
from recstress.logs.events.event_log import COLUMNS, EventLog
from recstress.logs.files.damage import Damage
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.formats.access_log import AccessLog
from recstress.logs.tables.table import Cells, DataFile
from recstress.logs.values.ids_and_counts import Problems
from recstress.scenario.reading import Reading

_ADDED = ["added", "added_at", "published", "published_at", "created", "release_date", "creation_timestamp"]


class IdList(EventLog):
    """Reads like a log, but needs only the column for `field`, which is item or user."""

    _needs_time = False

    def __init__(self, field: str, path: Path, files: list[Path], reading: Reading, damage: Damage) -> None:
        super().__init__(path, files, reading, damage)
        self._field, self._timed = field, True

    def open(self, path: Path) -> DataFile:
        encoding, given = self._reading.encoding, self._reading.columns
        if not (log := DataFile(path, self._wanted, encoding)).missing:
            return log
        if isinstance(log.format, AccessLog):
            return super().open(path)
        # The user's names are those of the log, so here they only come first. A position counts last of all.
        usual = {field: COLUMNS[field] for field in ("user", "item")} | {self._field: [*COLUMNS[self._field], "id"]}
        if self._field == "item":
            usual |= {"publisher": COLUMNS["publisher"], "time": [*_ADDED, *COLUMNS["time"]]}
        else:
            usual["user"] += COLUMNS["session"]
        named = {field: [given[field]] for field in given if not given[field].isdecimal()}
        names = {
            field: [*named.get(field, ()), *others] for field, others in usual.items() if field not in self._unwanted
        }
        file = DataFile(path, Wanted(names, [self._field], {}), encoding)
        if file.missing and self._field in given:
            file = DataFile(path, Wanted(names, [self._field], {self._field: given[self._field]}), encoding)
        if file.missing:
            raise Refusal(f"{file.no_column()}; give it a header with a column named {self._field}")
        return file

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
