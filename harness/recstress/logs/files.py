"""Finding a user's files, and reading them as text."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from recstress.errors import Refusal

MAX_LINE = 2**20
_FIRST_BLOCK = 2**18  # characters; small, so that a hopeless file is refused at once
_BLOCK = 2**23
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd": "zstd", rb"BZh\d1AY": "bz2"}


class Block(NamedTuple):
    """Whole lines in UTF-8, each of which ends with a line feed."""

    first_line: int
    length: int  # in lines
    text: bytes

    def lines(self) -> list[str]:
        return self.text.decode().split("\n")[:-1]


def files_in(path: Path) -> list[Path]:
    """The file itself, or the data files below a folder."""
    if not path.is_dir():
        return [path]
    stale = _removed_from_delta_table(path)
    files = [file for file in path.rglob("*") if not any(map(_hidden, file.relative_to(path).parts))]
    return sorted(file for file in files if file.is_file() and file.stat().st_size and file not in stale)


def _hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _removed_from_delta_table(folder: Path) -> set[Path]:
    """Delta keeps a file that it has rewritten, whose rows would then count twice."""
    removed: dict[Path, bool] = {}
    for commit in sorted(folder.rglob("_delta_log/*.json")):
        for number, line in enumerate(lines_of(commit), 1):
            try:
                action = json.loads(line or "{}")
                for verb in action.keys() & {"add", "remove"}:
                    removed[commit.parent.parent / unquote(action[verb]["path"])] = verb == "remove"
            except (ValueError, LookupError, TypeError, AttributeError):
                raise Refusal(f"{commit}, line {number}: not an entry of a Delta table's log") from None
    return {file for file, gone in removed.items() if gone}


def partitions(file: Path) -> dict[str, str]:
    """The columns that Hive keeps in the names of folders, such as `event=click`."""
    pairs = (unquote(part).partition("=") for part in file.parent.parts if "=" in part)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, _, value in pairs}


def signature(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise Refusal(f"{path}: not a regular file")
    try:
        with path.open("rb") as file:
            return file.read(8)
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from None


def blocks_of(path: Path, encoding: str = "utf-8") -> Iterator[Block]:
    """The text of a plain or compressed file, with any line ending."""
    start = signature(path)
    if start.startswith((b"PK\x03\x04", b"\xfd7zXZ", b"7z\xbc\xaf")):
        raise Refusal(f"{path} is a workbook or an archive; unpack it, or save the sheet as CSV (UTF-8)")
    compression = next((name for mark, name in _COMPRESSIONS.items() if re.match(mark, start)), None)
    line, size = 1, _FIRST_BLOCK
    with path.open("rb") as file:
        binary = pa.CompressedInputStream(file, compression) if compression else file
        stream = io.TextIOWrapper(binary, encoding, errors="surrogateescape")
        try:
            while text := stream.read(size):
                text += stream.readline(MAX_LINE + 1)
                if line == 1:
                    text = text.removeprefix("\ufeff")
                    if "\0" in text.partition("\n")[0]:
                        raise _not_text(path, 1, encoding)
                encoded = (text if text.endswith("\n") else text + "\n").encode()
                _refuse_long_lines(path, line, encoded)
                yield (block := Block(line, _line_feeds(encoded), encoded))
                line, size = line + block.length, _BLOCK
        except UnicodeEncodeError as error:
            raise _not_text(path, line + error.object.count("\n", 0, error.start), encoding) from None
        except UnicodeError:
            raise _not_text(path, line, encoding) from None
        except (OSError, pa.ArrowException) as error:
            raise Refusal(f"{path}: the file is cut off or corrupt after line {line - 1} ({error})") from None


def _line_feeds(text: bytes) -> int:
    """Unlike `bytes.count`, this lets other threads work."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _not_text(path: Path, line: int, encoding: str) -> Refusal:
    return Refusal(
        f"{path}, line {line}: this is not {encoding.upper()} text. Save the file as UTF-8, or name its encoding, "
        "as in --encoding cp1252 or --encoding utf-16"
    )


def _refuse_long_lines(path: Path, first_line: int, text: bytes) -> None:
    start = 0
    while len(text) - start > MAX_LINE:
        if (end := text.rfind(b"\n", start, start + MAX_LINE + 1)) < 0:
            line = first_line + text.count(b"\n", 0, start)
            advice = "; write a JSON array with one object on each line" if text.startswith(b"[", start) else ""
            raise Refusal(f"{path}, line {line}: a line is at most 1 MiB{advice}")
        start = end + 1


def lines_of(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    for block in blocks_of(path, encoding):
        yield from block.lines()


def head_of(path: Path, encoding: str) -> list[str]:
    """The first lines, from which a file's shape is told."""
    return next(blocks_of(path, encoding), Block(1, 0, b"")).lines()
