"""The objects of a JSON array, or objects that each take several lines, in bounded memory.

Arrow reads only JSON Lines. DuckDB reads arrays, but gives no line for an object, and knows few compressions.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recstress.errors import Refusal
from recstress.logs.files.damage import Damaged
from recstress.logs.files.text import ABOVE_JSON, MAX_LINE, blocks_of
from recstress.logs.tables.formats import Lines

_BETWEEN = r"^[\s,\[\]]*$"


def objects_in(path: Path, encoding: str, damaged: Damaged) -> Iterator[Lines]:
    rest = b""  # what follows the last whole object
    line = 1  # in which that starts
    in_array = None
    for block in blocks_of(path, encoding):
        text = rest + block.text
        if in_array is None:
            text = re.sub(ABOVE_JSON.encode(), lambda above: b"\n" * above[0].count(b"\n"), text, count=1)
            in_array = text.lstrip().startswith(b"[")
        edges = np.concatenate([[0], _edges(text)])
        lines = line + np.searchsorted(np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")), edges)
        # What stands between objects, and the objects, take turns.
        pieces = pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges.astype(np.int32)), pa.py_buffer(text))
        before = np.arange(0, len(pieces), 2)
        for number in lines[before][~np.array(pc.match_substring_regex(pieces.take(before), _BETWEEN))].tolist():
            damaged(path, number, "something other than an object stands in the array")
        yield Lines(lines[before + 1], pieces.take(before + 1))
        rest, line = text[edges[-1] :], int(lines[-1])
        if len(rest) > MAX_LINE:
            raise Refusal(
                f"{path}, line {line}: an object is at most 1 MiB. If this one holds all events, save only their array"
            )
    if b"".join(rest.split()).removesuffix(b"```") not in ((b"]", b",]") if in_array else (b"", b",")):
        raise Refusal(f"{path}: the JSON is cut off or broken after line {line}, or is no array of objects")


def _edges(text: bytes) -> NDArray[np.int64]:
    """Where each whole object that is inside no other starts and ends."""
    codes = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    marks = np.flatnonzero((codes == ord('"')) | (codes == ord("{")) | (codes == ord("}")))
    is_quote = codes[marks] == ord('"')
    braces = marks[~is_quote & ~np.logical_xor.accumulate(is_quote)]
    opens = codes[braces] == ord("{")
    depth = np.where(opens, 1, -1).cumsum()
    outermost = np.where(opens, depth == 1, depth == 0)
    edges: NDArray[np.int64] = (braces + ~opens)[outermost & np.logical_and.accumulate(depth >= 0)]
    return edges[: len(edges) // 2 * 2]
