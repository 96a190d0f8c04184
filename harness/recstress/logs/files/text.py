"""Reading a user's file as text."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recstress.errors import Refusal

MAX_LINE = 2**20
_FIRST_BLOCK = 2**18  # characters; small, so that a hopeless file is refused at once
_BLOCK = 2**23
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd": "zstd", rb"BZh\d1AY": "bz2", rb"\x04\x22M\x18": "lz4"}
ABOVE_JSON = r"(?:\s*+(?:#|//|```).*)*+\s*+"  # comments, and a fence of Markdown
_NOT_IN_LINES = re.compile(ABOVE_JSON + r"(\[\s*(\{|\]|$)|\[[ \t]*\n|\{[ \t]*\n)")
_EXPORT = "export it as Parquet or CSV"
_NOT_READ = {
    rb"PK\x03\x04|\xfd7zXZ|7z\xbc\xaf|\xd0\xcf\x11\xe0": (
        "a workbook or an archive; unpack it, or save the sheet as CSV (UTF-8)"
    ),
    rb"Obj\x01": f"an Avro file; {_EXPORT}",
    rb"ORC[\x00-\x1f]": f"an ORC file; {_EXPORT}",
    rb"ARROW1\0": f"an Arrow (Feather) file; {_EXPORT}",
    rb"SQLite format|.{8}DUCK..\0": f"a database; {_EXPORT}",
    rb"\x80[\x02-\x05]": f"a Python pickle; {_EXPORT}",
}


class Block(NamedTuple):
    """Whole lines in UTF-8, each of which ends with a line feed. But see `is_json_document`."""

    first_line: int
    length: int  # in lines
    text: bytes

    def lines(self) -> list[str]:
        return self.text.decode().removesuffix("\n").split("\n") if self.text else []


def signature(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise Refusal(f"{path}: not a regular file")
    try:
        with path.open("rb") as file:
            return file.read(16)
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from None


def _compression_of(path: Path) -> str | None:
    """Refuses a kind of file that holds no text."""
    start = signature(path)
    for mark, what in _NOT_READ.items():
        if re.match(mark, start, re.DOTALL):
            raise Refusal(f"{path} is {what}")
    for mark, compression in _COMPRESSIONS.items():
        if re.match(mark, start):
            return compression
    return None


def is_json_document(start: str) -> bool:
    """Whether a text is an array of objects, or spreads an object over lines. Its blocks then end anywhere."""
    return bool(_NOT_IN_LINES.match(start))


def blocks_of(path: Path, encoding: str = "utf-8") -> Iterator[Block]:
    """The text of a plain or compressed file, with any line ending."""
    compression = _compression_of(path)
    line = 1
    size = _FIRST_BLOCK
    is_first = in_lines = True
    with path.open("rb") as file:
        binary = pa.CompressedInputStream(file, compression) if compression else file
        stream = io.TextIOWrapper(binary, encoding, errors="surrogateescape")
        try:
            while text := stream.read(size):
                if is_first:
                    _refuse_binary(path, text, encoding)
                    text = text.removeprefix("\ufeff")
                    in_lines = not is_json_document(text)
                if in_lines:
                    text = (text + stream.readline(MAX_LINE + 1)).removesuffix("\n") + "\n"
                encoded = text.encode()
                if in_lines:
                    _refuse_long_lines(path, line, encoded)
                block = Block(line, _line_feeds(encoded), encoded)
                yield block
                line += block.length
                size, is_first = _BLOCK, False
        except UnicodeEncodeError as error:
            raise _not_text(path, line + error.object.count("\n", 0, error.start), encoding) from None
        except UnicodeError:
            raise _not_text(path, line, encoding) from None
        except (OSError, pa.ArrowException) as error:
            raise Refusal(f"{path}: the file is cut off or corrupt after line {line - 1} ({error})") from None


def _refuse_binary(path: Path, start: str, encoding: str) -> None:
    if "\0ustar" in start[:300]:
        raise Refusal(f"{path} is a tar archive; unpack it, and give the folder")
    if "\0" in start.partition("\n")[0]:
        raise _not_text(path, 1, encoding)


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
        end = text.rfind(b"\n", start, start + MAX_LINE + 1)
        if end < 0:
            line = first_line + text.count(b"\n", 0, start)
            advice = "; if this object holds all events, save only their array" if text.startswith(b"{", start) else ""
            raise Refusal(f"{path}, line {line}: a line is at most 1 MiB{advice}")
        start = end + 1


def lines_of(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    for block in blocks_of(path, encoding):
        yield from block.lines()


def head_of(path: Path, encoding: str) -> list[str]:
    """The first lines, from which a file's shape is told."""
    return next(blocks_of(path, encoding), Block(1, 0, b"")).lines()
