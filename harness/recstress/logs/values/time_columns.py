"""Whole columns of times.

`Moments.read` defines what a cell means, but is slow. So a long column goes to Arrow if it is in ISO 8601, and else to
SQL that agrees with `read` on some examples. Only the cells that those leave are read one by one. pandas could stand in
for both, but a log then takes seven times as long with a web server's times, and thirty times with AM and PM.
"""

import re
from contextlib import suppress
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.logs.events.event import DAY_MS
from recstress.logs.files.database import compute, compute_column, literal
from recstress.logs.values.ids_and_counts import Problems, read_each
from recstress.logs.values.time_spellings import (
    DIGITS,
    LAST_MS,
    NUMBER,
    NUMERIC_DATE,
    RESPELLINGS,
    SERIAL_DAYS,
    Moments,
    per_second,
)

_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+(?P<zone>Z|[+-][\d:]+)?")
_ABOVE_DIGITS = 3e8  # seconds, in 1979; a smaller count may be a date in digits, or start with the log
_FEW = 200  # cells, for which a search for the format does not pay
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y", "%a %b %d %Y", "%a, %d %b %Y", "%d/%b/%Y")
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_ZONES = ("", "Z", " UTC", " GMT", "%z", " %z")
_DIGIT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%g"}


class Times(Moments):
    _query: str | None = None  # an expression for the milliseconds of `cell`, kept from one batch to the next
    dated = False  # the times are real dates, and no count from the log's own start

    def read_all(self, cells: pa.Array, problems: Problems) -> NDArray[np.int64]:
        times = self._milliseconds(cells, problems)
        early = times < DAY_MS
        if (times >= _ABOVE_DIGITS * 1000).sum() > (~early).sum() / 2:
            self.dated = True
        if self.dated:
            for row in np.flatnonzero(early).tolist():
                problems.setdefault(row, "the time is 0 or 1 January 1970, which stands for a missing one")
        return times

    def _milliseconds(self, cells: pa.Array, problems: Problems) -> NDArray[np.int64]:
        if pa.types.is_timestamp(cells.type):
            times = np.array(cells.cast(pa.timestamp("ms"), safe=False).cast(pa.int64()).fill_null(-1))
            for row in np.flatnonzero((times < 0) | (times >= LAST_MS)).tolist():
                problems.setdefault(row, "the time is missing, or outside the years 1970 to 2099")
            return times
        cells = _respelled(cells)
        times = self._quickly(cells)
        rest = (times < 0) | (times >= LAST_MS)
        if rest.any():
            singly = read_each(cells, pa.array(rest), self.read, problems)
            times[rest] = [0 if time is None else time for time in singly]
            if rest.sum() > _FEW:
                self._query = None  # the spelling may have changed
        return times

    def _quickly(self, cells: pa.Array) -> NDArray[np.int64]:
        """-1 for each cell that is left to `read`."""
        if len(cells) <= _FEW:
            return np.full(len(cells), -1)
        if iso := _ISO.fullmatch(cells[0].as_py()):
            zone = "UTC" if iso["zone"] else None
            with suppress(pa.ArrowInvalid):  # the commonest spelling, which Arrow reads five times as fast as SQL does
                microseconds = np.array(cells.cast(pa.timestamp("us", zone)).cast(pa.int64()), np.int64)
                return (microseconds + 500) // 1000
        if self._query is None:
            self._query = self._find_query(cells)
        if self._query is None:
            return np.full(len(cells), -1)
        if len(cells[:_FEW].unique()) > _FEW / 2:
            return _by_query(self._query, cells)
        distinct = cells.dictionary_encode()  # a busy log has each second many times
        return _by_query(self._query, distinct.dictionary).take(np.array(distinct.indices))

    def _find_query(self, cells: pa.Array) -> str | None:
        examples: dict[str, int] = {}
        for text in cells.take(np.linspace(0, len(cells) - 1, 50).astype(int)).to_pylist():
            with suppress(ValueError):
                examples[text] = self.read(text)
        if not examples:
            return None
        texts = list(examples)
        query = self._likely_query(texts)
        if query is None:
            return None
        found = _by_query(query, pa.array(texts))
        agrees = abs(found - np.array(list(examples.values()))) <= 1
        return query if (agrees | (found < 0)).all() else None

    def _likely_query(self, examples: list[str]) -> str | None:
        typical = examples[len(examples) // 2]
        if DIGITS.fullmatch(typical):
            return f"if(length(cell) = {len(typical)}, {_parsed([_DIGIT_FORMATS[len(typical)]])}, null)"
        if NUMBER.fullmatch(typical):
            return _counted_like(float(typical.replace(",", ".")))
        formats = self._formats(examples)
        return _parsed(formats) if formats else None

    def _formats(self, examples: list[str]) -> list[str]:
        """The usual formats that fit some of the examples. There are many, so the date's format is settled first."""
        days = list(_DATES)
        if any(map(_may_put_month_first, examples)):
            order = ("%d", "%m", "%Y") if self._day_first else ("%m", "%d", "%Y")
            days = [mark.join(order) for mark in "/-"]
        cells = pa.array(examples)
        up_to_hour = [f"{day}{gap}%H" for day, gap in product(days, " T:")]
        up_to_hour = _fitting(up_to_hour, cells, r"regexp_extract(cell, '^(.*\d{4}.*?\d):\d\d', 1)")
        timed = [start.removesuffix("%H") + clock + zone for start, clock, zone in product(up_to_hour, _CLOCKS, _ZONES)]
        return _fitting(timed + days, cells, "cell")


def _respelled(cells: pa.Array) -> pa.Array:
    """Does to the whole column what `read` would do to its first cell."""
    if not len(cells):
        return cells
    first = cells[0].as_py()
    if first != first.strip():
        cells = pc.ascii_trim_whitespace(cells)
    for spelling, usual in RESPELLINGS.items():
        if re.search(spelling, cells[0].as_py()):
            cells = pc.replace_substring_regex(cells, spelling, usual)
    return cells


def _may_put_month_first(text: str) -> bool:
    date = re.match(NUMERIC_DATE, text)
    return date is not None and date["mark"] != "."


def _by_query(query: str, cells: pa.Array) -> NDArray[np.int64]:
    return np.array(compute_column(f"select coalesce({query}, -1) from batch", cell=cells)).copy()


def _fitting(formats: list[str], cells: pa.Array, expression: str) -> list[str]:
    """The formats that read the expression for at least one cell."""
    counts = ", ".join(f"count(try_strptime({expression}, {literal(each)}))" for each in formats)
    found = compute(f"select {counts} from batch", cell=cells).columns
    return [each for each, count in zip(formats, found, strict=True) if count[0].as_py()]


def _counted_like(typical: float) -> str:
    """SQL for counts in the unit of this one. It leaves out those that may mean something else."""
    unit = per_second(typical)
    number = "try_cast(cell as double)"
    least = unit * _ABOVE_DIGITS if typical >= _ABOVE_DIGITS else SERIAL_DAYS.stop
    fits = f"{number} between {least} and {unit * LAST_MS / 1000} and not contains(cell, 'E+')"
    return f"if({fits}, round({number} * {1000 / unit})::bigint, null)"


def _parsed(formats: list[str]) -> str:
    attempts = [f"epoch_ms(try_strptime(cell, {literal(each)}))" for each in formats]
    return f"coalesce({', '.join(attempts)})"
