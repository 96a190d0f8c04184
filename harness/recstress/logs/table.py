"""Rows with named columns, from CSV, JSON Lines or Parquet."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from recstress.errors import Refusal
from recstress.logs.cells import Times
from recstress.logs.files import lines_of, signature

Row = dict[str, Any]
_HEAD = 50  # lines in which the header is looked for
_JSON_HEAD = 1000


def _plain(name: object) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"\(.*?\)|\[.*?\]", "", str(name).lower()))


class Table:
    """`names` gives, for each field, the column names that mean it, best first."""

    def __init__(self, path: Path, names: Mapping[str, Sequence[str]], required: Iterable[str], hint: str = "") -> None:
        self.path = path
        self._names, self._required, self._hint = names, list(required), hint

    def rows(self, damaged: Callable[[Path, int, object], None]) -> Iterator[tuple[int, Row]]:
        if signature(self.path) == b"PAR1":
            return self._parquet()
        head = [line.strip() for line in islice(lines_of(self.path), _HEAD)]
        if not (first := next((line for line in head if line), "")):
            raise Refusal(f"{self.path} is empty")
        if re.match(r"\[\s*(\{|$)", first):
            raise Refusal(f"{self.path} is one JSON array; write one object on each line (JSON Lines)")
        return self._json(damaged) if any(line.startswith("{") for line in head) else self._csv(head, damaged)

    def times(self, field: str) -> Times:
        return Times(str(self.path), lambda: (row.get(field) for _, row in self.rows(lambda *_: None)))

    def _match(self, header: Sequence[str]) -> dict[str, int]:
        plain = [_plain(name) for name in header]
        found = {}
        for field, names in self._names.items():
            if (name := next((_plain(name) for name in names if _plain(name) in plain), None)) is not None:
                found[field] = plain.index(name)
        return found

    def _columns(self, header: Sequence[str]) -> dict[str, int]:
        found = self._match(header)
        for field in self._required:
            if field not in found:
                raise Refusal(
                    f"{self.path}: no column for {field} (such as {self._names[field][0]}) "
                    f"among: {', '.join(map(str, header))[:200] or 'no columns'}{self._hint}"
                )
        for index in found.values():
            if sum(_plain(name) == _plain(header[index]) for name in header) > 1:
                raise Refusal(f"{self.path}: two columns are named {header[index].strip()}; remove or rename one")
        return found

    def _parquet(self) -> Iterator[tuple[int, Row]]:
        try:
            file = pq.ParquetFile(self.path)
            header = file.schema_arrow.names
            columns = {field: header[index] for field, index in self._columns(header).items()}
            batches = file.iter_batches(columns=list(set(columns.values())))
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                yield number, {field: row[name] for field, name in columns.items()}
        except (pa.ArrowException, OSError) as error:
            raise Refusal(f"{self.path}: not a readable Parquet file ({error})") from None

    def _objects(self, damaged: Callable[[Path, int, object], None]) -> Iterator[tuple[int, Row]]:
        for number, line in enumerate(lines_of(self.path), 1):
            if (text := line.strip()) and not text.startswith(("#", "//")):
                try:
                    yield number, msgspec.json.decode(text, type=Row)
                except (ValueError, RecursionError) as error:
                    damaged(self.path, number, error)

    def _json(self, damaged: Callable[[Path, int, object], None]) -> Iterator[tuple[int, Row]]:
        head = islice(self._objects(lambda *_: None), _JSON_HEAD)
        header = list({_plain(key): key for _, row in head for key in row}.values())
        columns = {field: _plain(header[index]) for field, index in self._columns(header).items()}
        known = {key: _plain(key) for key in header}
        for number, row in self._objects(damaged):
            plain = {known.get(key) or _plain(key): value for key, value in row.items()}
            yield number, {field: plain.get(name) for field, name in columns.items()}

    def _csv(self, head: list[str], damaged: Callable[[Path, int, object], None]) -> Iterator[tuple[int, Row]]:
        # The header is the line, and the separator the one, that together name the most fields.
        _, skipped, separator = max(
            (
                (
                    len(self._match(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []))),
                    -n,
                    separator,
                )
                for n, line in enumerate(head or [""])
                for separator in ",;\t| "
            ),
            key=lambda candidate: candidate[:2],
        )
        reader = csv.reader(islice(lines_of(self.path), -skipped, None), delimiter=separator, skipinitialspace=True)
        number = 1 - skipped
        try:
            header = next(reader, [])
            columns = self._columns(header)
            last = max(columns.values())
            number += 1
            for cells in reader:
                first_line, number = number, reader.line_num + 1 - skipped
                if not "".join(cells).strip() or cells == header or (len(cells) == 1 and cells[0].startswith("#")):
                    continue
                if number - first_line > 1 and any(
                    cell.count(separator) >= last > 0 and "\n" in cell for cell in cells
                ):
                    raise csv.Error(f"a quote opened on line {first_line} swallows the rows after it")
                if len(cells) <= last or "".join(cells[len(header) :]).strip():
                    damaged(self.path, first_line, f"{len(cells)} cells, where the header has {len(header)}")
                else:
                    yield first_line, {field: cells[index] for field, index in columns.items()}
        except csv.Error as error:
            raise Refusal(f"{self.path}, near line {number}: {error}") from None
