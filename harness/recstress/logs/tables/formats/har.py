"""A HAR file, as browsers and proxies save it. Of its headers and replies, only what has a column here is kept."""

import codecs
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import numpy as np
import pyarrow as pa

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged
from recstress.logs.files.text import signature
from recstress.logs.tables.formats import Batch

_MOST_MIB = 512
_START = re.compile(r'\W*"log"\s*:\s*\{.*"(creator|pages|entries)"\s*:\s*[\[{]', re.DOTALL)
_HEADERS = ("content-type", "content-length", "accept", "accept-language")
_AT_ONCE = 4096  # entries


class _Pair(msgspec.Struct):
    name: str
    value: str | None = ""


class _PostData(msgspec.Struct, rename="camel"):
    mime_type: str | None = None
    text: str | None = None
    params: list[_Pair] | None = None
    encoding: str | None = None

    @property
    def body(self) -> str:
        """Empty if the file does not hold it as text."""
        if self.encoding:
            return ""
        if not self.text and self.params and "urlencoded" in (self.mime_type or ""):
            return urlencode([(pair.name, pair.value or "") for pair in self.params])
        return self.text or ""


class _Request(msgspec.Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Pair] | None = None
    post_data: _PostData | None = None


class _Response(msgspec.Struct):
    status: int = 0


class _Entry(msgspec.Struct, rename="camel"):
    started_date_time: str
    request: _Request
    response: _Response | None = None

    def cells(self) -> list[str]:
        request = self.request
        posted = request.post_data or _PostData()
        headers = {"content-type": posted.mime_type} | {pair.name.lower(): pair.value for pair in request.headers or ()}
        status = str(self.response.status) if self.response else ""
        cells = [self.started_date_time, request.method, request.url, posted.body, status]
        return cells + [headers.get(name) or "" for name in _HEADERS]


class _Log(msgspec.Struct):
    entries: list[msgspec.Raw]


class _File(msgspec.Struct):
    log: _Log


def _bytes_of(path: Path, most: int) -> bytes:
    try:
        with pa.input_stream(path) as stream:
            return bytes(stream.read(most))
    except OSError as error:
        raise Refusal(f"{path}: the file is cut off or corrupt ({error})") from None


def is_har(path: Path, encoding: str) -> bool:
    signature(path)  # which refuses what cannot be opened
    with path.open("rb") as file:
        start = file.read(2**12).decode(encoding, "ignore")
    return ".har" in map(str.lower, path.suffixes) or bool(_START.match(start))


class Har:
    """An entry's number stands for its line."""

    name = "a HAR file"
    any_values = False

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self.header = ["time", "method", "url", "body", "status", *_HEADERS]

    def _entries(self) -> list[msgspec.Raw]:
        most = _MOST_MIB * 2**20
        too_large = Refusal(
            f"{self._path}: a HAR file is at most {_MOST_MIB} MiB; save it without the replies' content"
        )
        if self._path.stat().st_size > most:
            raise too_large
        data = _bytes_of(self._path, most + 1)
        if len(data) > most:
            raise too_large
        try:
            text = codecs.decode(data, self._encoding).removeprefix("\ufeff")
            return msgspec.json.decode(text, type=_File).log.entries
        except UnicodeError:
            raise Refusal(
                f"{self._path} is not {self._encoding.upper()} text. Save it as UTF-8, or name its encoding, as in "
                "--encoding utf-16"
            ) from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise Refusal(f"{self._path} is no whole HAR file: {error}") from None

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        entries = self._entries()
        decode = msgspec.json.Decoder(_Entry, strict=False).decode
        for start in range(0, len(entries), _AT_ONCE):
            rows: dict[int, list[str]] = {}
            for number, entry in enumerate(entries[start : start + _AT_ONCE], start + 1):
                try:
                    rows[number] = decode(entry).cells()
                except msgspec.DecodeError as error:
                    damaged(self._path, number, f"entry {number} is no request ({error})")
            cells = [pa.array([row[column] for row in rows.values()], pa.string()) for column in columns]
            yield Batch(np.array(list(rows), np.int64), cells)
