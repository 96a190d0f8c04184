"""Whole columns of times."""

import re
from contextlib import suppress
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.logs.events.event import DAY_MS
from recstress.logs.files.database import compute, literal
from recstress.logs.values.ids_and_counts import Problems, read_each
from recstress.logs.values.moments import (
    DIGITS,
    LAST_MS,
    NUMBER,
    NUMERIC_DATE,
    RESPELLINGS,
    SERIAL_DAYS,
    Moments,
    per_second,
)

_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+(Z|[+-][\d:]+)?")
_ABOVE_DIGITS = 3e8  # seconds, in 1979; a smaller count may be a date in digits, or start with the log
_FEW = 200  # cells, for which a search for the format does not pay
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y", "%a %b %d %Y", "%a, %d %b %Y", "%d/%b/%Y")
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_ZONES = ("", "Z", " UTC", " GMT", "%z", " %z")
_DIGIT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%g"}


class Times(Moments):
    """`read` defines what a cell means. `read_all` gets there faster, with SQL that agrees with it on a sample."""

    _query: str | None = None
    dated = False  # the times are real dates, and no count from the log's own start

    def read_all(self, cells: pa.Array, problems: Problems) -> NDArray[np.int64]:
        times = self._milliseconds(cells, problems)
        early = times < DAY_MS
        self.dated = self.dated or bool((times >= _ABOVE_DIGITS * 1000).sum() > (~early).sum() / 2)
        for row in np.flatnonzero(early).tolist() if self.dated else ():
            problems.setdefault(row, "the time is 0 or 1 January 1970, which stands for a missing one")
        return times

    def _milliseconds(self, cells: pa.Array, problems: Problems) -> NDArray[np.int64]:
        if pa.types.is_timestamp(cells.type):
            times = np.array(cells.cast(pa.timestamp("ms"), safe=False).cast(pa.int64()).fill_null(-1))
            for row in np.flatnonzero((times < 0) | (times >= LAST_MS)).tolist():
                problems.setdefault(row, "the time is missing, or outside the years 1970 to 2099")
            return times
        if len(cells) and (first := cells[0].as_py()) != first.strip():
            cells = pc.ascii_trim_whitespace(cells)
        for spelling, usual in RESPELLINGS.items():
            if len(cells) and re.search(spelling, cells[0].as_py()):
                cells = pc.replace_substring_regex(cells, spelling, usual)
        times = self._quickly(cells)
        if (rest := (times < 0) | (times >= LAST_MS)).any():
            times[rest] = [time or 0 for time in read_each(cells, pa.array(rest), self.read, problems)]
            if rest.sum() > _FEW:
                self._query = None  # the spelling may have changed
        return times

    def _quickly(self, cells: pa.Array) -> NDArray[np.int64]:
        """-1 for each cell that is left to `read`."""
        if len(cells) > _FEW and (iso := _ISO.fullmatch(cells[0].as_py())):
            with suppress(pa.ArrowInvalid):  # the commonest spelling, which Arrow reads five times as fast as SQL does
                microseconds = np.array(cells.cast(pa.timestamp("us", iso[1] and "UTC")).cast(pa.int64()), np.int64)
                return (microseconds + 500) // 1000
        if len(cells) > _FEW and (query := self._query or self._find_query(cells)):
            self._query = query
            return np.array(compute(f"select coalesce({query}, -1) from batch", cell=cells)[0]).copy()
        return np.full(len(cells), -1)

    def _find_query(self, cells: pa.Array) -> str | None:
        sample = {}
        for text in cells.take(np.linspace(0, len(cells) - 1, 50).astype(int)).to_pylist():
            with suppress(ValueError):
                sample[text] = self.read(text)
        if not sample:
            return None
        text, cell, truth = list(sample)[len(sample) // 2], pa.array(sample), np.array(list(sample.values()))
        if DIGITS.fullmatch(text):
            query = f"if(length(cell) = {len(text)}, {_parsed([_DIGIT_FORMATS[len(text)]])}, null)"
        elif NUMBER.fullmatch(text):
            unit = per_second(usual := float(text.replace(",", ".")))
            number = "try_cast(cell as double)"
            least = unit * _ABOVE_DIGITS if usual >= _ABOVE_DIGITS else SERIAL_DAYS.stop
            fits = f"{number} between {least} and {unit * LAST_MS / 1000} and not contains(cell, 'E+')"
            query = f"if({fits}, round({number} * {1000 / unit})::bigint, null)"
        elif formats := self._formats(list(sample)):
            query = _parsed(formats)
        else:
            return None
        found = np.array(compute(f"select coalesce({query}, -1) from batch", cell=cell)[0])
        return query if ((found < 0) | (abs(found - truth) <= 1)).all() else None

    def _formats(self, sample: list[str]) -> list[str]:
        """The usual formats that fit some of the sample."""
        days = list(_DATES)
        if any((date := re.match(NUMERIC_DATE, text)) and date["mark"] != "." for text in sample):
            days = [f"%d{mark}%m{mark}%Y" if self._day_first else f"%m{mark}%d{mark}%Y" for mark in "/-"]
        cells, starts = pa.array(sample), ["".join(parts) for parts in product(days, " T:")]

        def fitting(formats: list[str], text: str) -> list[str]:
            counts = ", ".join(f"count(try_strptime({text}, {literal(each)}))" for each in formats)
            found = compute(f"select {counts} from batch", cell=cells).columns
            return [each for each, count in zip(formats, found, strict=True) if count[0].as_py()]

        starts = fitting([f"{start}%H" for start in starts], r"regexp_extract(cell, '^(.*\d{4}.*?\d):\d\d', 1)")
        timed = [start.removesuffix("%H") + "".join(rest) for start in starts for rest in product(_CLOCKS, _ZONES)]
        return fitting(timed + days, "cell")


def _parsed(formats: list[str]) -> str:
    return f"coalesce({', '.join(f'epoch_ms(try_strptime(cell, {literal(each)}))' for each in formats)})"
