"""An access log as text: the common and the combined format of nginx and Apache, AWS's load balancers, and Envoy.

A pattern only tells which lines are sound. The fields are then cut out at quotes and spaces, which is several times
as fast as taking them from the pattern's groups.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.logs.files.damage import Damaged
from recstress.logs.files.prefetch import prefetched
from recstress.logs.files.text import blocks_of
from recstress.logs.tables.formats import Batch, lines_in
from recstress.logs.values.web_requests import addresses

_ADDRESS = r"(?:\d+\.\d+\.\d+\.\d+|[\da-f]*:[\da-f]*:[\da-f:.]+)"
_CLIENT = rf'(?:[^",\[]* {_ADDRESS}|(?:[\w.-]+(?::\d+)? )?[^ ,"]+)(?:, ?[^ ,"]+)*'
_ENVOY_MESSAGE = re.compile(r"\[[\d :.-]+\]\[\d+\]\[[a-z]+\]|[\dT:.-]+Z\t(?:debug|info|warn|warning|error)\t")


class _Pieces:
    """Texts, each cut at a mark."""

    def __init__(self, texts: pa.Array, mark: str, most_cuts: int | None = None, from_end: bool = False) -> None:
        lists = pc.split_pattern(texts, mark, max_splits=most_cuts, reverse=from_end)
        self._pieces, self._offsets = lists.values, np.array(lists.offsets)

    def __getitem__(self, place: int) -> pa.Array:
        """That piece of each text, or empty text where there are too few."""
        starts, ends = self._offsets[:-1], self._offsets[1:]
        places = ends + place if place < 0 else starts + place
        return self._pieces.take(pa.array(places, mask=(places < starts) | (places >= ends))).fill_null("")


class _Dialect(NamedTuple):
    name: str
    line: str  # a request that is no HTTP, as a scanner sends, still makes a sound line
    fields: Callable[[_Pieces], dict[str, pa.Array]]  # from the lines cut at their quotes; all but the request


def _combined(quoted: _Pieces) -> dict[str, pa.Array]:
    """A virtual host, or what a collector of logs puts in front, may stand before the client."""
    start = _Pieces(quoted[0], " [", 1)
    names = _Pieces(start[0], " ", 2, from_end=True)
    client = _Pieces(_Pieces(names[0], ",", 1)[0], " ", 1, from_end=True)[-1]
    # X-Forwarded-For, as nginx's usual format has it at the end. Behind a proxy, the first field is only the proxy.
    last = quoted[-2]
    forwarded = pc.and_(pc.equal(quoted[-3], " "), pc.match_substring_regex(last, f"^{_ADDRESS}(,|$)"))
    return {
        "client": pc.if_else(forwarded, last, client),
        "login": names[2],
        "time": pc.ascii_rtrim(start[1], "] "),
        "status": _Pieces(quoted[2], " ", 2)[1],
    }


def _balancer(quoted: _Pieces) -> dict[str, pa.Array]:
    """Counted from the request backwards, since a classic balancer's line lacks the first field."""
    words = _Pieces(quoted[0], " ")
    return {"client": _Pieces(words[-10], ":", 1, from_end=True)[0], "time": words[-12], "status": words[-5]}


def _envoy(quoted: _Pieces) -> dict[str, pa.Array]:
    """The client is X-Forwarded-For. Istio quotes one more field before it, and numbers stand between the two."""
    return {
        "client": pc.if_else(pc.equal(quoted[4], " "), quoted[3], quoted[5]),
        "time": pc.ascii_trim(quoted[0], "[] "),
        "status": _Pieces(quoted[2], " ", 2)[1],
    }


_DIALECTS = (
    _Dialect(
        "a web access log",
        rf'^{_CLIENT} [^ "]+ [^ "]+ \[[^\]"]+\] "[^"]*" \d{{3}}',
        _combined,
    ),
    _Dialect(
        "the access log of an AWS load balancer",
        r'^(?:\w+ )?\d{4}-[\dT:.-]+Z [^ "]+ [^ "]+:\d+ [^ "]+(?: -?[\d.]+){3}(?: [\d-]+){4} "[^"]*"',
        _balancer,
    ),
    _Dialect("Envoy's access log", r'^\[\d[^\]"]+\] "[^"]*" \d+ [^ "]+ ', _envoy),
)


def dialect_of(lines: Sequence[str]) -> _Dialect | None:
    """The one that fits most of these lines. Envoy's own messages may outnumber its requests, so they do not count."""
    texts = _without_escapes(pa.array([line for line in lines if not _ENVOY_MESSAGE.match(line)], pa.string()))
    for dialect in _DIALECTS:
        if np.count_nonzero(pc.match_substring_regex(texts, dialect.line)) > len(texts) / 2:
            return dialect
    return None


class AccessLog:
    any_values = False

    def __init__(self, path: Path, encoding: str, dialect: _Dialect) -> None:
        self._path, self._encoding, self._dialect = path, encoding, dialect
        self.name = dialect.name
        self.header = ["client", "login", "time", "path", "status", "method"]

    def batches(self, columns: Sequence[int], damaged: Damaged) -> Iterator[Batch]:
        for lines, quoted, others in prefetched(self._cut_blocks()):
            for line, text in zip(others.lines.tolist(), others.cells[0].to_pylist(), strict=True):
                if not _ENVOY_MESSAGE.match(text):
                    damaged(self._path, line, "not a line of an access log")
            fields = {"login": pa.repeat("", len(lines))} | self._dialect.fields(quoted) | _request(quoted[1])
            fields["client"] = addresses(fields["client"])
            yield Batch(lines, [fields[self.header[column]] for column in columns])

    def _cut_blocks(self) -> Iterator[tuple[NDArray[np.int64], _Pieces, Batch]]:
        """The numbers and the pieces of the sound lines, and the other lines."""
        for block in blocks_of(self._path, self._encoding):
            numbers, texts = lines_in(block)
            lines = Batch(numbers, [_without_escapes(texts) if b"\\" in block.text else texts])
            fits = np.array(pc.match_substring_regex(lines.cells[0], self._dialect.line))
            sound = lines.keep(fits)
            yield sound.lines, _Pieces(sound.cells[0], '"'), lines.keep(~fits)


def _without_escapes(lines: pa.Array) -> pa.Array:
    """What a server has escaped is written as in a URL. So no quote is left inside a field."""
    for escape, in_url in (("\\\\", "%5C"), ('\\"', "%22"), ("\\x", "%")):
        lines = pc.replace_substring(lines, escape, in_url)
    return lines


def _request(lines: pa.Array) -> dict[str, pa.Array]:
    """Both are empty for a request that is no HTTP."""
    words = _Pieces(lines, " ", 1)
    path = _Pieces(words[1], " HTTP/", 1, from_end=True)[0]
    is_http = pc.match_substring_regex(lines, "^[A-Z]+ [^ ]")
    return {"method": pc.if_else(is_http, words[0], ""), "path": pc.if_else(is_http, path, "")}
