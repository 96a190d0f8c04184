"""Times, as people and their tools spell them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as dates
from numpy.typing import NDArray

from recstress.errors import Refusal
from recstress.logs.cells import GROUPED, ROUNDED, Problems, read_count, read_each
from recstress.logs.database import compute, literal

_LAST_MS = 4_102_444_800_000  # the year 2100
_NUMBER = re.compile(r"\d{1,19}([.,]\d+)?([eE]\+?\d\d?)?")
_NUMERIC_DATE = r"^\s*(?P<first>\d{1,2})(?P<mark>[/.-])\s?(?P<second>\d{1,2})[/.-]\s?\d{2,4}"
# From 20240301 to 20240301100000123. As a count since 1970, each would fall before 1977 or after 2032.
_DIGITS = re.compile(r"(19(?!\d{8}$)|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d([0-5]\d(\d{3})?)?)?)?")
_ABOVE_DIGITS = 3e8  # seconds, in 1979
# dateutil reads GMT+0100 in the POSIX way, as an hour behind. JavaScript adds the zone's name in brackets.
_GMT_OFFSET = r"(?:GMT|UTC) ?([+-]\d[\d:]*)(?: \(.*\))?"
_DATE_LIKE = r"[A-Za-z]{3}|\d+([/.-]) ?\d+\1 ?\d"  # dateutil finds a date in almost any number
_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+(Z|[+-][\d:]+)?")
_SERIAL_DAYS = range(30_000, 60_000)

_FEW = 200  # cells, for which a search for the format does not pay
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y", "%a %b %d %Y", "%a, %d %b %Y", "%d/%b/%Y")
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_ZONES = ("", "Z", " UTC", " GMT", "%z", " %z")
_DIGIT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%g"}


def _offset(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(f"unknown time zone {name}; write an offset such as +01:00")
    return offset


def _per_second(number: float) -> float:
    """The unit of a count since 1970, told from its size."""
    return next((unit for unit in (1e9, 1e6, 1e3) if number >= unit * 1e8), 1)


class Times:
    """Reads one column of times, as milliseconds since 1970. A time without a zone is taken as UTC.

    `read` defines what a cell means. `read_all` gets there faster, with SQL that agrees with it on a sample.
    """

    def __init__(self, place: str, column: Callable[[], Iterable[pa.Array]]) -> None:
        """`column` goes through all of the cells again, where one of them alone is ambiguous."""
        self._place = place
        self._column = column
        self._query: str | None = None

    def read_all(self, cells: pa.Array, problems: Problems) -> NDArray[np.int64]:
        if pa.types.is_timestamp(cells.type):
            times = np.array(cells.cast(pa.timestamp("ms"), safe=False).cast(pa.int64()).fill_null(-1))
            for row in np.flatnonzero((times < 0) | (times >= _LAST_MS)).tolist():
                problems.setdefault(row, "the time is missing, or outside the years 1970 to 2099")
            return times
        if len(cells) and (first := cells[0].as_py()) != first.strip():
            cells = pc.ascii_trim_whitespace(cells)
        if len(cells) and re.search(_GMT_OFFSET, cells[0].as_py()):
            cells = pc.replace_substring_regex(cells, _GMT_OFFSET, r"\1")
        times = self._quickly(cells)
        if (rest := (times < 0) | (times >= _LAST_MS)).any():
            times[rest] = [time or 0 for time in read_each(cells, pa.array(rest), self.read, problems)]
            if rest.sum() > _FEW:
                self._query = None  # the spelling may have changed
        return times

    def read(self, cell: str) -> int:
        moment = self.moment(cell)
        milliseconds = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
        if not 0 <= milliseconds < _LAST_MS:
            raise ValueError(f"the time {cell!r:.40} is outside the years 1970 to 2099")
        return milliseconds

    def moment(self, cell: str) -> datetime:
        text = re.sub(_GMT_OFFSET, r"\1", cell.strip())
        if not text:
            raise ValueError("the time is missing")
        if _DIGITS.fullmatch(text):
            with suppress(ValueError):
                return datetime.strptime(text.ljust(17, "0"), "%Y%m%d%H%M%S%f")
        if _NUMBER.fullmatch(text):
            number = float(text.replace(",", "."))
            if ROUNDED.fullmatch(text) and len(text.partition("E")[0]) <= len(str(int(number / _per_second(number)))):
                raise ValueError(f"a spreadsheet has rounded the time {text}; export it in full")
            return self._epoch(number)
        if grouped := GROUPED.fullmatch(text):
            return self._epoch(read_count(grouped[1]))
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        numeric = re.match(_NUMERIC_DATE, text)
        day_first = numeric is not None and (numeric["mark"] == "." or self._day_first)
        with suppress(dates.ParserError, OverflowError):
            spaced = re.sub(r"^(\d+/\w+/\d{4}):", r"\1 ", text[:60])  # as web servers write it
            moment = dates.parse(spaced, default=datetime.min, dayfirst=day_first, tzinfos=_offset)
            if moment.year > 1 and re.search(_DATE_LIKE, text):
                return moment
        raise ValueError(f"{text!r:.40} is no date or time; write 2024-03-31 or 2024-03-31 14:05:09")

    def _epoch(self, number: float) -> datetime:
        if _SERIAL_DAYS.start < number < _SERIAL_DAYS.stop and self._serial_days:
            raise Refusal(
                f"{self._place}: the time {number:g} may be a spreadsheet's day number or a count of seconds; "
                "format the column as 2024-03-31 14:05:09"
            )
        return datetime.fromtimestamp(min(number / _per_second(number), _LAST_MS / 1000), UTC)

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
        if _DIGITS.fullmatch(text):
            query = f"if(length(cell) = {len(text)}, {_parsed([_DIGIT_FORMATS[len(text)]])}, null)"
        elif _NUMBER.fullmatch(text):
            unit = _per_second(usual := float(text.replace(",", ".")))
            number = "try_cast(cell as double)"
            least = unit * _ABOVE_DIGITS if usual >= _ABOVE_DIGITS else _SERIAL_DAYS.stop
            fits = f"{number} between {least} and {unit * _LAST_MS / 1000} and not contains(cell, 'E+')"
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
        if any((date := re.match(_NUMERIC_DATE, text)) and date["mark"] != "." for text in sample):
            days = [f"%d{mark}%m{mark}%Y" if self._day_first else f"%m{mark}%d{mark}%Y" for mark in "/-"]
        cells, starts = pa.array(sample), ["".join(parts) for parts in product(days, " T:")]

        def fitting(formats: list[str], text: str) -> list[str]:
            counts = ", ".join(f"count(try_strptime({text}, {literal(each)}))" for each in formats)
            found = compute(f"select {counts} from batch", cell=cells).columns
            return [each for each, count in zip(formats, found, strict=True) if count[0].as_py()]

        starts = fitting([f"{start}%H" for start in starts], r"regexp_extract(cell, '^(.*\d{4}.*?\d):\d\d', 1)")
        timed = [start.removesuffix("%H") + "".join(rest) for start in starts for rest in product(_CLOCKS, _ZONES)]
        return fitting(timed + days, "cell")

    @cached_property
    def _serial_days(self) -> bool:
        small = r"^\s*\d{1,4}([.,]\d+)?\s*$"
        return not any(pc.any(pc.match_substring_regex(cells, small)).as_py() for cells in self._column())

    @cached_property
    def _day_first(self) -> bool:
        example = ""
        for cells in self._column():
            starts = pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(cells), 0, 12).unique().to_pylist()
            for date in filter(None, (re.match(_NUMERIC_DATE, start) for start in starts)):
                first, second = int(date["first"]), int(date["second"])
                if max(first, second) > 12:
                    return first > 12
                example = example or (date[0] if first != second else "")
        if example:
            raise Refusal(f"{self._place}: {example} may put the day or the month first; write dates as 2024-03-31")
        return False


def _parsed(formats: list[str]) -> str:
    return f"coalesce({', '.join(f'epoch_ms(try_strptime(cell, {literal(each)}))' for each in formats)})"
