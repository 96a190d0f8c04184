"""The message for a log whose columns were not all found, with a command that would read it."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from recstress.errors import Refusal
from recstress.logs.tables.columns import Wanted, plain
from recstress.logs.tables.formats.access_log import AccessLog
from recstress.logs.tables.table import DataFile
from recstress.logs.values.time_spellings import Moments
from recstress.logs.values.url_paths import likely_pattern
from recstress.logs.values.web_requests import REQUEST_COLUMNS
from recstress.scenario.log_options import Reading

_EXAMPLES = 200  # rows
_MOST_COLUMNS = 100
_HINTS = {
    "time": "time|date|dat$|stamp|when|ts$|at$",
    "user": "user|cust|person|member|visit|client|sess|account|review|who|uid|distinct|(c|remote|source)ip$|addr$",
    "item": "item|prod|art|movie|book|song|track|video|asin|isbn|content|what|aid",
}
_MEASURE = re.compile("rating|score|price|amount|count$|quantity|duration")
_EARLIEST_MS = 315_532_800_000  # 1980; a smaller count since 1970 is more likely an id


def missing_columns(file: DataFile, log: object, reading: Reading) -> Refusal:
    if isinstance(file.format, AccessLog) and file.missing == ["item"]:
        pattern = likely_pattern(_examples(file, file.header.index("path")))
        command = replace(reading, columns={**reading.columns, "item": pattern}).command(log)
        return Refusal(f"{file.path} is a web access log, so say where the item stands in a path. Try: {command}")
    guesses = _guess(file)
    columns = {**reading.columns, **{field: guesses.get(field, "NAME") for field in file.missing}}
    if lacking := [field for field in file.missing if field not in guesses]:
        advice = f"No column looks like the {' or the '.join(lacking)}. If there is one, name it"
    else:
        advice = "Name them with --column, or under [columns] in a scenario. If the guess is right, this reads it"
    return Refusal(f"{file.no_column()}. {advice}: {replace(reading, columns=columns).command(log)}")


def _examples(file: DataFile, column: int) -> list[str]:
    with suppress(Refusal):
        return [cell.strip() for cell in next(file.column(column), pa.array([]))[:_EXAMPLES].to_pylist()]
    return []


def _guess(file: DataFile) -> dict[str, str]:
    """Among the columns that could hold a field, one whose name hints at it, or else the first."""
    taken = set(chain.from_iterable(file.wanted.match(file.header).values()))
    places = range(min(len(file.header), _MOST_COLUMNS))
    free = {place: _examples(file, place) for place in places if place not in taken}
    guesses: dict[str, str] = {}

    def take_first_fit(field: str, candidates: list[int]) -> None:
        fits = _are_times if field == "time" else _are_ids
        for place in sorted(candidates, key=lambda place: not file.wanted.may_hold(file.header[place], field)):
            name = file.header[place].strip()
            if not _MEASURE.search(plain(name)) and fits(free[place]):
                guesses[field] = name if name else str(place + 1)
                del free[place]
                return

    for field in file.missing:
        hint = _HINTS.get(field, field)
        take_first_fit(field, [place for place in free if re.search(hint, plain(file.header[place]))])
    if "item" in file.missing and "item" not in guesses:
        paths = _paths(file)
        if paths:
            guesses["item"] = likely_pattern(free.pop(paths[0], []))
    for field in file.missing:
        if field not in guesses:
            # An id can pass for a count of seconds, but seldom stands after the time.
            take_first_fit(field, sorted(free, reverse=field == "time"))
    return guesses


def _paths(file: DataFile) -> list[int]:
    """The columns that a pattern would be held against, if they hold the paths of URLs."""
    places = Wanted(REQUEST_COLUMNS, (), {}).by_name(file.header).get("path", [])
    return [place for place in places if any("/" in cell for cell in _examples(file, place))]


def _are_times(cells: list[str]) -> bool:
    times = Moments("", lambda: [pa.array(["13/01/2024"])])  # settles that the day comes first, so none is refused
    good = 0
    for cell in cells:
        with suppress(ValueError, Refusal):
            if times.read(cell) > _EARLIEST_MS:
                good += 1
    return good > len(cells) / 2


def _are_ids(cells: list[str]) -> bool:
    """A column of one value is no id, and nor is one of fractions or of JSON."""
    ids = [cell for cell in cells if cell and not re.match(r'-?\d+\.\d*[1-9]\d*$|\{\s*"', cell)]
    return len(ids) > len(cells) / 2 and (len(set(ids)) > 1 or len(ids) < _EXAMPLES)
