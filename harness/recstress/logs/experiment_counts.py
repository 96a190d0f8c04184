"""A live experiment's counts, as exported from a spreadsheet."""

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from unicodedata import normalize

import pandas as pd
import pyarrow as pa

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged
from recstress.logs.tables.columns import Wanted
from recstress.logs.tables.table import DataFile
from recstress.logs.values.ids_and_counts import TOTAL, read_count
from recstress.logs.values.time_spellings import Moments

Row = dict[str, Any]
MAX_ROWS = 100_000
_COLUMNS = {
    "system": ("system", "algorithm", "algorithms", "variant", "target", "recommender", "name"),
    "requests": ("requests", "request", "impressions"),
    "clicks": ("clicks", "click"),
    "day": ("day", "date"),
    "period": ("period", "year"),
}


class _Key(NamedTuple):
    """No two rows may have the same."""

    system: str
    period: str | None
    day: date | int | None


def read_counts(path: Path, encoding: str = "utf-8") -> tuple[pd.DataFrame, list[str]]:
    """The counts, and notes. Any doubtful row is refused: one lost day can change a verdict."""

    def refuse(path: Path, line: int, problem: object) -> NoReturn:
        raise Refusal(f"{path}, line {line}: {problem}")

    table = DataFile(path, Wanted(_COLUMNS, ["system", "requests", "clicks"], {}), encoding)
    if table.missing:
        raise Refusal(table.no_column())
    days = Moments(str(path), lambda: table.column(table.columns()["day"]))
    rows: dict[_Key, Row] = {}
    spellings: dict[str, str] = {}
    notes: list[str] = []
    for line, cells in _rows(table, refuse):
        try:
            if any(TOTAL.fullmatch(cells.get(key, "")) for key in ("system", "day", "period")):
                notes.append(f"Line {line} is a total and was left out.")
                continue
            row = _row(cells, days)
            plain_name = normalize("NFKC", row["system"]).casefold().rstrip(".")
            row["system"] = spellings.setdefault(plain_name, row["system"])
            key = _Key(row["system"], row.get("period"), row.get("day"))
            if key in rows:
                raise ValueError(f"a second row for {row['system']}; give each its own day or period, or add them up")
            if rows and type(key.day) is not type(next(iter(rows)).day):
                raise ValueError("the day column mixes dates and day numbers")
            if len(rows) == MAX_ROWS:
                raise ValueError(f"a counts file has at most {MAX_ROWS:,} rows")
            rows[key] = row
        except ValueError as error:
            refuse(path, line, error)
    if not rows:
        raise Refusal(f"{path} has no rows below its header")
    return pd.DataFrame(list(rows.values())), notes


def _rows(table: DataFile, damaged: Damaged) -> Iterator[tuple[int, dict[str, str]]]:
    for lines, fields in table.read(table.columns(), damaged):
        for line, row in zip(lines.tolist(), pa.table(fields).to_pylist(), strict=True):
            yield line, {key: "" if cell is None else str(cell).strip() for key, cell in row.items()}


def _row(cells: dict[str, str], days: Moments) -> Row:
    row: Row = {}
    for key, text in cells.items():
        if not text:
            raise ValueError(f"{key} is empty")
        if key in ("requests", "clicks"):
            row[key] = read_count(text)
        elif key == "day":
            number = re.fullmatch(r"(?:day\s*)?(\d{1,5})(?:[.,]0+)?", text, re.IGNORECASE)
            row[key] = int(number[1]) if number else days.moment(text).date()
        else:
            row[key] = text
    if row["clicks"] > row["requests"]:
        raise ValueError(f"more clicks ({row['clicks']}) than requests ({row['requests']})")
    return row
