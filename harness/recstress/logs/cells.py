"""Ids, counts and times, as people and spreadsheets spell them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property
from unicodedata import normalize

from dateutil import parser as dates

from recstress.errors import Refusal
from recstress.ids import NOBODY, Id, canonical

EMPTY = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"}
_ROUNDED = re.compile(r"\d[.,]\d{1,8}E\+\d\d")
_CELL_ERROR = re.compile(r"#[A-Z/0]+[!?]")
# What a spreadsheet makes of a number. Groups between points stay text, since real product codes look so.
_NUMBER_AS_ID = re.compile(rf"[1-9]\d{{0,14}}(\.0)?|[1-9]\d{{0,2}}([,'’ ]\d{{3}}){{1,4}}|{_ROUNDED.pattern}")
DOTTED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_GROUPED = re.compile(r"([1-9]\d{0,2}(?:([.,'’ \xa0\u202f])\d{3})(?:\2\d{3})*)(?:(?!\2)[.,]0+)?")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])\s?(\d{1,2})\2\s?\d{2,4}")
_LAST_MS = 4_102_444_800_000  # the year 2100


def read_text(value: object) -> str:
    text = "" if value is None else str(value).strip()
    if not text.isascii() and re.search("[\udc80-\udcff]", text):
        raise ValueError("not UTF-8 text; save the file as UTF-8")
    return text


def read_id(value: object) -> Id:
    if type(value) is int:
        return canonical(value)
    if isinstance(value, bool | dict | list):
        raise ValueError(f"{value!r:.40} is no id")
    text = read_text(value)
    if text.lower() in EMPTY or text == "0.0":
        return NOBODY
    if text.isascii() and text.isalnum() and len(text) < 100:
        return canonical(text)
    if len(text) > 1000:
        raise ValueError("an id has at most 1,000 characters")
    if _CELL_ERROR.fullmatch(text):
        raise ValueError(f"{text} is a spreadsheet's error, not an id")
    if text[0].isdigit() and _NUMBER_AS_ID.fullmatch(number := normalize("NFKC", text)):
        return canonical(read_count(number))
    return canonical(text)


def read_count(value: object) -> int:
    text = normalize("NFKC", read_text(value)).lstrip("+")
    if _ROUNDED.fullmatch(text):
        digits, exponent = re.sub("[.,]", "", text).split("E+")
        if len(digits) <= int(exponent):
            raise ValueError(f"a spreadsheet has rounded the number {text}; export the column as text")
        text = f"{digits[: int(exponent) + 1]}.{digits[int(exponent) + 1 :]}0"
    if grouped := _GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", grouped[1])
    if plain := re.fullmatch(r"(\d{1,15})([.,]0+)?", text):
        return int(plain[1])
    raise ValueError(f"{text!r:.40} is not a whole number of 0 or more")


def _offset(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(f"unknown time zone {name}; write an offset such as +01:00")
    return offset


class Times:
    """Reads one column of times, as milliseconds since 1970. A time without a zone is taken as UTC."""

    def __init__(self, place: str, column: Callable[[], Iterable[object]]) -> None:
        self._place = place
        self._column = column

    def read(self, value: object) -> int:
        moment = self.moment(value)
        milliseconds = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
        if not 0 <= milliseconds < _LAST_MS:
            raise ValueError(f"the time {value!r:.40} is outside the years 1970 to 2099")
        return milliseconds

    def moment(self, value: object) -> datetime:
        if isinstance(value, date):
            return datetime.fromisoformat(value.isoformat())
        text = read_text(value)
        if _ROUNDED.fullmatch(text):
            raise ValueError(f"a spreadsheet has rounded the time {text}; export it in full")
        if re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?", text):
            return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
        if re.fullmatch(r"\d{1,19}([.,]\d+)?(e\+?\d\d)?", text):
            return self._epoch(float(text.replace(",", ".")))
        if grouped := _GROUPED.fullmatch(text):
            return self._epoch(read_count(grouped[1]))
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        numeric = _NUMERIC_DATE.match(text)
        day_first = numeric is not None and (numeric[2] == "." or self._day_first)
        with suppress(dates.ParserError, OverflowError):
            moment = dates.parse(text[:60], default=datetime.min, dayfirst=day_first, tzinfos=_offset)
            if moment.year > 1:
                return moment
        raise ValueError(f"{text!r:.40} is no date or time; write 2024-03-31 or 2024-03-31 14:05:09")

    def _epoch(self, number: float) -> datetime:
        if 30_000 < number < 60_000 and self._serial_days:
            raise Refusal(
                f"{self._place}: the time {number:g} may be a spreadsheet's day number or a count of seconds; "
                "format the column as 2024-03-31 14:05:09"
            )
        per_second = next((unit for unit in (1e9, 1e6, 1e3) if number >= unit * 1e8), 1)
        return datetime.fromtimestamp(min(number / per_second, _LAST_MS / 1000), UTC)

    @cached_property
    def _serial_days(self) -> bool:
        return not any(re.fullmatch(r"\d{1,4}([.,]\d+)?", str(value).strip()) for value in self._column())

    @cached_property
    def _day_first(self) -> bool:
        example = ""
        for value in self._column():
            if match := _NUMERIC_DATE.match(str(value).strip()):
                first, second = int(match[1]), int(match[3])
                if max(first, second) > 12:
                    return first > 12
                example = example or (match[0] if first != second else "")
        if example:
            raise Refusal(f"{self._place}: {example} may put the day or the month first; write dates as 2024-03-31")
        return False
