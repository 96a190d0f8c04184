"""What a cell with a time means, as people and their tools spell it."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser, tz

from recstress.errors import Refusal
from recstress.logs.values.ids_and_counts import GROUPED, ROUNDED, read_count

LAST_MS = 4_102_444_800_000  # the year 2100
NUMBER = re.compile(r"\d{1,19}([.,]\d+)?([eE]\+?\d\d?)?")
NUMERIC_DATE = r"^\s*(?P<first>\d{1,2})(?P<mark>[/.-])\s?(?P<second>\d{1,2})[/.-]\s?(?P<last>\d{2,4})"
# From 20240301 to 20240301100000123. As a count since 1970, each would fall before 1977 or after 2032.
DIGITS = re.compile(r"(19(?!\d{8}$)|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d([0-5]\d(\d{3})?)?)?)?")
_DAY = r"^(\d{1,4}[/.-]\w{1,3}[/.-]\d{1,4})[ T_-]"
# What Python or dateutil would misread or refuse, and what to write for it.
RESPELLINGS = {
    r"(?:GMT|UTC) ?([+-]\d[\d:]*)(?: \(.*\))?": r"\1",  # else read in the POSIX way, with the sign turned round
    r"( [+-]\d{4}) [A-Z+-]\w+(?: m=.*)?$": r"\1",  # Go
    r"([\dZ])\[[\w/+-]+\]$": r"\1",  # Java
    r"(\d) @ (\d)": r"\1 \2",  # Kibana
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?": r"\1-\2-\3 ",
    _DAY + r"(\d\d?)[.-](\d\d)[.-](\d\d)": r"\1 \2:\3:\4",
    _DAY + r"(\d\d?)[.-](\d\d)( |Z|$)": r"\1 \2:\3\4",  # else 10.30 is 10:00:00.30, and 10-05 has an offset
}
_IN_PLACE = re.compile(r"([^ ]+ [\d:.]+) ([A-Z][a-z]+/[\w/+-]{1,40})")  # as in 2024-03-01 11:00 Europe/Berlin
# Hours from UTC. CST, IST and BST each stand for several zones.
_ZONE_NAMES = {
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
}
_TICKS = range(63 * 10**16, 66 * 10**16)  # .NET's count from 1997 to 2092, which as nanoseconds would be in 1990
_DATE_LIKE = r"[A-Za-z]{3}|\d+([/.-]) ?\d+\1 ?\d"  # dateutil finds a date in almost any number
SERIAL_DAYS = range(30_000, 60_000)


def _offset(name: str | None, offset: int | None) -> int | None:
    if not name or offset is not None:
        return offset
    if name not in _ZONE_NAMES:
        raise _unknown_zone(name)
    return 3600 * _ZONE_NAMES[name]


def _unknown_zone(name: str) -> ValueError:
    return ValueError(f"unknown time zone {name}; write an offset such as +01:00")


def per_second(number: float) -> float:
    """The unit of a count since 1970, told from its size."""
    for unit in (1e9, 1e6, 1e3):
        if number >= unit * 1e8:
            return unit
    return 1


def _count(text: str) -> float:
    number = float(text.replace(",", "."))
    if ROUNDED.fullmatch(text):
        mantissa, _, _ = text.partition("E")
        whole_seconds = int(number / per_second(number))
        if len(mantissa) <= len(str(whole_seconds)):
            raise ValueError(f"a spreadsheet has rounded the time {text}; export it in full")
    return number


class Moments:
    """Reads the cells of one column, one by one. A time without a zone is taken as UTC."""

    def __init__(self, place: str, column: Callable[[], Iterable[pa.Array]]) -> None:
        """`column` goes through all of the cells again, where one of them alone is ambiguous."""
        self._place = place
        self._column = column

    def read(self, cell: str) -> int:
        """Milliseconds since 1970."""
        moment = self.moment(cell)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
        milliseconds = round(moment.timestamp() * 1000)
        if not 0 <= milliseconds < LAST_MS:
            raise ValueError(f"the time {cell!r:.40} is outside the years 1970 to 2099")
        return milliseconds

    def moment(self, cell: str) -> datetime:
        text = cell.strip()
        if not text:
            raise ValueError("the time is missing")
        for spelling, usual in RESPELLINGS.items():
            text = re.sub(spelling, usual, text).rstrip()
        if local := _IN_PLACE.fullmatch(text):
            local_time, zone_name = local.groups()
            zone = tz.gettz(zone_name)
            if not zone:
                raise _unknown_zone(zone_name)
            return self.moment(local_time).replace(tzinfo=zone)
        if DIGITS.fullmatch(text):
            with suppress(ValueError):
                return datetime.strptime(text.ljust(17, "0"), "%Y%m%d%H%M%S%f")
        if NUMBER.fullmatch(text):
            return self._epoch(_count(text))
        if grouped := GROUPED.fullmatch(text):
            return self._epoch(read_count(grouped[1]))
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        return self._in_any_spelling(text)

    def _in_any_spelling(self, text: str) -> datetime:
        numeric = re.match(NUMERIC_DATE, text)
        if numeric and len(numeric["last"]) == 2 and self._year_may_be_first:
            raise Refusal(f"{self._place}: {numeric[0]} may put the year or the day first; write dates as 2024-03-31")
        day_first = numeric is not None and (numeric["mark"] == "." or self._day_first)
        with suppress(parser.ParserError, OverflowError):
            spaced = re.sub(r"^(\d+/\w+/\d{4}):", r"\1 ", text[:60])  # as web servers write it
            moment = parser.parse(spaced, default=datetime.min, dayfirst=day_first, tzinfos=_offset)
            if moment.year > 1 and re.search(_DATE_LIKE, text):
                return moment
        raise ValueError(f"{text!r:.40} is no date or time; write 2024-03-31 or 2024-03-31 14:05:09")

    def _epoch(self, number: float) -> datetime:
        if SERIAL_DAYS.start < number < SERIAL_DAYS.stop and self._serial_days:
            raise Refusal(
                f"{self._place}: the time {number:g} may be a spreadsheet's day number or a count of seconds; "
                "format the column as 2024-03-31 14:05:09"
            )
        if _TICKS.start <= number < _TICKS.stop:
            return datetime.min.replace(tzinfo=UTC) + timedelta(microseconds=number // 10)
        return datetime.fromtimestamp(min(number / per_second(number), LAST_MS / 1000), UTC)

    @cached_property
    def _serial_days(self) -> bool:
        small = r"^\s*\d{1,4}([.,]\d+)?\s*$"
        return not any(pc.any(pc.match_substring_regex(cells, small)).as_py() for cells in self._column())

    @cached_property
    def _day_first(self) -> bool:
        example = ""
        for date in self._numeric_dates():
            first = int(date["first"])
            second = int(date["second"])
            if max(first, second) > 12:
                return first > 12
            if not example and first != second:
                example = date.group()
        if example:
            raise Refusal(f"{self._place}: {example} may put the day or the month first; write dates as 2024-03-31")
        return False

    @cached_property
    def _year_may_be_first(self) -> bool:
        """So it may if the dates then lie closer together, as 24/03/01 and 24/03/02 do."""
        firsts, lasts, marks = set(), set(), set()
        for date in self._numeric_dates():
            if int(date["second"]) > 12 or not 1 <= int(date["last"]) <= 31:
                return False
            firsts.add(int(date["first"]))
            lasts.add(int(date["last"]))
            marks.add(date["mark"])
        if len(firsts) <= 1 and len(lasts) <= 1:  # one day, and only with dashes is the year as often first as last
            return marks == {"-"} and firsts != lasts
        return max(firsts) - min(firsts) < max(lasts) - min(lasts)

    def _numeric_dates(self) -> Iterator[re.Match[str]]:
        for cells in self._column():
            starts = pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(cells), 0, 12).unique().to_pylist()
            for start in starts:
                if date := re.match(NUMERIC_DATE, start):
                    yield date
