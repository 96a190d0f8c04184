"""Which columns may hold a field that was not found. An id needs both a name and values that speak for it."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from recstress.errors import Refusal
from recstress.logs.tables.columns import plain
from recstress.logs.tables.formats.json_cells import is_no_value
from recstress.logs.tables.table import DataFile
from recstress.logs.values.ids_and_counts import EMPTY, has_several_ids
from recstress.logs.values.time_spellings import NUMBER, Moments

_MOST_COLUMNS = 300
_MANY = 50  # rows, among which an id takes more than two values
_EARLIEST_MS = 315_532_800_000  # 1980; a smaller count since 1970 is more likely an id
_PEOPLE = (
    "user|customer|cust|person|member|visitor|reviewer|shopper|buyer|client|account|listener|viewer|player|reader"
    "|subscriber|student|learner"
)
_THINGS = (
    "item|product|prod|article|movie|film|book|song|track|video|content|story|news|episode|game|anime|recipe|listing"
    "|offer|business|venue|course|stock|goods"
)
_ID = "(id|uuid|guid|key|no|nr|number|code|hash|idx|index|ref|reference)"
# By field, what a plain name ends with. The first that fits some column counts.
_NAMES = {
    "user": [
        f"({_PEOPLE}|distinct){_ID}|^(uid|who)",
        f"({_PEOPLE})(name)?",
        f"(session|sess|visit|device|cookie){_ID}?",
    ],
    "item": [
        f"({_THINGS}){_ID}|asin|isbn(10|13)?|sku|^(aid|iid|what)",
        f"({_THINGS})(name|title)?|({_THINGS}).*\\.id|(clicked|viewed|bought|purchased)(ids|items)?|({_THINGS})ids",
    ],
}
_COUNT_OR_FLAG = re.compile(r"(is|has|n|num|number|total|count|new|avg)([_ ]|(?=[A-Z]))")
_TIME = re.compile("time|date|dat$|stamp|when|epoch|ts$|at$")
_OTHER_TIME = re.compile("birth|signup|regist|release|join|expir|publish")


class Sample(NamedTuple):
    name: str  # as --column takes it
    cells: list[str]  # the first that are not empty


def samples_of(file: DataFile) -> list[Sample]:
    """Of the columns that hold no field yet."""
    taken = set(chain.from_iterable(file.wanted.match(file.header).values()))
    free = [place for place in range(min(len(file.header), _MOST_COLUMNS)) if place not in taken]
    samples = []
    for place, cells in file.examples(free).items():
        if filled := [cell for cell in cells if cell.lower() not in EMPTY]:
            samples.append(Sample(file.header[place].strip() or str(place + 1), filled))
    return samples


def candidates(field: str, samples: Sequence[Sample]) -> list[Sample]:
    if field == "time":
        return _times(samples)
    if field == "path":
        return [each for each in samples if are_urls(each.cells) and "refer" not in each.name.lower()]
    for ending in _NAMES.get(field, ()):
        named = [each for each in samples if _ends_with(each.name, ending)]
        if found := [each for each in named if _are_ids(each.cells)]:
            return found
    return []


def passed_over_user(file: DataFile) -> str | None:
    """A column that looks more like the user than the session does, which stands in for want of one."""
    if "user" not in file.wanted.usual or "user" in {*file.missing, *file.wanted.match(file.header)}:
        return None
    ending = _NAMES["user"][0]
    if not any(_ends_with(name, ending) for name in file.header):
        return None
    return next((each.name for each in candidates("user", samples_of(file)) if _ends_with(each.name, ending)), None)


def _ends_with(name: str, ending: str) -> bool:
    *outer, last = name.split(".")
    if _COUNT_OR_FLAG.match(last):
        return False
    spellings = (plain(name), plain(last), f"{plain(''.join(outer))}.{plain(last)}")
    return any(re.search(f"({ending})$", spelling) for spelling in spellings)


def _most(cells: Sequence[str], fits: Callable[[str], object]) -> bool:
    return sum(bool(fits(cell)) for cell in cells) > len(cells) / 2


def are_urls(cells: Sequence[str]) -> bool:
    return _most(cells, re.compile(r"([A-Z]+ )?(/|https?://)").match)


def _are_ids(cells: list[str]) -> bool:
    """Flags, fractions, dates and objects are none."""
    if len(set(cells)) <= 2 and (len(cells) >= _MANY or set(cells) <= {"0", "1"}):
        return False
    if _most(cells, re.compile(r"-?\d+[.,]\d*[1-9]\d*$|\d+[/.-]\d+[/.-]\d+[ T]\d+:|\d{4}-\d\d-\d\d$").match):
        return False
    if _most(cells, is_no_value):
        return _most(cells, lambda cell: cell.startswith("[") and "{" not in cell)  # each entry is then an event
    return not has_several_ids(cells)


def _times(samples: Sequence[Sample]) -> list[Sample]:
    """Of columns that tell the same times, only the first. One that never changes counts only if no other does."""
    by_times: dict[tuple[int, ...], Sample] = {}
    for each in samples:
        name = plain(each.name)
        has_name = _TIME.search(name) or name.isdecimal()  # a file without a header has only its values to go by
        if _OTHER_TIME.search(name) or (_most(each.cells, NUMBER.fullmatch) and not has_name):
            continue
        seconds = _seconds(each.cells[:_MANY])
        if len(seconds) > len(each.cells[:_MANY]) / 2:
            by_times.setdefault(seconds, each)
    changing = [each for seconds, each in by_times.items() if len(set(seconds)) > 1]
    return changing or list(by_times.values())


def _seconds(cells: list[str]) -> tuple[int, ...]:
    moments = Moments("", lambda: [pa.array(["13/01/2024"])])  # settles that the day comes first, so none is refused
    seconds = []
    for cell in cells:
        with suppress(ValueError, Refusal):
            time_ms = moments.read(cell)
            if time_ms > _EARLIEST_MS:
                seconds.append(time_ms // 1000)
    return tuple(seconds)
