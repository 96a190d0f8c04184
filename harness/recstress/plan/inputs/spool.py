"""The spool: one temporary file with all that is too large to send to a worker in a message, or to keep in it."""

import io
import mmap
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from recstress.ids import canonical
from recstress.plan.rows import Codes

if TYPE_CHECKING:
    import pyarrow as pa

_MAPPED_BYTES = 2**24  # up to which an array that is only picked from may stay in memory
_MAPPED_TEXT_BYTES = 2**26
IDS_AT_HAND = 2**18  # up to which a list of text ids keeps those that were read as Python objects


class Section(msgspec.Struct, frozen=True):
    """An array of numbers, or else the bytes of a text or of an Arrow stream."""

    start: int
    count: int
    dtype: str = "u1"


class IdSection(msgspec.Struct, frozen=True):
    numbers: Section  # the ids themselves; or, with `text`, where each starts in it, and where the last ends
    text: Section | None = None


class Keyed(msgspec.Struct, frozen=True):
    """Values that are looked up by the key of an id. Those of one key are in order of time."""

    keys: Section  # ascending
    times: Section
    values: IdSection  # each is JSON and a comma, so that several are read in one piece


def reserve(spool: IO[bytes], count: int, dtype: DTypeLike) -> Section:
    """Room for an array at the end of the spool, to be filled by `put`."""
    end = spool.seek(0, os.SEEK_END)
    start = end + -end % 8  # aligned for any number
    spool.truncate(start + count * np.dtype(dtype).itemsize)
    return Section(start, count, np.dtype(dtype).str)


def put(spool: IO[bytes], section: Section, first: int, values: NDArray[Any]) -> None:
    spool.seek(section.start + first * np.dtype(section.dtype).itemsize)
    spool.write(np.ascontiguousarray(values, section.dtype).data)


def append(spool: IO[bytes], values: NDArray[Any]) -> Section:
    section = reserve(spool, len(values), values.dtype)
    put(spool, section, 0, values)
    return section


class PackedTexts(NamedTuple):
    data: memoryview  # the texts, end to end
    edges: NDArray[np.int64]  # where each starts in it, and where the last ends


def packed(column: "pa.Array") -> PackedTexts:
    """The bytes of a column of strings, which are not copied."""
    _, offsets, data = column.buffers()
    edges = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset).astype(np.int64)
    return PackedTexts(memoryview(data or b"")[edges[0] : edges[-1]], edges - edges[0])


def append_texts(spool: IO[bytes], count: int, columns: Iterable["pa.Array"]) -> IdSection:
    """The columns have `count` texts in all."""
    starts = reserve(spool, count + 1, "i8")
    text_start = spool.seek(0, os.SEEK_END)
    written = 0
    size = 0
    for column in columns:
        texts = packed(column)
        put(spool, starts, written, size + texts.edges)
        spool.seek(text_start + size)
        spool.write(texts.data)
        written += len(column)
        size += len(texts.data)
    return IdSection(starts, Section(text_start, size))


def append_batches(
    spool: IO[bytes], schema: "pa.Schema", batches: Iterable["pa.RecordBatch"], compress: bool = False
) -> Section:
    import pyarrow as pa

    start = spool.seek(0, os.SEEK_END)
    options = pa.ipc.IpcWriteOptions(compression="lz4" if compress else None, use_threads=False)
    with pa.ipc.new_stream(spool, schema, options=options) as stream:
        for batch in batches:
            stream.write_batch(batch)
    return Section(start, spool.tell() - start)


class _Stream(io.RawIOBase):
    """Has a position of its own, so that several threads can read the spool at once."""

    def __init__(self, spool: IO[bytes], section: Section) -> None:
        self._file = spool.fileno()
        self._at = section.start

    def read(self, size: int = -1) -> bytes:
        data = os.pread(self._file, size, self._at)
        self._at += len(data)
        return data

    def readable(self) -> bool:
        return True


def read_batches(spool: IO[bytes], section: Section) -> Iterator["pa.RecordBatch"]:
    import pyarrow as pa  # a fifth of a worker's memory, which only a log needs

    yield from pa.ipc.open_stream(_Stream(spool, section), options=pa.ipc.IpcReadOptions(use_threads=False))


def _memory(spool: IO[bytes], section: Section) -> tuple[mmap.mmap, int]:
    """A map of a section that is not empty, and where in it the section starts."""
    skipped = section.start % mmap.ALLOCATIONGRANULARITY
    size = skipped + section.count * np.dtype(section.dtype).itemsize
    return mmap.mmap(spool.fileno(), size, access=mmap.ACCESS_READ, offset=section.start - skipped), skipped


def mapped(spool: IO[bytes], section: Section) -> NDArray[Any]:
    """What is read of it stays in memory."""
    if not section.count:
        return np.zeros(0, section.dtype)
    memory, first = _memory(spool, section)
    return np.frombuffer(memory, section.dtype, section.count, first)


class Numbers:
    """An array that takes no memory if it is large."""

    def __init__(self, spool: IO[bytes], section: Section) -> None:
        self._spool, self._section = spool, section
        self._size = np.dtype(section.dtype).itemsize

    @cached_property
    def _whole(self) -> NDArray[Any] | None:
        return mapped(self._spool, self._section) if self._section.count * self._size <= _MAPPED_BYTES else None

    def take(self, places: Codes) -> NDArray[Any]:
        if self._whole is not None:
            return self._whole[places]
        file = self._spool.fileno()
        size = self._size
        starts = self._section.start + places * size
        return np.frombuffer(b"".join([os.pread(file, size, start) for start in starts.tolist()]), self._section.dtype)


class Text:
    """Bytes that take no memory if they are many."""

    def __init__(self, spool: IO[bytes], section: Section) -> None:
        self._spool = spool
        self._memory: mmap.mmap | None = None
        self._first = section.start
        if 0 < section.count <= _MAPPED_TEXT_BYTES:
            self._memory, self._first = _memory(spool, section)

    def pieces(self, starts: Codes, ends: Codes) -> list[bytes]:
        spans = zip((self._first + starts).tolist(), (self._first + ends).tolist(), strict=True)
        memory = self._memory
        if memory is not None:
            return [memory[start:end] for start, end in spans]
        file = self._spool.fileno()
        return [os.pread(file, end - start, start) for start, end in spans]


class StoredIds:
    def __init__(self, spool: IO[bytes], section: IdSection) -> None:
        self._numbers = Numbers(spool, section.numbers)
        self._text = Text(spool, section.text) if section.text else None
        self.count = section.numbers.count - 1 if section.text else section.numbers.count
        kept = self.count if section.text and self.count <= IDS_AT_HAND else 0
        self._at_hand = np.empty(kept, object)
        self._is_unread = np.ones(kept, bool)

    def take(self, places: Codes) -> NDArray[Any]:
        if not len(self._at_hand):
            return self._read(places)
        unread = places[self._is_unread.take(places)]
        if len(unread):
            unread = np.unique(unread)
            self._at_hand[unread] = self._read(unread)
            self._is_unread[unread] = False
        return self._at_hand.take(places)

    def _read(self, places: Codes) -> NDArray[Any]:
        if not self._text:
            return self._numbers.take(places)
        texts = self._text.pieces(self._numbers.take(places), self._numbers.take(places + 1))
        return np.fromiter(map(canonical, map(bytes.decode, texts)), object, len(texts))
