"""Opening a user's file, and keeping count of the lines in it that cannot be read."""

import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from recstress.errors import Refusal

MAX_LINE = 2**20
_LISTED = 20
_HOPELESS = 1000


@dataclass
class Damage:
    read: int = 0
    count: int = 0
    first: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)  # one note for each kind of doubt

    def add(self, path: Path, line: int, problem: object) -> None:
        self.count += 1
        if len(self.first) < _LISTED:
            self.first.append(f"{path.name}, line {line}: {str(problem)[:200]}")
        if self.count >= _HOPELESS and not self.read:
            self.refuse_if_mostly(path)

    def refuse_if_mostly(self, path: Path) -> None:
        if self.count > self.read:
            total = self.count + self.read
            raise Refusal(f"{path}: {self.count} of {total} lines cannot be read; the first is {self.first[0]}")
        if not self.read:
            raise Refusal(f"{path} has no data")

    def notes(self) -> list[str]:
        more = [f"and {self.count - len(self.first)} more"] if self.count > len(self.first) else []
        damaged = [f"Damaged lines left out: {self.count}. " + "; ".join(self.first + more)] if self.count else []
        return [*damaged, *self.doubts.values()]


def files_in(path: Path) -> list[Path]:
    """The file itself, or the visible files below a folder."""
    if not path.is_dir():
        return [path]
    visible = (file for file in path.rglob("*") if not file.name.startswith((".", "_")))
    return sorted(file for file in visible if file.is_file())


def signature(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise Refusal(f"{path}: not a regular file")
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from None


def lines_of(path: Path) -> Iterator[str]:
    """Plain or gzip, UTF-8, any line ending. A byte that is no UTF-8 comes through as a lone surrogate."""
    start = signature(path)
    if start == b"PK\x03\x04":
        raise Refusal(f"{path} is a workbook or a zip archive; save the sheet as CSV (UTF-8)")
    binary = gzip.open(path) if start.startswith(b"\x1f\x8b") else path.open("rb")  # noqa: SIM115
    number = 0
    with io.TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape") as text:
        try:
            while line := text.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise Refusal(f"{path}, line {number}: a line is at most 1 MiB")
                if number == 1 and "\0" in line:
                    raise Refusal(f"{path} is not UTF-8 text (it may be UTF-16); save it as UTF-8")
                yield line
        except (OSError, EOFError, zlib.error) as error:
            raise Refusal(f"{path}: the file is cut off or corrupt after line {number} ({error})") from None
